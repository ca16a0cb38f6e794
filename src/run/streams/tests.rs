//! Real sandboxes, under an allocator that kills the monitor and the launcher if they use it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    base::lookup::Kind,
    policy::{names::Protection, syntax},
    sandbox::{
        Access, Boundary, Command, End, Files, Grant, Hidden, Origin, Sandbox, Secrecy, Tier, process::capture,
        temp_path,
    },
};

fn boundary(root: &Path, access: Access) -> Boundary {
    let grant = |path: &Path, access| Grant {
        path: path.into(),
        access,
        kind: Kind::of(path.metadata().unwrap().file_type()),
        origin: Origin::Toolchain,
        why: String::new(),
    };
    let files = Files {
        temp: temp_path(Some(root)).unwrap(),
        grants: [
            grant(Path::new("/usr"), Access::Read),
            grant(Path::new("/dev/null"), Access::Write),
            grant(root, access),
        ]
        .into_iter()
        .collect(),
        links: ["/bin", "/lib", "/lib64"]
            .iter()
            .filter_map(|link| Some((link.into(), fs::read_link(link).ok()?)))
            .collect(),
        cwd: root.into(),
        workspace: Some(root.into()),
        ..Files::default()
    };
    Boundary { files, ..Boundary::default() }
}

async fn output_of(sandbox: &Sandbox, cwd: &Path, line: &str) -> String {
    let script = syntax::parse(line).unwrap();
    let admit = |_: &_, argv: &[OsString]| Ok(PathBuf::from("/usr/bin").join(&argv[0]));
    let command = Command { script: &script, cwd, environment: &BTreeMap::new(), admit: &admit };
    let (end, stdout, stderr) = capture(sandbox, &command, b"").await.unwrap();
    assert!(matches!(end, End::Exited(0)), "{end:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn has_namespaces() -> bool {
    let unshare = std::process::Command::new("unshare").args(["-Urpfmn", "--mount-proc", "true"]).output();
    unshare.unwrap().status.success()
}

#[tokio::test]
async fn nothing_allocates_between_fork_and_exec() {
    let workspace = tempfile::tempdir().unwrap();
    let root = workspace.path().canonicalize().unwrap();
    let mut boundary = boundary(&root, Access::Write);
    (boundary.limits.max_procs, boundary.network.proxy) = (Some(1000), true);
    let boundary = Arc::new(boundary);
    let line = format!(
        "mkdir -p d {}/a/b/c && cd d && echo one > f && cat * 2>&1 | tr a-z A-Z; missing; setsid -f sleep 300",
        boundary.files.temp.display()
    );
    let sandbox = Sandbox::start(&boundary, None).await.unwrap();
    assert!(sandbox.tier() == Tier::Namespaces || !has_namespaces(), "{:?}", sandbox.host());
    assert_eq!(output_of(&sandbox, &root, &line).await, "ONE\n");
    // The monitor has removed it: the sandbox, which would too, is still here.
    assert!(!boundary.files.temp.exists());
}

#[tokio::test]
async fn a_sandbox_that_nests_keeps_its_mounts_and_reports_what_it_gives_up() {
    use Protection::{HiddenFiles, HostSockets, Privileges, ProtectedFiles, Syscalls};
    // In an inner user namespace, tries to take the mask off `.env` and to make `.git` writable.
    const UNDO: &str = "umount .env; umount -l .env; mount -o remount,bind,rw .git; mount -o remount,bind,rw .; \
                        cat .env; touch .git/new && echo written; echo ended";
    for (access, gaps) in [
        (Access::Read, &[HostSockets, Syscalls, Privileges][..]),
        (Access::Write, &[HiddenFiles, ProtectedFiles, Syscalls, Privileges]),
    ] {
        let workspace = tempfile::tempdir().unwrap();
        let root = workspace.path().canonicalize().unwrap();
        fs::write(root.join(".env"), "canary\n").unwrap();
        fs::create_dir(root.join(".git")).unwrap();
        let mut boundary = boundary(&root, access);
        boundary.options.nests = true;
        let hidden = Hidden { copy: None, path: root.join(".env"), is_dir: false, secrecy: Secrecy::Credential };
        boundary.files.hidden.insert(root.join(".env"), hidden);
        boundary.files.protected.insert(root.join(".git"));
        let sandbox = Sandbox::start(&Arc::new(boundary), None).await.unwrap();
        let reported: Vec<_> = sandbox.report().gaps().map(|(protection, _)| protection).collect();
        if !has_namespaces() {
            // Then nothing may nest, and the filter is whole.
            assert!(!reported.contains(&Syscalls), "{reported:?}");
            continue;
        }
        assert_eq!(reported, gaps);
        assert_eq!(output_of(&sandbox, &root, &format!("unshare -Urm /bin/sh -c '{UNDO}'")).await, "ended\n");
        let control =
            std::process::Command::new("unshare").args(["-Urm", "sh", "-c", UNDO]).current_dir(&root).output();
        assert_eq!(control.unwrap().stdout, b"canary\nwritten\nended\n");
    }
}
