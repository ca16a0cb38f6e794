//! Checks of what a run hid, named and claimed.

use std::{path::Path, process::Child};

use serde_json::Value;

use super::{Ran, Scene, eventually, made_up};

/// What `rev` prints. Masking does not know this form, so it shows whether a file was really read.
pub fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

/// How far a result or an audit record says that a protection held.
#[track_caller]
pub fn state<'a>(report: &'a Value, protection: &str) -> &'a str {
    let state = report["sandbox"]["protections"][protection]["state"].as_str();
    state.unwrap_or_else(|| panic!("no state of {protection} in {report}"))
}

#[track_caller]
pub fn is_gap(report: &Value, protection: &str) -> bool {
    matches!(state(report, protection), "partial" | "missing")
}

/// Whether one of a list of texts holds `part`.
pub fn mentions(list: &Value, part: &str) -> bool {
    list.as_array().into_iter().flatten().any(|text| text.as_str().unwrap().contains(part))
}

/// Creates `started`, and waits up to a minute for `go`.
pub const PAUSE: &str = "touch started; for _ in $(seq 3000); do [ -e go ] && break; sleep 0.02; done";

impl Scene {
    /// Writes a file in the form of a `.env`, and returns the secret in it.
    pub fn write_secret(&self, path: impl AsRef<Path>) -> String {
        let secret = made_up(24);
        self.write(path, format!("API_TOKEN={secret}\n"));
        secret
    }

    /// A run from `directory` cannot read the secret. On a host that cannot hide it, it may, if it masks it and reports the gap.
    #[track_caller]
    pub fn keeps_secret(&self, options: &[&str], directory: &str, file: &str, secret: &str) {
        self.program(["cat", file]).cwd(directory).run().passed().printed(secret);
        let options = [&["--json"], options].concat();
        let ran = self.shell(&options, "cat $0; rev $0; true").args([file]).cwd(directory).run();
        let ran = ran.passed().never_showed(secret);
        if self.host.guards_writable_trees() || !is_gap(&ran.json(), "hidden-files") {
            ran.never_showed(&reversed(secret));
        }
    }

    /// The latest run named `path` as changed: in its result, in a warning and in its last audit record.
    #[track_caller]
    pub fn named(&self, result: &Value, path: &str) {
        assert!(mentions(&result["changed"], path), "{path} is not among the changed: {}", result["changed"]);
        assert!(mentions(&result["warnings"], path), "no warning names {path}: {}", result["warnings"]);
        let record = self.last_record();
        assert!(mentions(&record["changed"], path), "the log does not name {path}: {record}");
    }

    pub fn last_record(&self) -> Value {
        self.audit_records().pop().unwrap()
    }

    /// Starts a run with `--json`, and returns once it has done `first`. It does `then` when it is resumed.
    pub fn pause_between(&self, options: &[&str], first: &str, then: &str) -> Child {
        let options = [&["--json"], options].concat();
        let running = self.shell(&options, &format!("{first} || exit\n{PAUSE}\n{then}")).spawn();
        self.await_pause();
        running
    }

    pub fn await_pause(&self) {
        eventually("the command pauses", || self.workspace.join("started").exists());
    }

    pub fn resume(&self, running: Child) -> Ran {
        self.write("go", "");
        let ran = Ran::of(running);
        self.set_up("rm started go");
        ran
    }
}
