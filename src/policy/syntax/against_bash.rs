//! Random `run` strings must do under bash what their parsed form says.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::{Command, Stdio},
};

use fastrand::Rng;

use super::*;
use crate::policy::glob;

/// `pass` and `fail` copy their input, then show their variable and arguments. Nothing else can
/// run, because PATH is empty.
const PRELUDE: &str = r#"PATH=/nonexistent
pass() { IFS= read -rd '' input; printf '%s' "$input"; printf '<%s>' "${A-unset}" "$@"; printf E >&2; }
fail() { pass "$@"; return 3; }
"#;

const FILES: &[&str] =
    &["a", "ab", "b", "B", "é", "a b", "*", "-", "]", "[", "!", ".a", "d/a", "d/.b", "d/d/b", "d-/a"];

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "a", "b", "d", "é", "A", "1", "*", "*", "*", "?", "?", "[", "]", "[ab]", "[!a]", "[a-d]", "[]a]",
    "d/", "*/", "/", ".", "..", "-", "!", "^", "=", ":", "~", "{", "}", ",", "#", "$", "%", "+",
    "''", "\"\"", "'a b'", "'*'", "'$A'", "'\\'", "'\n'", "\"&&\"", "\"\\$\\a\\\\\"", "\"$\"", "\"'\"",
    "\"\\\n\"", "'", "\"", "\\", "\\*", "\\ ", "\\\n", "\\]", "\\-", "\\.", "\\/",
];

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn random_word(rng: &mut Rng) -> String {
    (0..rng.usize(1..6)).map(|_| pick(rng, PIECES)).collect()
}

fn random_script(rng: &mut Rng) -> String {
    let mut text = String::new();
    for _ in 0..rng.usize(1..4) {
        let stages = if rng.u8(..4) == 0 { 2 } else { 1 };
        for stage in 0..stages {
            text += if stage > 0 { pick(rng, &["|", " | ", " 2>&1|", " |\n"]) } else { "" };
            if rng.u8(..4) == 0 {
                text += &format!("A={} ", random_word(rng));
            }
            text += pick(rng, &["pass", "fail", "'pass'", "fa\\\nil"]);
            for _ in 0..rng.usize(..4) {
                text += &format!("{}{}", pick(rng, &[" ", "\t", " \\\n "]), random_word(rng));
            }
        }
        for _ in 0..if stages == 1 { rng.usize(..3) } else { 0 } {
            let redirects = [" >../1", " 1>> ../1", " 2>../2", " 2>>../2", " 2>&1", " >&2", " <../0"];
            // The extra blank survives a stray backslash, so no file is opened for both streams.
            text += &format!(" {}", pick(rng, &redirects));
        }
        text += pick(rng, &["&&", " && ", " || ", " ||\n", ";", "\n", " # a; b\n", " &\\\n& "]);
    }
    text + pick(rng, &["pass", "fail", "pass;", "fail\n"])
}

/// The exit code, and what reached each stream and file.
type Effects = (i32, BTreeMap<String, String>);

fn predicted(script: &Script, dir: &Path) -> Effects {
    let mut sinks: BTreeMap<String, String> =
        ["stdout", "stderr", "../1", "../2"].map(|name| (name.to_owned(), String::new())).into();
    let mut list =
        |path: &Path| Some(fs::read_dir(dir.join(path)).ok()?.map(|entry| entry.unwrap().file_name()).collect());
    let mut code = 0;
    for pipeline in &script.pipelines {
        if pipeline.when == if code == 0 { When::IfFailed } else { When::IfPassed } {
            continue;
        }
        code = 0;
        for (index, step) in pipeline.steps.iter().enumerate() {
            let mut shown = sinks.remove("pipe").unwrap_or_default();
            let last = index + 1 == pipeline.steps.len();
            let mut fds = ["", if last { "stdout" } else { "pipe" }, "stderr"];
            for redirect in &step.redirects {
                match redirect {
                    Redirect::Read(path) => shown = fs::read_to_string(dir.join(path)).unwrap(),
                    Redirect::Duplicate { fd, from } => fds[*fd as usize] = fds[*from as usize],
                    Redirect::Write { fd, path, append } => {
                        fds[*fd as usize] = path.to_str().unwrap();
                        sinks.get_mut(fds[*fd as usize]).unwrap().retain(|_| *append);
                    }
                }
            }
            let variable = step.env.last().map_or("unset".into(), |(_, value)| value.clone());
            let args = step.words[1..].iter().flat_map(|word| glob::expand(word, &mut list));
            shown.extend([variable].into_iter().chain(args).map(|arg| format!("<{}>", arg.display())));
            sinks.entry(fds[1].to_owned()).or_default().push_str(&shown);
            sinks.entry(fds[2].to_owned()).or_default().push('E');
            code = if step.words[0].text == "fail" { 3 } else { code };
        }
    }
    (code, sinks)
}

fn observed(text: &str, dir: &Path) -> Effects {
    let files = ["../1", "../2"];
    files.iter().for_each(|file| fs::write(dir.join(file), "").unwrap());
    let output = Command::new("bash")
        .args(["--norc", "-o", "pipefail", "-c", &format!("{PRELUDE}{text}")])
        .env_clear()
        .env("LC_ALL", "C.UTF-8")
        .current_dir(dir)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let files = files.map(|file| (file, fs::read(dir.join(file)).unwrap()));
    let sinks = [("stdout", output.stdout), ("stderr", output.stderr)].into_iter().chain(files);
    let sinks = sinks.map(|(name, bytes)| (name.to_owned(), String::from_utf8(bytes).unwrap()));
    (output.status.code().unwrap(), sinks.collect())
}

/// Stray quotes and backslashes can turn a generated string into one that the model cannot follow.
fn stays_in_the_fixture(step: &Step) -> bool {
    // Before 5.2, bash let `.*` match `.` and `..`.
    let wanders = |word: &Word| {
        let text = word.text.to_string_lossy();
        let parents = |part: &str| ["..", ".*", ".?", ".["].iter().any(|dots| part.starts_with(dots));
        text.starts_with('/') || text.split('/').any(parents)
    };
    ["pass", "fail"].iter().any(|name| step.words[0].text == *name)
        && !step.words.iter().any(|word| word.glob.is_some() && wanders(word))
}

#[test]
fn accepted_strings_mean_what_they_mean_to_bash() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("work");
    for file in FILES.iter().map(|name| dir.join(name)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    fs::write(root.path().join("0"), "input").unwrap();
    let mut rng = Rng::with_seed(1);
    let mut compared = 0;
    for _ in 0..1200 {
        let text = random_script(&mut rng);
        let Ok(script) = parse(&text) else { continue };
        assert_eq!(parse(&script.to_string()).as_ref(), Ok(&script), "{text}");
        let racy = |pipeline: &Pipeline| {
            let to_file = |redirect: &Redirect| *redirect != Redirect::Duplicate { fd: 2, from: 1 };
            pipeline.steps.len() > 1 && pipeline.steps.iter().flat_map(|s| &s.redirects).any(to_file)
        };
        if script.steps().all(stays_in_the_fixture) && !script.pipelines.iter().any(racy) {
            assert_eq!(predicted(&script, &dir), observed(&text, &dir), "{text}");
            compared += 1;
        }
    }
    assert!(compared > 500, "only {compared} strings were accepted");
}
