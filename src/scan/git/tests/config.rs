use super::*;
use crate::base::git_config::{Entry, parse};

/// One record of `git config --list -z`.
fn listed(record: &OsStr) -> Entry {
    let mut halves = record.as_bytes().splitn(2, |byte| *byte == b'\n');
    Entry::new(halves.next().unwrap(), halves.next().unwrap_or(b"true"))
}

/// Compares with git, and says whether git accepts `text`.
fn agrees_with_git(home: &Home, text: &[u8]) -> bool {
    home.write("sample", text);
    let output = home.try_git("", "config --file sample --list -z");
    let expected: Vec<_> = records(&output.stdout, 0).into_iter().map(listed).collect();
    let mut entries = parse(text).unwrap();
    if !output.status.success() {
        entries.truncate(expected.len());
    }
    // Before 2.45, git turned unquoted tabs and carriage returns inside a value into spaces.
    let spaced = |entries: &[Entry]| format!("{entries:?}").replace("\\t", " ").replace("\\r", " ");
    assert_eq!(spaced(&entries), spaced(&expected), "{}", text.escape_ascii());
    output.status.success()
}

#[test]
fn parses_as_git_does() {
    let home = Home::new();
    for text in [
        &b"\xef\xbb\xbf# a = b\r\n[Core]\r\n\tbare\r\n\tworkTree = \"../a #b\" ; c\r\n"[..],
        b"[http \"https://X/\\\"]\\\\\\q\"] extraHeader = x\\\n  y  z \n[A.B]c=\\n\\t\\b\"\"  ",
        b"top = 1\n[a][b]k = caf\xe9 # \\\nl =\nm = \" \" \\",
        b"[core \"hookspath\0\"]\nx = a\0b\n",
    ] {
        assert!(agrees_with_git(&home, text), "{}", text.escape_ascii());
    }
    assert_eq!(
        parse(b"[a]\nb = x\ty\n!\nc = \"\nd = 1").unwrap(),
        [Entry::new(b"a.b", b"x\ty"), Entry::new(b"a.d", b"1")]
    );
}

#[test]
fn parses_random_configs_as_git_does() {
    let starts = ["\n[a]", "\n[B.c]", "\n[d \"E\\\" f\"] ", "\nKey = ", "\r\n\tk-2=", "\nk = ", "\nflag\n"];
    let pieces =
        ["x", "Y", " ", "\t", "\"", "\" #\"", "\\\n", "\\\r\n", "\\\\", "\\\"", "\\n", ";", "\r", "=", "é", "]"];
    let home = Home::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..300 {
        let mut text = String::from("[s]");
        for _ in 0..4 {
            let start = random.choice(starts).unwrap();
            text += start;
            for _ in 0..random.usize(..if start.contains('=') { 7 } else { 2 }) {
                text += random.choice(pieces).unwrap();
            }
        }
        accepted += usize::from(agrees_with_git(&home, text.as_bytes()));
    }
    assert!(accepted > 50, "{accepted}");
}

#[test]
fn reads_every_scope_and_include_that_git_does() {
    let mut home = Home::new();
    home.write("system", "[include]\npath = from-system\n");
    home.write(".config/git/config", "[x]\nxdg = 1\n");
    home.write("dotfiles/git", "[include]\npath = from-global\npath = absent\n[core]\nexcludesFile = ~/ignore\n");
    symlink("dotfiles/git", home.at(".gitconfig")).unwrap();
    home.write("parts/first", "[include]\npath = second\n[core]\nexcludesFile = ~/secret\n");
    for name in ["from-system", "from-global", "from-count", "from-flag", "parts/second"] {
        home.write(name, format!("[x]\nfrom = {name}\n"));
    }
    home.git("repo", "config include.path ../../parts/first");
    home.set("GIT_CONFIG_COUNT", "1");
    home.set("GIT_CONFIG_KEY_0", "Include.Path");
    home.set("GIT_CONFIG_VALUE_0", "~/from-count");
    home.set("GIT_CONFIG_PARAMETERS", "'include.path'='~/from-flag' 'A.B.C=d=e' 'f.g'= 'h.i'='it'\\''s'\\!''");

    let (user, controls, guarded) = (home.user().unwrap(), home.controls("repo").unwrap(), home.guarded("repo"));
    let output = home.git("repo", "config --list --show-origin -z --includes");
    let records = records(&output, 0);
    assert!(records.len() > 30);
    for pair in records.chunks(2) {
        let entry = listed(pair[1]);
        let file = pair[0].to_str().unwrap().strip_prefix("file:");
        let is_local = file.is_some_and(|file| file.starts_with(".git"));
        assert!(if is_local { &controls.entries } else { &user.entries }.contains(&entry), "{pair:?}");
        if let Some(file) = file {
            assert!(guarded.contains(&paths::real(&home.at("repo").join(file))), "{file}");
        }
    }
    assert!(guarded.contains(&home.at("absent")));
    assert_eq!(user.files, [".config/git/config", ".gitconfig", "from-global", "ignore"].map(|name| home.at(name)));
}

#[test]
fn input_past_a_limit_is_an_error_that_names_the_file() {
    let home = Home::new();
    let error = || home.controls("repo").unwrap_err().to_string();
    home.git("repo", "config include.path 1");
    for depth in 1..=10 {
        home.write(&format!("repo/.git/{depth}"), format!("[include]\npath = {}\n", depth + 1));
    }
    home.git("repo", "status");
    assert!(home.guarded("repo").contains(&home.at("repo/.git/11")));
    home.write("repo/.git/11", "");
    assert!(!home.try_git("repo", "status").status.success());
    assert!(error().contains(".git/11 is more than 10 includes deep"));

    home.write("repo/.git/1", vec![b'\n'; (1 << 20) + 1]);
    assert!(error().contains(".git/1 is larger than 1 MiB"));
    home.write("repo/.git/1", format!("[{}]\n{}", "a".repeat(500_000), "b\n".repeat(200_000)));
    assert!(error().contains(".git/1: its keys add up"));
    home.write("repo/.git/1", (0..5000).map(|n| format!("[include]path=n{n}\n")).collect::<String>());
    assert!(error().contains("more than 4096 config files"));
    home.write("repo/.git/1", format!("[alias]\na = \"!{}\"", "a/b;".repeat(100_001)));
    assert!(error().contains("more than 100000 paths"));
}

#[test]
fn a_fifo_a_device_or_a_cycle_ends_nothing() {
    let home = Home::new();
    home.write("repo/.git/config", "[include]\npath = fifo\npath = /dev/zero\npath = config\n[a]\nb = c\n");
    for name in ["fifo", "commondir", "index", "modules"] {
        nix::unistd::mkfifo(&home.at("repo/.git").join(name), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
    assert_eq!(home.controls("repo").unwrap().entries.len(), 4);
    let index = Index::read(&Repository::at(&home.at("repo")).unwrap()).unwrap();
    assert!(!index.tracks_at_or_below(&home.at("repo")));
}
