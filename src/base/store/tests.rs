//! The store against conflicts, races and planted files.

use std::{
    fs::{self, Permissions},
    io::Read,
    os::{
        fd::AsRawFd,
        unix::fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use nix::{sys::stat::Mode, unistd::mkfifo};
use serde::{Deserialize, Serialize};

use super::*;

/// A workspace, and beside it a directory that holds a canary.
fn layout() -> (tempfile::TempDir, PathBuf, PathBuf) {
    let temp = tempfile::tempdir().unwrap();
    let root = temp.path().canonicalize().unwrap();
    let (workspace, outside) = (root.join("ws"), root.join("outside"));
    fs::create_dir_all(workspace.join(".git")).unwrap();
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("canary"), "alive").unwrap();
    (temp, workspace, outside)
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[derive(Default, Serialize, Deserialize)]
struct Counter {
    count: u32,
}

impl Versioned for Counter {
    const VERSION: u64 = 1;
}

fn increment(dir: &Dir) -> crate::base::error::Result<()> {
    update_json(dir, "n.json", |state: &mut Counter| {
        state.count += 1;
        Ok(())
    })
}

#[test]
fn the_state_directory_is_private_and_falls_back_with_a_notice() {
    let (_temp, home, temp) = layout();
    let usual = state::choose(Some(home.join("state")), &temp).unwrap();
    assert_eq!((mode(&usual.path), usual.fallback_notice), (0o700, None));

    let fallback = state::choose(Some(temp.join("canary")), &temp).unwrap();
    assert!(fallback.fallback_notice.unwrap().contains("XDG_STATE_HOME"));
    assert_eq!(mode(&fallback.path), 0o700);

    fs::set_permissions(&fallback.path, Permissions::from_mode(0o777)).unwrap();
    assert!(state::choose(None, &temp).is_err());
    fs::remove_dir(&fallback.path).unwrap();
    symlink(&usual.path, &fallback.path).unwrap();
    assert!(state::choose(None, &temp).is_err());
}

#[test]
fn workspace_keys_are_plain_and_distinct() {
    let key = |path| workspace_key(Path::new(path));
    assert!(key("/a/my app").starts_with("myapp-"));
    assert!(key("/").starts_with("workspace-"));
    assert_ne!(key("/a/app"), key("/b/app"));
}

#[test]
fn links_may_not_lead_out_of_the_workspace_or_to_protected_files() {
    let (_temp, workspace, outside) = layout();
    let dir = Dir::open(&workspace, Some(&workspace), false).unwrap();
    for (name, target) in [
        ("out", outside.clone()),
        ("file", outside.join("canary")),
        ("dangling", outside.join("new")),
        ("git", ".git/config".into()),
        ("env", ".env".into()),
        ("config", "palisade.toml".into()),
    ] {
        symlink(target, workspace.join(name)).unwrap();
        assert!(Dir::open(&workspace.join(name), Some(&workspace), true).is_err(), "{name}");
        assert!(dir.read(name, 99).is_err(), "{name}");
        assert!(dir.replace(name, None, b"x").is_err() && dir.create(name, b"x").is_err());
        assert!(OutputFile::open(&workspace.join(name), &workspace).is_err(), "{name}");
    }
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert!(Dir::open(&workspace.join("out"), None, false).is_ok());
}

#[test]
fn reads_are_bounded_and_never_wait_on_a_fifo() {
    let (_temp, workspace, _) = layout();
    let dir = Dir::open(&workspace.join("a/b"), Some(&workspace), true).unwrap();
    dir.create("log", b"1234").unwrap();
    assert_eq!(dir.read("log", 4).unwrap().unwrap(), b"1234");
    assert!(dir.read("log", 3).is_err());
    assert_eq!(dir.read("absent", 3), Ok(None));
    mkfifo(&dir.path().join("x.flock"), Mode::S_IRWXU).unwrap();
    assert!(dir.read("x.flock", 3).is_err());
    assert!(dir.lock("x").is_err());
}

#[test]
fn a_replacement_keeps_mode_and_link_and_yields_to_a_conflict() {
    let (_temp, workspace, _) = layout();
    let dir = Dir::open(&workspace.join("d"), Some(&workspace), true).unwrap();
    let real = dir.path().join("real");
    dir.replace("real", None, b"one").unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink("real", dir.path().join("link")).unwrap();
    dir.replace("link", Some(b"one"), b"two").unwrap();
    for stale in [None, Some(&b"one"[..]), Some(b"t")] {
        let conflict = dir.replace("link", stale, b"three").unwrap_err();
        assert!(conflict.to_string().contains("changed since"), "{conflict}");
    }
    assert_eq!((text(&real), mode(&real)), ("two".into(), 0o640));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
}

#[test]
fn racing_updates_lose_nothing() {
    let (_temp, workspace, _) = layout();
    let dir = Dir::open(&workspace, None, false).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..32 {
            scope.spawn(|| increment(&dir).unwrap());
        }
    });
    assert_eq!(read_json::<Counter>(&dir, "n.json").unwrap().count, 32);
}

#[test]
fn newer_or_damaged_state_is_kept() {
    let (_temp, workspace, _) = layout();
    let dir = Dir::open(&workspace, None, false).unwrap();
    for (content, advice) in [(r#"{"version":2,"count":"x"}"#, "upgrade"), ("{", "damaged")] {
        fs::write(workspace.join("n.json"), content).unwrap();
        assert!(increment(&dir).unwrap_err().to_string().contains(advice));
        assert_eq!(text(workspace.join("n.json")), content);
    }
}

#[test]
fn an_output_file_survives_whatever_was_planted() {
    let plants: [fn(&Path, &Path); 5] = [
        |path, canary| symlink(canary, path).unwrap(),
        |path, canary| fs::hard_link(canary, path).unwrap(),
        |path, _| mkfifo(path, Mode::S_IRWXU).unwrap(),
        |path, _| fs::create_dir_all(path.join("full")).unwrap(),
        |path, _| fs::remove_dir(path.parent().unwrap()).unwrap(),
    ];
    for plant in plants {
        let (_temp, workspace, outside) = layout();
        let path = workspace.join("out/result.json");
        let output = OutputFile::open(&path, &workspace).unwrap();
        plant(&path, &outside.join("canary"));
        output.write(b"ours").unwrap();
        assert_eq!((text(&path), text(outside.join("canary"))), ("ours".into(), "alive".into()));
    }
}

#[test]
fn an_output_file_stays_in_its_directory_when_a_link_takes_that_place() {
    let (_temp, workspace, outside) = layout();
    let output = OutputFile::open(&workspace.join("out/canary"), &workspace).unwrap();
    fs::rename(workspace.join("out"), workspace.join("moved")).unwrap();
    symlink(&outside, workspace.join("out")).unwrap();
    assert!(output.write(b"ours").is_err());
    assert_eq!(text(outside.join("canary")), "alive");
    assert_eq!(text(workspace.join("moved/canary")), "ours");
}

#[test]
fn an_output_file_can_be_a_descriptor_or_a_fifo() {
    let (_temp, workspace, outside) = layout();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let by_number = PathBuf::from(format!("/dev/fd/{}", writer.as_raw_fd()));
    OutputFile::open(&by_number, &workspace).unwrap().write(b"pipe").unwrap();
    let mut received = [0; 4];
    reader.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"pipe");

    let fifo = outside.join("fifo");
    mkfifo(&fifo, Mode::S_IRWXU).unwrap();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| text(&fifo));
        OutputFile::open(&fifo, &workspace).unwrap().write(b"fifo").unwrap();
        assert_eq!(reader.join().unwrap(), "fifo");
    });
    assert!(OutputFile::open(&outside, &workspace).is_err());
}

#[test]
fn a_save_between_the_comparison_and_the_rename_is_kept() {
    let root = tempfile::tempdir().unwrap();
    let (directory, file) = (Dir::open(root.path(), None, false).unwrap(), root.path().join("notes"));
    for (found, attempt, left) in [("saved", Attempt::Changed, "saved"), ("as read", Attempt::Written, "new")] {
        fs::write(&file, found).unwrap();
        let draft = Draft::filled(&directory, None, b"new").unwrap();
        assert_eq!(
            conditional::take_place(&directory, &draft, "notes".as_ref(), &digest(b"as read")).unwrap(),
            attempt
        );
        drop(draft);
        assert_eq!((fs::read_to_string(&file).unwrap(), trees::entries(root.path()).len()), (left.into(), 1));
    }
}
