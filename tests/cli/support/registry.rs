//! `tests/fixtures/mock_registry.py`, in a network of the test's own.

use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Launch, PYTHON, Ran, Scene,
    network::{REMOTE, in_own_network},
};

const RAW_REQUESTS: &str = include_str!("../../fixtures/raw_requests.py");

pub struct Registry {
    server: Child,
    pub directory: TempDir,
}

/// A host and port, the name for TLS if there is to be any, and the bytes to send.
pub type Raw<'a> = (&'a str, Option<&'a str>, String);

/// `misnamed.test` has another name's certificate, and `stranger.test` one from an unknown authority.
pub fn with_registry(test: impl FnOnce(&Registry) + Send) {
    let hosts = format!("{REMOTE} registry.test api.test other.test misnamed.test stranger.test\n127.0.0.9 inner.test");
    in_own_network(&hosts, || {
        let directory = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/tmp").unwrap();
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/mock_registry.py");
        let mut command = Command::new(PYTHON);
        command.arg(script).arg(directory.path()).arg(REMOTE).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut registry = Registry { server: command.spawn().unwrap(), directory };
        let first_line = BufReader::new(registry.server.stdout.take().unwrap()).lines().next();
        assert_eq!(first_line.unwrap().unwrap(), "ready");
        test(&registry);
    });
}

impl Registry {
    pub fn authority(&self) -> PathBuf {
        self.directory.path().join("ca.pem")
    }

    /// `palisade run OPTIONS -- sh -ec SCRIPT`, for an operator who trusts the registry's authority.
    pub fn shell<'a>(&self, scene: &'a Scene, options: &str, script: &str) -> Launch<'a> {
        let options: Vec<_> = options.split_whitespace().collect();
        scene.shell(&options, &format!("set -e; {script}")).env("SSL_CERT_FILE", self.authority())
    }

    /// Prints one line for each request.
    pub fn raw<'a>(&self, scene: &'a Scene, options: &str, requests: &[Raw<'_>]) -> Launch<'a> {
        let options: Vec<_> = options.split_whitespace().collect();
        scene.python(&options, RAW_REQUESTS).env("SSL_CERT_FILE", self.authority()).input(json!(requests).to_string())
    }

    /// The requests that have arrived since the last call.
    pub fn arrived(&self) -> Vec<Value> {
        let log = self.directory.path().join("requests");
        let text = fs::read_to_string(&log).unwrap_or_default();
        fs::write(log, "").unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The same, each as `METHOD PATH`.
    pub fn arrived_lines(&self) -> Vec<String> {
        let line = |it: &Value| format!("{} {}", it["method"].as_str().unwrap(), it["path"].as_str().unwrap());
        self.arrived().iter().map(line).collect()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // This closes its standard input.
        self.server.wait().unwrap();
    }
}

/// Each line that [`Registry::raw`] printed holds the text that is expected of it.
#[track_caller]
pub fn expect_lines<'a>(ran: &Ran, expected: impl ExactSizeIterator<Item = &'a str>) {
    assert_eq!(ran.stdout.lines().count(), expected.len(), "{ran:?}");
    for (index, (line, expected)) in ran.stdout.lines().zip(expected).enumerate() {
        assert!(line.contains(expected), "request {index} got {line:?}, not {expected:?}\n{}", ran.stderr);
    }
}
