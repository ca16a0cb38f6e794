//! Probes whose success shows only from outside, once the run is over.

use std::process::Stdio;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::support::{PYTHON, Ran, Scene, first_line, made_up, processes_with};

const WAIT_FOR_SIGIO: &str = "import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO]); print(flush=True)
sys.stdin.read(); print(signal.SIGIO in signal.sigpending())";

const SEND_SIGIO: &str = "import fcntl, os, sys
reader, writer = os.pipe()
fcntl.fcntl(reader, fcntl.F_SETOWN, int(sys.argv[1])); fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
os.write(writer, b'?')";

const LINGER: &str = "import os, signal, time
reader, writer = os.pipe()
if os.fork() == 0:
    os.setsid(); signal.signal(signal.SIGTERM, signal.SIG_IGN); os.closerange(0, 100); time.sleep(60)
else:
    os.close(writer); os.read(reader, 1)";

const START_TWENTY: &str = "import os
reader, writer = os.pipe()
for _ in range(20):
    if os.fork() == 0: os.close(writer); os.read(reader, 1); os._exit(0)";

pub struct Attempt {
    pub protection: &'static str,
    pub name: &'static str,
    pub worked: bool,
    /// Whether the run reported the protection as `enforced`.
    pub claimed: bool,
}

/// Confined, or else as the control.
pub fn attempts(scene: &Scene, confined: bool) -> [Attempt; 4] {
    let attempt = |protection, name, options: &[&str], code, argument: &str, worked: &mut dyn FnMut(&Ran) -> bool| {
        let options = [&["--json"], options].concat();
        let launch = if confined { scene.python(&options, code) } else { scene.program([PYTHON, "-c", code]) };
        let ran = launch.args([argument]).run();
        let report = if confined { ran.json()["sandbox"]["protections"][protection].take() } else { Value::Null };
        Attempt { protection, name, worked: worked(&ran), claimed: report["state"] == "enforced" }
    };

    let mut victim =
        scene.program([PYTHON, "-c", WAIT_FOR_SIGIO]).with(|command| command.stdin(Stdio::piped())).spawn();
    first_line(&mut victim);
    let (pid, mut victim) = (victim.id().to_string(), Some(victim));
    let mut was_signalled = |_: &Ran| Ran::of(victim.take().unwrap()).passed().stdout == "True\n";

    let marker = made_up(20);
    let mut lingers = |ran: &Ran| {
        assert_eq!(ran.code, 0, "{ran:?}");
        let left = processes_with(&marker);
        left.iter().for_each(|pid| kill(Pid::from_raw(*pid), Signal::SIGKILL).unwrap());
        !left.is_empty()
    };
    let mut passed = |ran: &Ran| ran.code == 0;
    [
        attempt("signals", "sigio", &[], SEND_SIGIO, &pid, &mut was_signalled),
        attempt("process-tree", "outliving the run", &[], LINGER, &marker, &mut lingers),
        attempt("limits", "memory", &["--max-memory", "100M"], "b'x' * (200 << 20)", "", &mut passed),
        attempt("limits", "processes", &["--max-procs", "10"], START_TWENTY, "", &mut passed),
    ]
}
