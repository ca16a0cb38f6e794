//! The audit log under load, crashes and edits, and its two readers.

use std::fs;

use crate::support::{Host, Ran, Scene, User, eventually};

fn run(scene: &Scene, words: &str) -> Ran {
    scene.palisade(words.split(' ')).run()
}

fn statuses(scene: &Scene, filters: &str) -> Vec<String> {
    let runs = run(scene, &format!("audit show --json {filters}")).passed().json();
    let status = |run: &serde_json::Value| run["status"].as_str().unwrap().to_owned();
    runs.as_array().unwrap().iter().map(status).collect()
}

#[test]
fn two_hundred_parallel_runs_leave_one_chain() {
    let scene = Scene::new();
    let start = |_| scene.palisade(["run", "--json", "--", "true"]).spawn();
    let children: Vec<_> = (0..200).map(start).collect();
    let hashes = children
        .into_iter()
        .map(|child| format!("--hash={}", Ran::of(child).passed().json()["auditHash"].as_str().unwrap()));
    scene.palisade(["audit", "verify"]).args(hashes).run().passed().printed("800 records");
    assert_eq!(statuses(&scene, "--all"), ["passed"; 200]);
    run(&scene, "audit show").passed().said("180 earlier runs");
}

#[test]
fn show_lists_and_filters_runs() {
    let scene = Scene::new();
    assert!(statuses(&scene, "--all").is_empty());
    run(&scene, "run -- true").passed();
    run(&scene, "run --source agent -- true").exited(126);
    let failed = scene.shell(&["--json"], "exit 3 # \x1b[2J\n").run().exited(3).json();
    assert_eq!(statuses(&scene, "--since 1h"), ["passed", "blocked", "failed"]);
    assert_eq!(statuses(&scene, "--status failed,passed --last 1"), ["failed"]);
    assert_eq!(statuses(&scene, "--source agent"), ["blocked"]);
    assert_eq!(statuses(&scene, "--command exit"), ["failed"]);
    assert!(statuses(&scene, "--since 2999-01-01").is_empty());

    let table = run(&scene, "audit show").passed().never_showed("\x1b");
    assert_eq!(table.stdout.lines().count(), 4);
    run(&scene, &format!("audit show --run {}", &failed["runId"].as_str().unwrap()[..8]))
        .printed("requested, granted, started, completed")
        .printed(failed["auditHash"].as_str().unwrap());
    run(&scene, "audit show --status pased").exited(125).said("did you mean `passed`");
    run(&scene, "audit show --audit-log absent").exited(125).said("absent");
}

#[test]
fn verify_locates_an_edit_a_removal_and_a_reordering() {
    let scene = Scene::new();
    run(&scene, "run -- true").passed();
    let hash = run(&scene, "run --json -- false").json()["auditHash"].as_str().unwrap().to_owned();
    for (edit, finding) in [
        ("8s/failed/passed/", "line 8: edited"),
        ("1d", "line 1: record 1 was removed"),
        ("3,4d", "line 3: records 3 to 4 were removed"),
        ("2{h;d};3G", "line 2: reordered"),
        ("5,$d", "no record has the hash"),
    ] {
        scene.set_up(&format!("sed '{edit}' {} > copy", scene.audit_log().display()));
        let verify = format!("audit verify --hash {hash} --audit-log copy");
        run(&scene, &verify).exited(1).printed(finding);
    }
    run(&scene, "audit verify --audit-log absent").exited(1);
}

#[test]
fn shards_and_rotated_files_are_read_together() {
    let scene = Scene::new();
    run(&scene, "run --audit-log ../outside/a -- true").passed();
    scene.set_up("mv ../outside/a ../outside/a.1");
    run(&scene, "run --audit-log ../outside/b -- false").exited(1);
    run(&scene, "run --audit-log ../outside/a -- true").passed();
    let logs = "--audit-log ../outside/a ../outside/a.1 ../outside/b";
    assert_eq!(statuses(&scene, logs), ["passed", "failed", "passed"]);
    run(&scene, &format!("audit {logs} verify")).passed().printed("8 records");
    scene.set_up("rm ../outside/a.1");
    run(&scene, "audit verify --audit-log ../outside/a").exited(1).printed("1 to 4 were removed");
    run(&scene, "audit verify --pruned --audit-log ../outside/a").passed();
}

#[test]
fn a_sigkill_at_each_phase_loses_no_earlier_record() {
    let scene = Scene::new();
    run(&scene, "run -- true").passed();
    for (phase, seconds) in [("requested", 60), ("granted", 60), ("started", 60), ("completed", 0)] {
        let before = fs::read_to_string(scene.audit_log()).unwrap();
        let mut child = scene.palisade(["run", "--", "sleep", &seconds.to_string()]).spawn();
        let phase_field = format!(r#""phase":"{phase}""#);
        // A record can show before all of it is written, and a kill would then tear it.
        let is_whole = |added: &str| added.split_once(&phase_field).is_some_and(|(_, rest)| rest.contains('\n'));
        eventually(phase, || is_whole(&scene.read(scene.audit_log())[before.len()..]));
        if phase == "started" {
            assert_eq!(statuses(&scene, "--last 1"), ["running"]);
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        let expected = if seconds == 0 { "passed" } else { "interrupted" };
        eventually(expected, || statuses(&scene, "--last 1") == [expected]);
        run(&scene, "run -- true").passed();
        assert!(scene.read(scene.audit_log()).starts_with(&before));
        run(&scene, "audit verify").passed();
    }
}

/// A file size limit kills the writer at a byte of our choosing.
#[test]
fn a_death_in_the_middle_of_each_record_is_reported_and_stops_nothing() {
    let scene = Scene::new();
    run(&scene, "run -- true").passed();
    let sizes: Vec<_> = scene.read(scene.audit_log()).lines().map(|line| line.len() + 1).collect();
    for phase in 0..sizes.len() {
        let before = scene.read(scene.audit_log());
        let limit = before.len() + sizes[..phase].iter().sum::<usize>() + 100;
        let limited = scene.program(["prlimit", "--core=0", &format!("--fsize={limit}")]);
        limited.args([scene.binary()]).args(["run", "--", "true"]).run().exited(128 + libc::SIGXFSZ);
        run(&scene, "run -- true").passed();
        assert!(scene.read(scene.audit_log()).starts_with(&before));
        let torn = before.lines().count() + phase + 1;
        run(&scene, "audit verify").passed().printed(&format!("line {torn}: torn"));
    }
    assert_eq!(statuses(&scene, "--status interrupted").len(), 3);
}

#[test]
fn a_full_disk_starts_no_command_and_loses_no_record() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let script = r#"
        mount -t tmpfs -o size=64k tmpfs ../outside
        log="--audit-log ../outside/log"
        "$0" run $log -- true
        cp ../outside/log before
        head -c 1M /dev/zero > ../outside/filler || true
        for attempt in 1 2 3 4 5; do "$0" run $log -- touch "ran$attempt" || echo "exit $?"; done
        test ! -e ran5
        rm ../outside/filler
        "$0" run $log -- true
        cmp -n "$(wc -c < before)" before ../outside/log
        "$0" audit verify $log"#;
    let ran = scene.program(["unshare", "-Urm", "sh", "-ec", script]).args([scene.binary()]).run();
    ran.passed().printed("exit 125").said("cannot write the audit log").never_showed("torn");
}

#[test]
fn a_run_says_who_where_and_with_which_grants() {
    let (scene, [token, login]) = (Scene::new(), [crate::support::made_up(32), crate::support::made_up(32)]);
    scene.write("a", "");
    scene.commit_all();
    scene.set_up(&format!("git remote add origin https://me:{login}@example.invalid/a.git; git pack-refs --all"));
    let run = scene.palisade(["run", "--allow-host", "example.invalid", "--secret", "DEPLOY_KEY", "--", "true"]);
    run.env("DEPLOY_KEY", &token).env("GITHUB_RUN_ID", "4711").run().passed();
    let shown = scene.typed("audit show --json").passed().never_showed(&token).never_showed(&login).json();
    let (context, said) = (&shown[0]["context"], |words| scene.set_up(words).stdout.trim().to_owned());
    assert_eq!([&context["commit"], &context["user"]], [&said("git rev-parse HEAD"), &said("id -un")]);
    assert_eq!(
        [&context["repository"], &context["version"]],
        ["https://example.invalid/a.git", env!("CARGO_PKG_VERSION")]
    );
    assert_eq!(context["job"]["GITHUB_RUN_ID"], "4711");
    assert_eq!(shown[0]["grants"], serde_json::json!(["--allow-host example.invalid", "--secret DEPLOY_KEY"]));
}

#[test]
fn every_act_of_consent_is_logged() {
    let scene = Scene::new();
    scene.write("palisade.toml", "sandbox.net = 'open'\ncommands.test.run = 'true'");
    crate::review::install_stand_in(&scene, "say one");
    let id = crate::review::review(&scene, &["--json"]).run().passed().json()["runId"].take();
    let decide = format!("review set-disposition {} EXT-1 rejected", id.as_str().unwrap());
    for (words, reason) in [
        ("trust", "open the network"),
        ("trust --revoke", "withdrew"),
        ("approve --session s test", "approved command.execute"),
        ("evidence --clear", "forgot"),
        (&decide, "is rejected"),
    ] {
        scene.typed(words).passed();
        let record = scene.last_record();
        assert_eq!((&record["phase"], &record["command"]), (&"consented".into(), &format!("palisade {words}").into()));
        assert!(record["reason"].as_str().unwrap().contains(reason) && record["context"]["uid"].is_u64(), "{record}");
    }
    scene.typed("trust --show").passed();
    assert_eq!(scene.typed("audit show --status consented --json").json().as_array().unwrap().len(), 5);
    scene.typed("audit verify").passed();
}
