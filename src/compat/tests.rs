//! Reading configs: the helpers, and what holds for every format.

mod foreign;
mod native;

use std::{path::Path, time::Duration};

use super::formats::{load, parse};
use crate::{
    base::error::Result,
    config::*,
    policy::command::{Command, Run},
};

const CODEDECAY: &str = ".codedecay/config.yml";
const CORRECTLESS: &str = ".correctless/config/workflow-config.json";

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Config> {
    parse(&Located { path: name.into(), workspace: "/ws".into() }, bytes.as_ref())
}

/// Each row is a file, and how its one-line error goes on after the file's name.
#[track_caller]
fn assert_faults(name: &str, table: &[(&str, &str)]) {
    let wrong = table.iter().filter_map(|(text, expected)| {
        let error = read(name, text).map_or_else(|error| error.to_string(), |_| "no error".into());
        let fits = error.starts_with(&format!("{name}:{expected}")) && !error.contains('\n');
        (!fits).then(|| format!("{text:.80?} gave {error}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn texts(command: &Command) -> Vec<String> {
    let text = |run: &Run| match run {
        Run::Text(text) => text.clone(),
        Run::Argv(argv) => format!("{argv:?}"),
    };
    command.runs.iter().map(text).collect()
}

#[test]
fn files_are_read_however_they_were_saved() {
    for (name, text) in [
        ("palisade.toml", "# é\n[commands.test]\nrun = '''\na\nb'''\n"),
        (CODEDECAY, "# é\ncommands:\n  test: |-\n    a\n    b\n"),
        ("codedecay.config.json", "{\n\t\"commands\": {\"test\": \"a\\nb\"}\n}\n"),
        (CORRECTLESS, "{\n\"commands\": {\"test\": \"a\\nb\"}\n}\n"),
    ] {
        let marked = format!("\u{feff}{text}");
        for saved in [
            text.trim_end().as_bytes().to_vec(),
            marked.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(texts(read(name, saved).unwrap().command("test", None).unwrap()), ["a\nb"]);
        }
        assert!(read(name, " \n").unwrap().commands.is_empty());
        assert!(read(name, b"\n#\xe9").unwrap_err().to_string().contains(":2: this is not UTF-8"));
        assert!(read(name, "\0").is_err());
    }
}

#[test]
fn what_pasting_brings_along_is_named() {
    for (name, text, hint) in [
        ("palisade.toml", "```toml\nversion = 1", "line 1 has a Markdown fence"),
        ("palisade.toml", "\ncommands.t.run = “make”", "line 2 has curly quotes"),
        (CODEDECAY, "a:\u{a0}b\nc: d", "line 1 has a no-break space"),
        (CORRECTLESS, "{“a”: 1}", "line 1 has curly quotes"),
    ] {
        let error = read(name, text).unwrap_err().to_string();
        assert!(error.contains(hint), "{error}");
    }
}

#[test]
fn huge_and_deep_files_are_refused() {
    let deep = "[".repeat(100_000);
    let nested = format!("{}{}", "[".repeat(50), "]".repeat(50));
    let stacked = (1..9).map(|n| format!("a{n}: &a{n} {}\n", nested.replace("[]", &format!("[*a{}]", n - 1))));
    let bomb = (1..30).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1));
    for (name, text, cause) in [
        ("palisade.toml", "#".repeat(read::MAX_BYTES + 1), "1 MiB"),
        ("palisade.toml", format!("a = {deep}"), "recurs"),
        ("palisade.toml", format!("{}a = 1", "a.".repeat(100_000)), "recurs"),
        (CORRECTLESS, deep.clone(), "recursion"),
        (CODEDECAY, deep, "recursion"),
        (CODEDECAY, "- ".repeat(100_000), "nested"),
        (CODEDECAY, format!("a0: &a0 x\n{}", bomb.collect::<String>()), "aliases"),
        (CODEDECAY, format!("a0: &a0 x\n{}", stacked.collect::<String>()), "aliases"),
        (CODEDECAY, "a: &a [*a]".to_owned(), "alias"),
    ] {
        let error = read(name, text).unwrap_err().to_string();
        assert!(error.contains(cause) && error.len() < 1000, "{error:.300}");
    }
}

#[test]
fn a_fifo_is_not_waited_on() {
    let temp = tempfile::tempdir().unwrap();
    let located = Located { path: temp.path().join("palisade.toml"), workspace: temp.path().into() };
    nix::unistd::mkfifo(&located.path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(load(&located).unwrap_err().to_string().contains("not a regular file"));
}

#[test]
fn an_unknown_command_gets_the_nearest_name_and_the_list() {
    let config = read("palisade.toml", "commands = { test.run = 'a', lint.run = 'b' }").unwrap();
    let error = config.command("tets", None).unwrap_err().to_string();
    assert!(error.contains("did you mean `test`") && error.contains("has lint, test"), "{error}");
    assert!(Config::default().command("test", None).unwrap_err().to_string().contains("palisade init"));
}

#[test]
fn the_examples_in_the_manual_load() {
    let pages = [include_str!("../../docs/config.md"), include_str!("../../docs/migrating.md")];
    let blocks: Vec<_> = pages.iter().flat_map(|page| page.split("```").skip(1).step_by(2)).collect();
    for (language, name) in [("toml\n", "palisade.toml"), ("yaml\n", CODEDECAY)] {
        let examples = blocks.iter().filter_map(|block| block.strip_prefix(language));
        let warnings: Vec<_> = examples.map(|text| read(name, text).unwrap().warnings).collect();
        assert!(!warnings.is_empty() && warnings.concat().is_empty(), "{language}");
    }
}
