//! What needs a machine to itself. `make test-kernels` runs it in each guest.

use std::{fs, path::Path};

use crate::support::{PYTHON, Scene, on_both_hosts};

const CGROUPS: &str = "/sys/fs/cgroup";

#[test]
#[ignore = "`make test-kernels` runs it"]
fn doctor_reports_the_gaps_that_the_manual_lists() {
    on_both_hosts(|scene| {
        println!("{}", scene.palisade(["doctor"]).run().passed().stdout);
        let report = scene.palisade(["doctor", "--json"]).run().passed().json();
        // Limits depend on the cgroup, not on the kernel, and have the next test.
        let protections = report["protections"].as_object().unwrap().iter().filter(|(name, _)| *name != "limits");
        let gaps = protections.filter(|(_, it)| it["state"] == "partial" || it["state"] == "missing");
        let gaps: Vec<_> = gaps.map(|(name, it)| format!("{name} {}", it["state"].as_str().unwrap())).collect();
        if scene.host.has_namespaces() || report["host"]["landlockAbi"].as_u64().unwrap() >= 6 {
            assert_eq!(gaps, [""; 0]);
        } else {
            assert_eq!(gaps, ["signals partial", "process-tree partial"]);
        }
        let server = "import socket; server = socket.create_server(('127.0.0.1', 0)); socket.create_connection(server.getsockname())";
        scene.python(&["--sandbox", "required"], server).run().passed();
    });
}

/// Makes a subtree as systemd's user manager would, and returns the file that joins it.
fn delegate(scene: &Scene) -> String {
    let subtree = Path::new(CGROUPS).join(scene.root.file_name().unwrap());
    fs::write(Path::new(CGROUPS).join("cgroup.subtree_control"), "+memory +pids").unwrap();
    fs::create_dir_all(subtree.join("shell")).unwrap();
    fs::write(subtree.join("cgroup.subtree_control"), "+memory +pids").unwrap();
    ["", "cgroup.procs", "shell", "shell/cgroup.procs"].iter().for_each(|part| scene.own(&subtree.join(part)));
    subtree.join("shell/cgroup.procs").display().to_string()
}

#[test]
#[ignore = "`make test-kernels` runs it"]
fn a_delegated_cgroup_limits_the_whole_tree() {
    if std::env::var_os("DISPOSABLE_MACHINE").is_none() {
        return eprintln!("skipped: it rearranges the machine's cgroups");
    }
    // Shared memory escapes an rlimit, so only a cgroup stops this.
    let hog = "import mmap; memory = mmap.mmap(-1, 64 << 20); memory[::4096] = bytes(16 << 10)";
    let forks = "import os, time; [os.fork() or time.sleep(60) or os._exit(0) for _ in range(12)]";
    on_both_hosts(|scene| {
        let members = delegate(scene);
        for (flag, tight, roomy, code) in [("--max-memory", "32M", "256M", hog), ("--max-procs", "6", "30", forks)] {
            for (limit, status) in [(tight, "failed"), (roomy, "passed")] {
                let mut waiting = scene
                    .program(["sh", "-c", "read -r _; exec \"$@\"", "sh"])
                    .args([scene.binary()])
                    .args(["run", "--json", flag, limit, "--", PYTHON, "-Sc", code])
                    .with(|command| command.stdin(std::process::Stdio::piped()))
                    .spawn();
                fs::write(&members, waiting.id().to_string()).unwrap();
                drop(waiting.stdin.take());
                let result = crate::support::Ran::of(waiting).json();
                assert_eq!(result["status"], status, "{result:#}");
                assert_eq!(result["sandbox"]["protections"]["limits"]["state"], "enforced", "{result:#}");
            }
        }
        let groups = fs::read_dir(Path::new(&members).ancestors().nth(2).unwrap()).unwrap();
        assert_eq!(groups.flatten().filter(|entry| entry.path().is_dir()).count(), 1, "a cgroup was left behind");
    });
}
