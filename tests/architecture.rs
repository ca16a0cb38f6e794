//! The shape of `src/`, checked by reading it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// Each folder may use only those after it.
const ORDER: &str = "cli commands api run containers explain decide facts toolchain scan compat config audit proxy sandbox policy redact base sys";

/// The names that lead to a module, or to an item in one.
type Names = Vec<String>;

struct Source {
    /// Relative to `src/`.
    path: PathBuf,
    /// Without its comment lines.
    code: String,
}

impl Source {
    fn module(&self) -> Names {
        let name = self.path.with_extension("");
        name.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod").collect()
    }

    /// The code outside tests. An inline test module comes last in its file.
    fn product_code(&self) -> &str {
        let name = self.path.with_extension("");
        if name.iter().any(|part| part == "tests" || part == "against_bash" || part == "fuzzing") {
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

/// Each path in the tree at the start of `text`, such as `a::{b, c::d}`. It takes the tree off `text`.
fn take_paths(text: &mut &str) -> Vec<Names> {
    *text = text.trim_start();
    if let Some(rest) = text.strip_prefix('{') {
        let mut paths = Vec::new();
        *text = rest;
        while !text.trim_start().starts_with('}') {
            paths.extend(take_paths(text));
            *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        *text = &text.trim_start()[1..];
        return paths;
    }
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    *text = rest;
    let Some(rest) = rest.strip_prefix("::") else { return vec![vec![name.into()]] };
    *text = rest;
    take_paths(text).into_iter().map(|path| [vec![name.into()], path].concat()).collect()
}

/// Which module uses which.
struct Imports {
    modules: BTreeSet<Names>,
    /// What each `pub use` stands for.
    aliases: BTreeMap<Names, Names>,
    /// The user, and the path that it names.
    uses: Vec<(Names, Names)>,
}

impl Imports {
    fn read() -> Self {
        let mut sources = sources();
        sources.retain(|source| !["lib.rs", "main.rs"].map(Path::new).contains(&&*source.path));
        let modules = sources.iter().map(Source::module).collect();
        let mut imports = Self { modules, aliases: BTreeMap::new(), uses: Vec::new() };
        for source in &sources {
            for statement in source.product_code().split(';') {
                imports.add(&source.module(), statement);
            }
        }
        imports
    }

    fn add(&mut self, module: &Names, statement: &str) {
        let is_alias = statement.trim_start().starts_with("pub") && statement.contains(" use ");
        let mut rest = statement;
        while let Some(start) = rest.find(|c: char| c.is_alphabetic()) {
            rest = &rest[start..];
            // A visibility names a module, and uses nothing of it.
            if let Some((_, after)) = rest.strip_prefix("in crate::").and_then(|it| it.split_once(')')) {
                rest = after;
            }
            for path in take_paths(&mut rest).into_iter().filter(|path| path.len() > 1) {
                let Some(full) = self.absolute(module, &path) else { continue };
                if is_alias && full.starts_with(module) {
                    self.aliases.insert([&module[..], &full[full.len() - 1..]].concat(), full);
                } else {
                    self.uses.push((module.clone(), full));
                }
            }
        }
    }

    /// `None` for a path of another crate, or one that starts with an imported name.
    fn absolute(&self, module: &Names, path: &[String]) -> Option<Names> {
        let ups = path.iter().take_while(|name| *name == "super").count();
        match path[0].as_str() {
            "crate" => Some(path[1..].to_vec()),
            "super" => Some([&module[..module.len() - ups], &path[ups..]].concat()),
            _ => self.modules.contains(&[&module[..], &path[..1]].concat()).then(|| [module, path].concat()),
        }
    }

    /// The module that defines what `path` names.
    fn home(&self, path: &[String]) -> Names {
        let depth = (1..=path.len()).take_while(|depth| self.modules.contains(&path[..*depth])).count();
        match path.get(..depth + 1).and_then(|item| self.aliases.get(item)) {
            Some(original) => self.home(original),
            None => path[..depth].to_vec(),
        }
    }

    /// Pairs of neighbours in one folder, of which the first uses the second. A folder's own file is among them.
    fn between_neighbours(&self) -> BTreeSet<(Names, Names)> {
        let mut pairs = BTreeSet::new();
        for (user, path) in &self.uses {
            let used = self.home(path);
            let shared = user.iter().zip(&used).take_while(|(one, other)| one == other).count();
            let neighbour = |module: &Names| module[..module.len().min(shared + 1)].to_vec();
            if *user != used {
                pairs.insert((neighbour(user), neighbour(&used)));
            }
        }
        pairs
    }
}

#[test]
fn folders_use_only_later_folders() {
    let order: Vec<_> = ORDER.split_whitespace().collect();
    let rank =
        |folder: &str| order.iter().position(|name| *name == folder).unwrap_or_else(|| panic!("rank `{folder}`"));
    let imports = Imports::read();
    assert!(imports.uses.len() > 1000, "the imports were not understood");
    for (user, used) in imports.uses {
        assert!(rank(&user[0]) <= rank(&used[0]), "{user:?} uses {used:?}, which is above it");
        let may = ["sandbox", "policy", "base", "sys"].contains(&&*used[0]);
        assert!(user[0] != "sandbox" || may, "{user:?} uses {used:?}");
    }
}

#[test]
fn no_folder_has_a_circle() {
    let mut pairs = Imports::read().between_neighbours();
    assert!(pairs.iter().any(|(user, _)| user.len() > 3), "the deeper folders were not looked at");
    // Whatever uses nothing, or is used by nothing, is in no circle.
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = pairs.iter().cloned().unzip();
        let before = pairs.len();
        pairs.retain(|(one, other)| used.contains(one) && users.contains(other));
        if pairs.len() == before {
            break;
        }
    }
    let circles: Vec<_> =
        pairs.iter().map(|(one, other)| format!("{} -> {}", one.join("/"), other.join("/"))).collect();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_decision_reads_only_its_facts() {
    const IMPURE: [&str; 12] = [
        "fs::",
        "env::",
        "File::",
        "nix::",
        "paths::real(",
        "paths::resolve(",
        "paths::home(",
        ".exists()",
        ".metadata()",
        ".is_symlink()",
        ".canonicalize()",
        "read_start(",
    ];
    let mut sources = sources();
    sources.retain(|source| source.path.starts_with("decide"));
    assert!(!sources.is_empty());
    for source in sources {
        for call in IMPURE {
            let is_it = |(at, _): (usize, &str)| {
                call.starts_with('.') || !source.code[..at].ends_with(|c: char| c.is_alphabetic())
            };
            assert!(!source.product_code().match_indices(call).any(is_it), "{:?} has `{call}`", source.path);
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
fn only_code_that_runs_in_a_fork_names_the_fork_token() {
    for source in sources() {
        let may = ["sys", "sandbox/child", "containers/janitor.rs"].iter().any(|it| source.path.starts_with(it));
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
    all.push("sandbox/broker/trace".into());
    assert!(rows.len() > 1);
    let mut faults = Vec::new();
    for row in &rows {
        let mut lines = 0;
        for source in sources() {
            let closest = all.iter().filter(|folder| source.path.starts_with(folder)).max();
            if closest.is_some_and(|folder| folders(row).contains(folder)) {
                lines += source.product_code().lines().count();
            }
        }
        let stated: usize = row[3].trim().replace(',', "").parse().unwrap();
        if lines.abs_diff(stated) > stated / 20 {
            faults.push(format!("{} has {lines} lines, not {stated}", row[1]));
        }
    }
    assert!(faults.is_empty(), "{faults:?}");
}
