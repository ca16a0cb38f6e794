//! What a release stored opens whole in this one.
//!
//! `tests/fixtures/stored/N` holds the files of format version N, as the binary wrote them, and `0.1.0` all that this
//! release left in a home directory. They are never regenerated: a new format gets a new folder.

use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    exec::exec,
    support::{Ran, Scene, network::in_own_network},
};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stored/1").join(name)).unwrap()
}

/// Puts a workspace's stored `kind` of state where version 1 kept it.
fn restore(scene: &Scene, kind: &str) -> PathBuf {
    let workspace = scene.workspace.to_str().unwrap();
    let hash: String = Sha256::digest(workspace)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    let place = scene.home.join(format!(".local/state/palisade/{kind}/project-{hash}.json"));
    scene.write(place, fixture(&format!("{kind}.json")).replace("WORKSPACE", workspace))
}

fn project() -> Scene {
    let scene = Scene::new();
    scene.write("palisade.toml", fixture("palisade.toml"));
    scene.set_up("git init -q");
    scene
}

#[test]
fn an_audit_log_is_shown_verified_and_continued() {
    const LAST_HASH: &str = "0411a7f576a31d1cecd83574d19243fc78138c5dce0aec6095fd5cab167dd170";
    let scene = Scene::new();
    scene.write(scene.audit_log(), fixture("audit.jsonl"));
    scene.typed("run -- true").passed();
    scene.typed(&format!("audit verify --hash {LAST_HASH}")).passed();

    let runs = scene.typed("audit show --json").passed().json();
    let statuses: Vec<_> = runs.as_array().unwrap().iter().map(|run| run["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["passed", "failed", "blocked", "timed_out", "failed", "passed", "passed"]);
    assert_eq!((&runs[0]["paths"], &runs[1]["exitCode"]), (&json!(["/usr"]), &json!(1)));
    assert_eq!(runs[0]["sandbox"]["protections"]["fs-read"]["by"], json!(["landlock", "namespaces"]));
    assert_eq!(runs[4]["denials"][0]["program"], "unshare");
}

#[test]
fn trust_still_covers_every_kind_of_grant() {
    let scene = project();
    scene.typed("run test").exited(126).said("palisade trust");
    restore(&scene, "trust");
    scene.typed("run test").passed().printed("passed");
    scene.typed("run --source agent ship -- --tag v1 beta").exited(126).said("palisade approve");
}

#[test]
fn approvals_keep_their_scope_and_stay_spent() {
    let scene = project();
    restore(&scene, "trust");
    restore(&scene, "approvals");
    scene.typed("run --session used ship -- beta").exited(126).said("already used");
    scene.typed("run --session first ship -- other").exited(126).said("another scope");
    scene.typed("run --session first ship -- beta").passed().printed("shipped");

    let question = json!({
        "capability": "artifact.persist", "cwd": ".", "command": "echo a", "paths": ["/usr"], "hosts": ["example.invalid"],
        "secrets": ["KEY"], "capabilityApproval": { "sessionId": "first", "toolName": "keep" },
    });
    assert_eq!([(); 2].map(|()| exec(&scene, &[], &question)["rule"].take()), [json!(null), json!("approval")]);
}

#[test]
fn evidence_still_matches_the_same_files() {
    let scene = project();
    restore(&scene, "evidence");
    scene
        .typed("evidence --check test")
        .passed()
        .printed("Checks matched final snapshot")
        .printed("it lacks its definition");
    scene.typed("evidence --check test --export ../outside/signed").exited(125).said("run it again");
    scene.typed("evidence").exited(1).printed("Checks failed");
    scene.write("palisade.toml", fixture("palisade.toml") + "\n");
    scene.typed("evidence --check test").exited(1).printed("modified since: palisade.toml");
}

#[test]
fn review_history_keeps_its_findings_and_decisions() {
    let scene = Scene::new();
    restore(&scene, "reviews");
    let pending = scene.typed("review pending").passed().stdout;
    let run = pending.strip_suffix("\t1\n").unwrap();
    let block = scene.typed(&format!("review findings-block {run}")).passed();
    block.printed("one\n**Status**: accepted").printed("two\n**Status**: pending");
}

#[test]
fn a_later_version_is_refused_and_left_as_it_is() {
    for (kind, words) in
        [("trust", "trust"), ("approvals", "approve --session a test"), ("evidence", "evidence --clear")]
    {
        let scene = project();
        let file = restore(&scene, kind);
        let later = scene.read(&file).replacen("\"version\": 1", "\"version\": 99", 1);
        scene.write(&file, &later);
        scene.typed(words).exited(125).said("upgrade Palisade");
        assert_eq!(scene.read(&file), later);
    }
}

/// Puts the release's home and project back at their own paths. `test` is given a way to run Palisade there.
fn as_0_1_0_left_it(test: impl FnOnce(&dyn Fn(&str) -> Ran) + Send) {
    // One workspace has one `/tmp`.
    static ALONE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = ALONE.lock();
    in_own_network("", || {
        let (scene, stored) = (Scene::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stored/0.1.0"));
        scene.set_up(&format!(
            "mount -t tmpfs -o mode=755 stored /srv; cp -r {stored}/. /srv; mkdir /srv/project; cd /srv/project
            mv ../palisade.toml .; git init -q; echo API_TOKEN=made-up-value-0123 > .env
            git update-index --add --cacheinfo 100644,$(echo | git hash-object -w --stdin),.env"
        ));
        let run = |words: &str| {
            let launch = scene.palisade(shlex::split(words).unwrap()).cwd("/srv/project");
            launch.env("HOME", "/srv/home").env("POST_TOKEN", "made-up-token-0123").run()
        };
        test(&run);
        run("clean --all").passed();
    });
}

#[test]
fn the_log_evidence_and_reviews_of_0_1_0_open() {
    as_0_1_0_left_it(|palisade| {
        palisade("evidence").passed().printed("Checks matched final snapshot");
        let pending = palisade("review pending").passed().stdout;
        let block = palisade(&format!("review findings-block {}", pending.strip_suffix("\t1\n").unwrap())).passed();
        block.printed("first\n**Status**: accepted");
        palisade("run -- true").passed();
        palisade("audit verify --hash 6551c444d42fa514d6fd0d7aba30e50d9099341957fea7ae24d892bf50254c0c").passed();
        let runs = palisade("audit show --command curl --json").passed().json();
        assert_eq!(runs[0]["requests"][0]["path"], "/rows");
    });
}

#[test]
fn the_trust_approvals_defaults_and_policy_of_0_1_0_hold() {
    as_0_1_0_left_it(|palisade| {
        palisade("run --session used post -- hello").exited(126).said("already used");
        palisade("run --session first post -- hello").passed().printed("posted hello");
        palisade("run --policy /srv/policy.toml -- cat /srv/home/datasets/rows").passed().printed("id,[redacted]");
        palisade("run --policy /srv/policy.toml -- make deploy").exited(126).said("no-deploy");
        palisade("run --policy /srv/policy.toml --allow-host other.example -- true").exited(126).said("policy");
    });
}

#[test]
fn the_hold_and_the_private_home_of_0_1_0_are_kept() {
    as_0_1_0_left_it(|palisade| {
        let tracked = palisade("run -- rev .env").passed().printed("=NEKOT_IPA");
        tracked.never_showed("3210-eulav-pu-edam");
        let home = palisade("run -- sh -c 'cat ~/.config/tool/config ~/.tool/state'").passed();
        assert_eq!(home.stdout, "settings\nstate\n");
    });
}
