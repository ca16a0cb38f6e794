//! Which files a config value makes git run.
//!
//! A program that is found through `PATH`, or whose name the shell computes, is not known from the text.

use super::config::is_include;
use crate::policy::{denylist, shell::is_assignment};
use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use super::syntax::Entry;

/// Words after which the real command is still to come.
const PREFIXES: &[&str] = &[
    "!", "{", "if", "then", "elif", "else", "while", "until", "do", "exec", "command", "env", "time", "nice", "nohup",
    "sudo", "xargs",
];

/// Expansions whose result is known. Git starts a command at the top of the checkout.
const EXPANSIONS: &[(&str, &str)] = &[
    ("$(git rev-parse --show-toplevel)/", "./"),
    ("`git rev-parse --show-toplevel`/", "./"),
    ("$(pwd)/", "./"),
    ("$PWD/", "./"),
    ("$PWD\"", ".\""),
    ("${PWD}", "."),
    ("$HOME/", "~/"),
    ("$HOME\"", "~\""),
    ("${HOME}", "~"),
];

/// Values with which a setting that names a program runs nothing, or only a well-known part of git.
#[rustfmt::skip]
const TAME: [&str; 14] = [
    "", "true", "false", "cat", "less", ":", "store", "cache", "/dev/null", "/bin/true", "git-lfs clean -- %f",
    "git-lfs smudge -- %f", "git-lfs filter-process", "gpg",
];

/// Whether git runs a program, or reads more settings, because of `entry`.
pub(crate) fn runs_a_program(entry: &Entry) -> bool {
    let leads_further =
        matches!(&*entry.key, "core.hookspath" | "init.templatedir" | "protocol.allow" | "protocol.ext.allow");
    let runs = leads_further || is_include(entry) || is_run_directly(entry) || !shell_line(entry).is_empty();
    runs && !TAME.iter().any(|value| entry.value == *value)
}

/// These are run with no shell, so a space is part of the name.
fn is_run_directly(entry: &Entry) -> bool {
    match entry.section_and_name() {
        ("sendemail", "smtpserver") => entry.value.as_bytes().contains(&b'/'),
        ("core", "askpass") | ("gpg", "program") | ("difftool" | "mergetool" | "browser" | "man", "path") => true,
        _ => false,
    }
}

/// What git gives to a shell because of `entry`, if anything.
fn shell_line(entry: &Entry) -> &[u8] {
    let value = entry.value.as_bytes();
    match entry.section_and_name() {
        ("alias", _) | ("submodule", "update") => value.strip_prefix(b"!").unwrap_or_default(),
        ("credential", "helper") => value.strip_prefix(b"!").unwrap_or(value),
        ("core", "fsmonitor" | "editor" | "pager" | "sshcommand" | "gitproxy" | "alternaterefscommand")
        | ("sequence", "editor")
        | ("pager", _)
        | ("diff", "external" | "command" | "textconv")
        | ("filter", "clean" | "smudge" | "process")
        | ("merge", "driver")
        | ("difftool" | "mergetool" | "guitool" | "browser" | "man" | "trailer", "cmd")
        | ("hook" | "trailer" | "tar", "command")
        | ("gpg", "defaultkeycommand")
        | ("interactive", "difffilter")
        | ("remote", "uploadpack" | "receivepack")
        | ("uploadpack", "packobjectshook")
        | ("gc", "recentobjectshook")
        | ("sendemail", "tocmd" | "cccmd" | "headercmd" | "sendmailcmd")
        | ("imap", "tunnel")
        | ("instaweb", "httpd")
        | ("lfs", "path" | "clean" | "smudge") => value,
        _ => &[],
    }
}

/// The programs and scripts of `entry`, as they are written: relative, absolute or starting with `~`.
pub(super) fn files_run_by(entry: &Entry) -> Vec<OsString> {
    if is_run_directly(entry) && entry.value.as_bytes().contains(&b'/') {
        return vec![entry.value.clone()];
    }
    let mut files = Vec::new();
    let mut lines = vec![shell_line(entry).to_vec()];
    while let Some(line) = lines.pop() {
        for command in split(&line) {
            inspect(&command, &mut files, &mut lines);
        }
    }
    // The shell fills in `$1` and a substitution, for which the lexer has put `?`. Git fills in `%f`.
    files.retain(|file| !file.contains(&b'$') && !file.contains(&b'?'));
    files.retain(|file| !file.starts_with(b"%") || file.starts_with(b"%(prefix)/"));
    files.into_iter().map(OsString::from_vec).collect()
}

/// Adds what one command runs to `files`, and what it gives to another shell to `lines`.
fn inspect(command: &[Vec<u8>], files: &mut Vec<Vec<u8>>, lines: &mut Vec<Vec<u8>>) {
    let mut words = command.iter();
    while let Some(word) = words.next() {
        if word.starts_with(b"-") || is_assignment(&String::from_utf8_lossy(word)) {
            continue;
        }
        if word.contains(&b'/') {
            files.push(word.clone());
        }
        let text = String::from_utf8_lossy(word);
        let name = text.rsplit('/').next().unwrap_or_default();
        if PREFIXES.contains(&name) {
            continue;
        }
        let Some(interpreter) = Interpreter::named(name) else { return };
        while let Some(argument) = words.next() {
            match interpreter.meaning_of(&String::from_utf8_lossy(argument)) {
                Argument::Flag => {}
                Argument::TakesValue => drop(words.next()),
                Argument::LoadsFile => files.extend(words.next().filter(|file| file.contains(&b'/')).cloned()),
                Argument::TakesShellLine => return lines.extend(words.next().cloned()),
                Argument::TakesCode => return,
                Argument::Script => return files.push(argument.clone()),
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Interpreter {
    Shell,
    Python,
    JavaScript,
    PerlOrRuby,
    Other,
}

enum Argument {
    Flag,
    TakesValue,
    LoadsFile,
    TakesShellLine,
    TakesCode,
    Script,
}

impl Interpreter {
    fn named(name: &str) -> Option<Self> {
        if name == "." {
            return Some(Self::Shell);
        }
        match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh" | "fish" | "source" => Some(Self::Shell),
            "python" | "pypy" => Some(Self::Python),
            "node" | "nodejs" | "deno" | "bun" | "tsx" | "ts-node" => Some(Self::JavaScript),
            "perl" | "ruby" => Some(Self::PerlOrRuby),
            "php" | "lua" | "tclsh" | "pwsh" | "Rscript" => Some(Self::Other),
            _ => None,
        }
    }

    fn meaning_of(self, argument: &str) -> Argument {
        let is_short = argument.starts_with('-') && !argument.starts_with("--");
        match (self, argument) {
            (Self::Shell, _) if is_short && argument.contains('c') => Argument::TakesShellLine,
            (Self::Shell, _) if is_short && argument.ends_with(['o', 'O']) => Argument::TakesValue,
            (Self::Python, "-W" | "-X") | (Self::PerlOrRuby, "-I") => Argument::TakesValue,
            (Self::JavaScript | Self::PerlOrRuby, "-r" | "--require" | "--import") => Argument::LoadsFile,
            (Self::Python, "-c" | "-m")
            | (Self::JavaScript, "-e" | "-p" | "--eval" | "--print")
            | (Self::PerlOrRuby, "-e" | "-E" | "-ne" | "-pe" | "-le" | "-lne" | "-lpe" | "-ane" | "-lane")
            | (Self::Other, "-e" | "-r" | "-c") => Argument::TakesCode,
            (Self::JavaScript, "run") => Argument::Flag,
            _ if argument.starts_with('-') => Argument::Flag,
            _ => Argument::Script,
        }
    }
}

/// The words of each simple command in a shell line. The lexer takes text, so each byte goes through it as one letter.
fn split(line: &[u8]) -> Vec<Vec<Vec<u8>>> {
    let mut text: String = line.iter().map(|byte| char::from(*byte)).collect();
    for (written, meant) in EXPANSIONS {
        text = text.replace(written, meant);
    }
    let mut commands = Vec::new();
    for words in denylist::simple_commands(&text).unwrap_or_default() {
        commands.push(words.iter().map(|word| word.chars().map(|letter| letter as u8).collect()).collect());
    }
    commands
}
