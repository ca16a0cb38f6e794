//! `palisade approve`, and the runs that spend an approval.

use serde_json::json;

use crate::{
    exec::{exec, request},
    support::{Ran, Scene, eventually, on_both_hosts},
};

const CONFIG: &str =
    "[commands.ship]\nrun = 'echo shipped # to a channel'\napproval = true\nargs = { positional = 'name' }\n";

#[test]
fn an_approval_binds_one_session_one_action_and_one_use() {
    let scene = Scene::new();
    scene.write("palisade.toml", CONFIG);
    scene.typed("run ship -- beta").exited(126).said("palisade approve --session ID ship -- beta");
    scene.typed("approve --session a ship -- beta").passed().printed("echo shipped beta");
    for other in ["--session b ship -- beta", "--session a ship", "--session a ship -- stable"] {
        scene.typed(&format!("run {other}")).exited(126).said("approv");
    }
    scene.typed("run --session a --source agent ship -- beta").exited(126).said("untrusted");
    scene.typed("check --session a ship -- beta").passed();
    scene.typed("run --session a ship -- beta").passed().printed("shipped beta");
    scene.typed("run --session a ship -- beta").exited(126).said("already used");

    scene.typed("approve --session a --reusable ship").passed();
    (0..2).for_each(|_| _ = scene.typed("run --session a ship").passed());
    scene.write("palisade.toml", CONFIG.replace("shipped", "changed"));
    scene.typed("run --session a ship").exited(126);
}

#[test]
fn an_approval_expires() {
    let scene = Scene::new();
    scene.write("palisade.toml", CONFIG);
    scene.typed("approve --session a --ttl 100ms ship").passed();
    eventually("it expires", || scene.typed("check --session a ship").stdout.contains("expired"));
    scene.typed("run --session a ship").exited(126);
}

#[test]
fn a_refusal_costs_no_approval() {
    let scene = Scene::new();
    let id = scene.typed("approve --session a --tool tidy --json -- rm -f absent").json()["approvalId"].take();
    let claim = json!({ "sessionId": "a", "approvalId": id, "toolName": "tidy" });
    let mut request = request(&scene, "rm -f 'absent'", json!({ "capabilityApproval": claim }));
    assert_eq!(exec(&scene, &[], &request)["rule"], "rm-force");
    request["safety"]["allowUnsafeCommands"] = true.into();
    assert_eq!(exec(&scene, &["--sandbox", "off", "--require", "fs-read"], &request)["rule"], "sandbox-required");
    for field in ["sessionId", "approvalId", "toolName"] {
        let mut other = request.clone();
        other["capabilityApproval"][field] = "other".into();
        assert_eq!(exec(&scene, &[], &other)["rule"], "approval", "{field}");
    }
    assert_eq!(exec(&scene, &[], &request)["status"], "passed");
    assert_eq!(exec(&scene, &[], &request)["rule"], "approval");
}

#[test]
fn an_approval_narrows_a_grant_and_makes_none() {
    let scene = Scene::new();
    scene.typed("approve --session a --capability fs.write --path out/a").passed();
    let ask = |path| {
        let claim = json!({ "sessionId": "a" });
        let question = json!({ "capability": "fs.write", "paths": path, "cwd": ".", "capabilityApproval": claim });
        exec(&scene, &[], &question)["rule"].take()
    };
    assert_eq!(ask("out/a"), "capability");
    scene.write("palisade.toml", "[[allow]]\ncapability = 'fs.write'\npaths = 'out'\n");
    assert_eq!([ask("out/b"), ask("./out/a"), ask("out/a")], [json!("approval"), json!(null), json!("approval")]);
}

#[test]
fn of_fifty_racing_callers_exactly_one_gets_it() {
    let scene = Scene::new();
    scene.write("palisade.toml", CONFIG);
    scene.typed("approve --session a ship").passed();
    let racers: Vec<_> = (0..50).map(|_| scene.palisade(["run", "--session", "a", "ship"]).spawn()).collect();
    let mut codes: Vec<_> = racers.into_iter().map(|racer| Ran::of(racer).code).collect();
    codes.sort_unstable();
    assert_eq!(codes, [vec![0], vec![126; 49]].concat());
}

#[test]
fn a_command_cannot_approve_itself() {
    on_both_hosts(|scene| {
        scene.write("palisade.toml", CONFIG);
        scene.typed("approve --session other ship").passed();
        let binary = scene.binary();
        let inner = scene.palisade(["run", "--"]).args([&binary]).args(["approve", "--session", "a", "ship"]).run();
        assert!(![126, 127].contains(&inner.code), "{inner:?}");
        scene.typed("run --session a ship").exited(126).said("no approval");
    });
}

#[test]
fn a_bad_approval_is_explained() {
    let scene = Scene::new();
    scene.write("palisade.toml", CONFIG);
    for (words, cause) in [
        ("approve ship", "--session"),
        ("approve --session '' ship", "empty"),
        ("approve --session a", "nothing to approve"),
        ("approve --session a ship --path a", "--capability"),
        ("approve --session a shop", "did you mean `ship`"),
        ("approve --session a --command 'echo $A'", "could never run"),
        ("approve --session a --capability brwser", "did you mean `browser`"),
    ] {
        assert_eq!(scene.typed(words).exited(125).said(cause).stderr.lines().count(), 1);
    }
}
