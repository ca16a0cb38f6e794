//! Real toolchains, installed into a scene's home as a developer would have them.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use nix::sched::{CloneFlags, unshare};

use super::{Host, PYTHON, Scene, cannot_run, tool};

/// Runs `work`, and all that it starts, in a network that has only loopback.
pub fn offline<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    // A namespace belongs to a thread and its children, so a throwaway thread takes it.
    let in_own_network = || {
        if unshare(CloneFlags::CLONE_NEWNET).is_err() {
            cannot_run("other people's tests get a network namespace, and making one needs root");
            return None;
        }
        assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
        Some(work())
    };
    super::on_own_thread(in_own_network)
}

/// The path that one of this machine's programs prints.
pub fn path_from(program: impl AsRef<Path>, arguments: &[&str]) -> PathBuf {
    let output = Command::new(program.as_ref()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    str::from_utf8(&output.stdout).unwrap().trim_end().into()
}

impl Scene {
    /// Copies a tree for the scene's user to own.
    pub fn copy(&self, from: &Path, to: impl AsRef<Path>) {
        let to = self.workspace.join(to);
        self.directory(&to);
        self.program(["cp", "-rT"]).args([self.reachable(from), to]).run().passed();
    }

    /// Puts a file or a tree into the home directory, as hard links where it can. Nothing may write to it.
    pub fn install(&self, from: &Path, below_home: &str) -> PathBuf {
        let to = self.home.join(below_home);
        self.directory(to.parent().unwrap());
        let from = from.canonicalize().unwrap();
        let copies = |flags| Command::new("cp").arg(flags).args([&from, &to]).output().unwrap().status.success();
        assert!(copies("-alT") || copies("-aT"));
        to
    }

    /// A `PATH` that starts with a directory of the home.
    pub fn path_with(&self, below_home: &str) -> String {
        format!("{}:/usr/local/bin:/usr/bin:/bin", self.home.join(below_home).display())
    }

    /// This machine's Rust behind rustup's proxies, with a warm registry. Returns the `PATH`.
    pub fn install_rust(&self) -> Option<String> {
        let rustup = path_from("sh", &["-c", "command -v rustup || true"]);
        if !rustup.exists() {
            cannot_run("rustup is not installed");
            return None;
        }
        self.copy(&tool("rust/home")?, self.home.join(".cargo"));
        let sysroot = path_from("rustc", &["--print", "sysroot"]);
        for part in ["bin", "lib"] {
            self.install(&sysroot.join(part), &format!(".rustup/toolchains/local/{part}"));
        }
        self.install(&rustup, ".cargo/bin/rustup");
        self.set_up(
            "cd ~/.cargo/bin; for name in cargo rustc rustdoc; do ln -s rustup $name; done; ./rustup default local",
        );
        Some(self.path_with(".cargo/bin"))
    }

    /// uv in `~/.local/bin`, and a virtual environment with these wheels. Returns the `PATH`.
    pub fn install_python(&self, environment: &str, packages: &str) -> Option<String> {
        self.install(&tool("python/uv")?, ".local/bin/uv");
        self.install(&tool("python/wheels")?, "wheels");
        self.set_up(&format!(
            "~/.local/bin/uv venv -q --python {PYTHON} {environment}
            ~/.local/bin/uv pip install -q --python {environment} --offline --no-index --find-links ~/wheels {packages}"
        ));
        Some(self.path_with(".local/bin"))
    }

    /// Runs `test` with and without namespaces in this one scene, so that a slow build is done once.
    pub fn on_each_host(&mut self, test: impl Fn(&Self)) {
        for host in [Host::DOCKER, Host::NATIVE] {
            eprintln!("--- then {host:?}");
            self.host = host;
            test(self);
        }
    }
}
