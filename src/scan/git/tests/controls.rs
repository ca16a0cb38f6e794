use super::*;
use crate::{base::git_config::Entry, scan::git::commands::files_run_by};

/// Puts a script at `script`, sees a commit in `root` run it, and checks that it is guarded.
fn assert_guards_what_ran(home: &Home, root: &str, script: &str) {
    home.write(script, "#!/bin/sh\n: > \"$HOME/ran\"\n");
    fs::set_permissions(home.at(script), fs::Permissions::from_mode(0o755)).unwrap();
    home.git(root, "commit -q --allow-empty -m message");
    assert!(fs::remove_file(home.at("ran")).is_ok(), "git did not run {script}");
    let guarded = home.guarded(root);
    assert!(guarded.iter().any(|path| home.at(script).starts_with(path)), "{script} is not in {guarded:?}");
    assert!(!guarded.iter().any(|path| home.at(root).starts_with(path)), "{guarded:?}");
    fs::remove_file(home.at(script)).unwrap();
}

#[test]
fn guards_the_file_that_a_commit_runs() {
    let home = Home::new();
    home.write("repo/.husky/_/pre-commit", "#!/bin/sh\nsh .husky/pre-commit\n");
    fs::set_permissions(home.at("repo/.husky/_/pre-commit"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("../../linked", home.at("repo/.git/hooks/pre-commit")).unwrap();
    home.git("repo", "config include.path ../shared");
    for (file, setting, script) in [
        ("system", "", "repo/.git/hooks/commit-msg"),
        ("system", "", "repo/linked"),
        ("system", "hooksPath = a", "repo/a/pre-commit"),
        (".gitconfig", "hooksPath = ~/b", "b/pre-commit"),
        ("repo/shared", "hooksPath = .husky/_", "repo/.husky/pre-commit"),
        ("repo/shared", "hooksPath = ..", "pre-commit"),
        ("repo/shared", "hooksPath = ../repo", "repo/pre-commit"),
        ("repo/shared", "fsmonitor = tools/watch", "repo/tools/watch"),
        ("repo/shared", "fsmonitor = true && sh -e watch.sh", "repo/watch.sh"),
    ] {
        home.write(file, format!("[core]\n{setting}\n"));
        assert_guards_what_ran(&home, "repo", script);
        home.write(file, "");
    }
}

#[test]
fn guards_an_include_before_its_condition_is_met() {
    let home = Home::new();
    home.git("repo", "config includeIf.onbranch:later.path ../later");
    home.write("repo/later", "[core]\nhooksPath = hooks\nhooksPath = /dev/null\nhooksPath = hooks\n");
    let before = home.guarded("repo");
    assert!(before.contains(&home.at("repo/later")) && !before.contains(&"/dev/null".into()));
    home.git("repo", "checkout -q -b later");
    assert_guards_what_ran(&home, "repo", "repo/hooks/pre-commit");
    assert_eq!(home.guarded("repo"), before);
}

#[test]
fn finds_the_directories_that_git_uses() {
    let home = Home::new();
    home.git("repo", "commit -q --allow-empty -m message");
    home.git("repo", "worktree add -q ../tree");
    home.git("", "clone -q repo library");
    home.git("repo", "-c protocol.file.allow=always submodule add -q ../library deps/lib");
    home.git("", "init -q --separate-git-dir store separate");
    home.write("borrower/.git", "gitdir: ../repo/.git/worktrees/tree\r\n");
    home.write("linked/file", "");
    symlink("../repo/.git", home.at("linked/.git")).unwrap();
    home.git("", "init -q redirected");
    home.write("redirected/.git/commondir", "../../repo/.git\n");

    for root in ["repo", "tree", "repo/deps/lib", "separate", "borrower", "linked", "redirected"] {
        let output = home.git(root, "rev-parse --git-dir --git-common-dir --git-path hooks");
        let real = |path| paths::real(&home.at(root).join(path));
        let mut expected: Vec<_> = records(&output, b'\n').into_iter().map(real).collect();
        assert!(home.guarded(root).contains(&expected.pop().unwrap()), "{root}");
        let granted = Repository::at(&home.at(root)).map(|found| vec![found.git_dir, found.common_dir]);
        match root {
            "borrower" | "linked" => assert_eq!(granted, None, "{root}"),
            "redirected" => assert_eq!(granted, Some(vec![home.at("redirected/.git"); 2])),
            _ => assert_eq!(granted.as_ref(), Some(&expected), "{root}"),
        }
        expected.dedup();
        assert_eq!(home.controls(root).unwrap().git_dirs, expected, "{root}");
    }
    assert_eq!(root_above(&home.at("repo/deps")), Some(&*home.at("repo")));

    home.git("repo/deps/lib", "config core.hooksPath own");
    home.git("repo", "config core.hooksPath shared");
    // A planted `HEAD` must not end the search for submodules.
    home.write("repo/.git/modules/deps/HEAD", "");
    for root in ["repo", "tree"] {
        let guarded = home.guarded(root);
        for path in [
            "repo/.git/modules/deps/lib/hooks",
            "repo/.git/modules/deps/lib/config",
            "repo/.git/worktrees/tree/config.worktree",
            "repo/.git/worktrees/tree/commondir",
            "repo/.git/worktrees/tree/gitdir",
            "repo/deps/lib/own",
            "repo/shared",
            "tree/shared",
        ] {
            assert!(guarded.contains(&home.at(path)), "{path} from {root}");
        }
    }
}

#[test]
fn guards_a_bare_repository() {
    let home = Home::new();
    home.git("", "init -q --bare bare");
    home.git("bare", "config core.hooksPath other");
    let controls = Controls::of_bare(&home.at("bare"), &UserConfig::default(), &|_| None).unwrap();
    let expected =
        ["commondir", "config", "config.worktree", "hooks", "info/attributes", "objects/info/alternates", "other"];
    assert_eq!(controls.paths, expected.map(|name| home.at("bare").join(name)));
}

#[test]
fn finds_the_programs_of_a_setting() {
    for (key, value, expected) in [
        ("core.fsmonitor", "true", &[][..]),
        ("core.editor", "vim notes/a", &[]),
        ("user.name", "a/b", &[]),
        ("alias.a", "log a/b", &[]),
        ("alias.a", "!f() { A=b/c ./x \"$@\" && 'my dir/y' | less; }; f", &["./x", "my dir/y"]),
        ("alias.a", "!bash -euo pipefail s.sh a/b", &["s.sh"]),
        ("alias.a", "!sh -c '. lib.sh; exec bin/x' -", &["lib.sh", "bin/x"]),
        ("alias.a", "!\"$(git rev-parse --show-toplevel)/x\"; $HOME/y; $OTHER/z", &["./x", "~/y"]),
        ("filter.a.clean", "/usr/bin/env python3.12 -W ignore clean.py %f", &["/usr/bin/env", "clean.py"]),
        ("filter.a.smudge", "2>log/a python -m a.b >> log/b 2>&1", &[]),
        ("diff.a.b.textconv", "node -r ./setup.js show.js", &["./setup.js", "show.js"]),
        ("merge.a.driver", "perl -pe s/a/b/", &[]),
        ("credential.https://a.test.helper", "!./helper get", &["./helper"]),
        ("gpg.ssh.program", "my tools/sign", &["my tools/sign"]),
    ] {
        assert_eq!(files_run_by(&Entry::new(key.as_bytes(), value.as_bytes())), expected, "{value}");
    }
}
