//! A home, a workspace and a directory outside both, owned by one user on one kind of host.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, lchown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use nix::unistd::geteuid;
use serde_json::Value;
use tempfile::TempDir;

use super::{Host, Launch, Ran, cannot_run};

/// Belongs to nobody, so no other process counts against its limits.
pub const UNPRIVILEGED_ID: u32 = 54_321;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum User {
    Root,
    Unprivileged,
}

pub struct Scene {
    pub host: Host,
    pub user: User,
    pub root: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// Granted to no run.
    pub outside: PathBuf,
    _directory: TempDir,
}

/// With and without namespaces, as an unprivileged user.
pub fn on_both_hosts(test: impl Fn(&Scene)) {
    [Host::NATIVE, Host::DOCKER]
        .into_iter()
        .filter_map(|host| Scene::on(host, User::Unprivileged))
        .for_each(|scene| test(&scene));
}

/// The same, and as root too.
pub fn on_every_scene(test: impl Fn(&Scene)) {
    on_both_hosts(&test);
    [Host::NATIVE, Host::DOCKER]
        .into_iter()
        .filter_map(|host| Scene::on(host, User::Root))
        .for_each(|scene| test(&scene));
}

/// Every scene, and one where a change to a guarded file can only be named.
pub fn guarded_and_not(test: impl Fn(&Scene)) {
    on_every_scene(&test);
    unguarded(test);
}

pub fn unguarded(test: impl Fn(&Scene)) {
    if let Some(scene) = Scene::on(Host::UNGUARDED, User::Unprivileged) {
        test(&scene);
    }
}

/// With namespaces, as an unprivileged user and as root.
pub fn with_namespaces(test: impl Fn(&Scene)) {
    on_host(Host::NATIVE, test);
}

/// Without namespaces, as an unprivileged user and as root.
pub fn without_namespaces(test: impl Fn(&Scene)) {
    on_host(Host::DOCKER, test);
}

fn on_host(host: Host, test: impl Fn(&Scene)) {
    for user in [User::Unprivileged, User::Root] {
        if let Some(scene) = Scene::on(host, user) {
            test(&scene);
        }
    }
}

/// What runs have left in the workspace's `/tmp` lies outside the scene.
impl Drop for Scene {
    fn drop(&mut self) {
        if self.home.join(".local/state/palisade/workspaces").exists() {
            let _ = self.palisade(["clean", "--all"]).command.current_dir("/").output();
        }
    }
}

impl Scene {
    /// For a test that does not depend on the host or the user.
    pub fn new() -> Self {
        Self::build(Host::NATIVE, if geteuid().is_root() { User::Root } else { User::Unprivileged })
    }

    /// `None` if this machine cannot play the part.
    pub fn on(host: Host, user: User) -> Option<Self> {
        if user == User::Root && !geteuid().is_root() {
            cannot_run("its part as root needs root");
            return None;
        }
        let scene = Self::build(host, user);
        if host.has_namespaces() && scene.program(["unshare", "-Urpfm", "--mount-proc", "true"]).run().code != 0 {
            cannot_run("this machine has no user namespaces");
            return None;
        }
        if !host.guards_writable_trees() {
            // Otherwise a run with a secret file to lose is refused.
            scene.write(scene.defaults(), "sandbox.mode = 'best-effort'\n");
        }
        eprintln!("--- {host:?} as {user:?}");
        Some(scene)
    }

    fn build(host: Host, user: User) -> Self {
        let directory = tempfile::Builder::new()
            .prefix("scene-")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir_in("/tmp")
            .unwrap();
        let root = directory.path().canonicalize().unwrap();
        let [home, workspace, outside] = ["home", "project", "outside"].map(|name| root.join(name));
        let scene = Self { host, user, root, home, workspace, outside, _directory: directory };
        [&scene.home, &scene.workspace, &scene.outside].into_iter().for_each(|path| scene.directory(path));
        scene
    }

    fn switches_to(&self) -> Option<u32> {
        (self.user == User::Unprivileged && geteuid().is_root()).then_some(UNPRIVILEGED_ID)
    }

    /// Hands a file to the scene's user.
    pub fn own(&self, path: &Path) {
        lchown(path, self.switches_to(), self.switches_to()).unwrap();
    }

    /// Creates it, and those above it.
    pub fn directory(&self, path: &Path) {
        if !path.exists() {
            self.directory(path.parent().unwrap());
            fs::create_dir(path).unwrap();
            self.own(path);
        }
    }

    /// A relative path starts at the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        self.directory(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        self.own(&path);
        path
    }

    /// An executable file. Another process writes it: a fork of this one could be holding it open for writing.
    pub fn script(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.workspace.join(path);
        self.directory(path.parent().unwrap());
        self.program(["sh", "-c", r#"cat > "$0" && chmod +x "$0""#, path.to_str().unwrap()])
            .input(content)
            .run()
            .passed();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.workspace.join(&path))
            .unwrap_or_else(|cause| panic!("{}: {cause}", path.as_ref().display()))
    }

    /// A path at which the scene's user can reach one of this machine's files or trees.
    pub fn reachable(&self, path: &Path) -> PathBuf {
        if self.switches_to().is_none() || path.ancestors().all(|above| above.metadata().unwrap().mode() & 0o001 != 0) {
            return path.to_owned();
        }
        // A test may launch from several threads, and none must see half a copy.
        static COPYING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _alone = COPYING.lock();
        let copy = self.root.join("tools").join(path.file_name().unwrap());
        if !copy.exists() {
            fs::create_dir_all(self.root.join("tools")).unwrap();
            let copies = |flags| Command::new("cp").arg(flags).arg(path).arg(&copy).output().unwrap().status.success();
            assert!(copies("-alT") || copies("-aT"));
        }
        copy
    }

    pub fn binary(&self) -> PathBuf {
        self.reachable(&super::binary::path())
    }

    /// Any program, unconfined, in the workspace: the control for a denial.
    pub fn program(&self, argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Launch<'_> {
        let mut argv = argv.into_iter();
        let mut command = Command::new(argv.next().unwrap());
        command.args(argv).current_dir(&self.workspace).env_clear();
        command.env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
        if let Some(id) = self.switches_to() {
            command.uid(id).gid(id);
        }
        Launch::new(self, command)
    }

    pub fn palisade(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Launch<'_> {
        self.program([self.binary()]).args(arguments)
    }

    /// Runs `palisade WORDS`, quoted as in a shell.
    pub fn typed(&self, words: &str) -> Ran {
        self.palisade(shlex::split(words).unwrap()).run()
    }

    /// `palisade run OPTIONS -- sh -c SCRIPT`
    pub fn shell(&self, options: &[&str], script: &str) -> Launch<'_> {
        self.palisade(["run"]).args(options).args(["--", "sh", "-c", script])
    }

    /// `palisade run OPTIONS -- python3 -c CODE`
    pub fn python(&self, options: &[&str], code: &str) -> Launch<'_> {
        self.palisade(["run"]).args(options).args(["--", super::PYTHON, "-c", code])
    }

    /// A shell script that must pass, unconfined.
    #[track_caller]
    pub fn set_up(&self, script: &str) -> Ran {
        self.program(["sh", "-ec", script]).run().passed()
    }

    /// Makes the workspace a repository with everything in it committed.
    pub fn commit_all(&self) {
        self.write(
            self.home.join(".gitconfig"),
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n",
        );
        self.set_up("git init -q && git add -A && git commit -q --allow-empty -m test");
    }

    pub fn defaults(&self) -> PathBuf {
        self.home.join(".config/palisade/config.toml")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.home.join(".local/state/palisade/audit.jsonl")
    }

    pub fn audit_records(&self) -> Vec<Value> {
        fs::read_to_string(self.audit_log())
            .unwrap_or_default()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The phases of the latest run.
    pub fn phases(&self) -> Vec<String> {
        let records = self.audit_records();
        let latest = records.iter().filter(|record| record["runId"] == records[records.len() - 1]["runId"]);
        latest.map(|record| record["phase"].as_str().unwrap().to_owned()).collect()
    }
}
