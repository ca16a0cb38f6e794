//! One program to start in a scene, and what came of it.

use std::{
    ffi::OsStr,
    io::Write,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use super::Scene;

/// Turns a hang into a failure.
const LONGEST_RUN: Duration = Duration::from_secs(240);

pub struct Launch<'a> {
    scene: &'a Scene,
    pub command: Command,
    input: Option<Vec<u8>>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(scene: &'a Scene, mut command: Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { scene, command, input: None }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with(|command| command.args(arguments))
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env(name, value))
    }

    pub fn cwd(self, directory: impl AsRef<Path>) -> Self {
        let directory = self.scene.workspace.join(directory);
        self.with(|command| command.current_dir(directory))
    }

    pub fn input(self, bytes: impl AsRef<[u8]>) -> Self {
        Self { input: Some(bytes.as_ref().to_owned()), ..self }.with(|command| command.stdin(Stdio::piped()))
    }

    pub fn spawn(mut self) -> Child {
        let mut child = self.scene.host.spawn(&mut self.command, &self.scene.root);
        if let Some(bytes) = self.input {
            let mut stdin = child.stdin.take().unwrap();
            std::thread::spawn(move || stdin.write_all(&bytes));
        }
        child
    }

    pub fn run(self) -> Ran {
        Ran::of(self.spawn())
    }
}

#[derive(Debug)]
pub struct Ran {
    /// 128 plus the number, for a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub bytes: Vec<u8>,
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let (pid, (done, finished)) = (Pid::from_raw(child.id() as i32), mpsc::channel());
        std::thread::spawn(move || done.send(child.wait_with_output().unwrap()));
        let output =
            finished.recv_timeout(LONGEST_RUN).unwrap_or_else(|_| panic!("it hung: {:?}", kill(pid, Signal::SIGKILL)));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let code = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
        Self { code, stdout: text(&output.stdout), stderr: text(&output.stderr), bytes: output.stdout }
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn passed(self) -> Self {
        self.exited(0)
    }

    /// The command itself failed; Palisade did not.
    #[track_caller]
    pub fn failed(self) -> Self {
        assert!((1..124).contains(&self.code), "exit {}\nstdout: {}\nstderr: {}", self.code, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn printed(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn never_showed(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} shows\nstdout: {}\nstderr: {}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|cause| panic!("{cause}\nstdout: {}\nstderr: {}", self.stdout, self.stderr))
    }
}
