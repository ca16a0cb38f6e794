//! The shape of `src/`, checked by reading it.

use std::fs;
use std::path::{Path, PathBuf};

/// Each module may use only those after it.
const ORDER: &str = "cli review ci hook compat gate api run explain decide boundary resolve findings request evidence \
    audit config process proxy child sandbox policy git store workspace fence redact sys text error";

struct Source {
    /// Relative to `src/`.
    path: PathBuf,
    /// Without its comment lines.
    code: String,
}

impl Source {
    /// The code outside tests. An inline test module comes last in its file.
    fn product_code(&self) -> &str {
        let name = self.path.with_extension("");
        if name.iter().any(|part| part == "tests" || part == "against_bash") {
            return "";
        }
        self.code.split("#[cfg(test)]\nmod tests {").next().unwrap()
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut directories = vec![root.clone()];
    let mut sources = Vec::new();
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                directories.push(path);
            } else if path.extension() == Some("rs".as_ref()) {
                let text = fs::read_to_string(&path).unwrap();
                let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
                sources.push(Source { path: path.strip_prefix(&root).unwrap().to_owned(), code: lines.join("\n") });
            }
        }
    }
    sources
}

/// A hyphen joins, so that the flag `--allow-unsafe` is not taken for the keyword.
fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').filter(|word| !word.is_empty())
}

/// The first name of each path after `crate::`, also inside `crate::{a, b::{c, d}}`.
fn used_modules(code: &str) -> Vec<&str> {
    let mut modules = Vec::new();
    for path in code.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            modules.extend(words(path).next());
            continue;
        };
        let mut depth = 0;
        for item in group.split(';').next().unwrap().split(',') {
            if depth == 0 {
                modules.extend(words(item).next());
            }
            depth += item.matches('{').count() as isize - item.matches('}').count() as isize;
        }
    }
    modules
}

#[test]
fn modules_use_only_later_modules() {
    let order: Vec<_> = ORDER.split_whitespace().collect();
    for source in sources() {
        let top = source.path.iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        if ["lib.rs", "main.rs"].contains(&top) || source.path.ends_with("fuzzing.rs") {
            continue;
        }
        let Some(rank) = order.iter().position(|name| *name == module) else { panic!("add `{module}` to ORDER") };
        for used in used_modules(source.product_code()) {
            assert!(order[rank..].contains(&used), "{:?} uses `{used}`, which is not after `{module}`", source.path);
        }
    }
}

#[test]
fn only_the_launch_starts_a_sandbox() {
    for source in sources() {
        let starts = source.product_code().contains("Sandbox::start(");
        assert_eq!(starts, source.path == Path::new("run/launch.rs"), "`Sandbox::start(` in {:?}", source.path);
    }
}

#[test]
fn only_sys_has_unsafe_code() {
    for source in sources() {
        let is_unsafe = words(&source.code).any(|word| word == "unsafe" || word == "unsafe_code");
        assert!(!is_unsafe || source.path.starts_with("sys"), "{:?} has or allows unsafe code", source.path);
    }
}

#[test]
fn only_sys_and_child_name_the_fork_token() {
    for source in sources() {
        let may = source.path.starts_with("sys") || source.path.starts_with("child");
        assert!(may || !words(&source.code).any(|word| word == "Forked"), "{:?} names `Forked`", source.path);
    }
}

#[test]
fn the_manual_says_how_long_the_enforcing_code_is() {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/architecture.md")).unwrap();
    let table = page.split("## The code that enforces").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows: Vec<Vec<_>> =
        table.lines().filter(|line| line.starts_with("| ")).skip(1).map(|row| row.split('|').collect()).collect();
    let folders = |row: &[&'_ str]| row[2].split('`').skip(1).step_by(2).map(PathBuf::from).collect::<Vec<_>>();
    let mut all: Vec<_> = rows.iter().flat_map(|row| folders(row)).collect();
    all.push("sandbox/broker/notes".into());
    assert!(rows.len() > 1);
    for row in &rows {
        let mut lines = 0;
        for source in sources() {
            let closest = all.iter().filter(|folder| source.path.starts_with(folder)).max();
            if closest.is_some_and(|folder| folders(row).contains(folder)) {
                lines += source.product_code().lines().count();
            }
        }
        let stated: usize = row[3].trim().replace(',', "").parse().unwrap();
        assert!(lines.abs_diff(stated) <= stated / 20, "{} has {lines} lines, not {stated}", row[1]);
    }
}
