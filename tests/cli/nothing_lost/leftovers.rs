//! The processes that a command leaves behind get time to finish.

use serde_json::json;

use crate::support::{made_up, on_both_hosts, processes_with};

#[test]
fn a_log_and_an_archive_that_are_written_behind_the_command_are_whole() {
    on_both_hosts(|scene| {
        for _ in 0..10 {
            let script = "exec > >(tee log); seq 100000 | tee >(gzip -9 > numbers.gz)";
            let ran = scene.palisade(["run", "--", "bash", "-c", script]).run().passed();
            assert!(ran.stdout.ends_with("\n100000\n") && scene.read("log") == ran.stdout);
            assert_eq!(scene.set_up("zcat numbers.gz | tail -1").stdout, "100000\n");
        }
    });
}

#[test]
fn a_process_that_works_on_may_finish_even_past_the_timeout() {
    on_both_hosts(|scene| {
        let script = "(for n in $(seq 50); do sleep 0.02; done; echo done > result) &";
        scene.shell(&["--timeout", "900ms"], script).run().passed();
        assert_eq!(scene.read("result"), "done\n");
    });
}

#[test]
fn an_idle_daemon_gets_sigterm_and_is_no_difference() {
    on_both_hosts(|scene| {
        let marker = made_up(12);
        let daemon = "import os, signal, sys, time
def leave(*_): open('farewell', 'w').write('bye'); sys.exit()
signal.signal(signal.SIGTERM, leave if sys.argv[1] == 'polite' else signal.SIG_IGN)
if os.fork() == 0: os.setsid(); time.sleep(60)";
        for manner in ["polite", "deaf"] {
            let ran = scene.python(&["--json"], daemon).args([manner, &marker]).run().passed();
            assert_eq!((ran.json()["differences"].clone(), processes_with(&marker)), (json!([]), Vec::new()));
        }
        assert_eq!(scene.read("farewell"), "bye");
    });
}

#[test]
fn a_process_that_is_killed_at_work_is_a_difference() {
    on_both_hosts(|scene| {
        let ran = scene.shell(&["--json"], "timeout 60 md5sum /dev/zero &").run().exited(126).said("killed: `md5sum`");
        assert_eq!(ran.json()["differences"], json!([{ "kind": "killed", "target": "md5sum", "suggestion": null }]));
    });
}
