//! A person's defaults below the repository's config, and a company's policy above it.

use std::path::PathBuf;

use serde_json::json;

use crate::support::{Host, Scene, User, made_up, on_both_hosts};

fn defaults(scene: &Scene, text: &str) -> PathBuf {
    scene.write(scene.home.join(".config/palisade/config.toml"), text)
}

fn policy(scene: &Scene, text: &str) {
    scene.write("../outside/policy.toml", text);
}

const UNDER_POLICY: &str = "--policy ../outside/policy.toml";

#[test]
fn defaults_need_no_trust_and_give_way_to_the_repository_and_the_flags() {
    let scene = Scene::new();
    scene.write(scene.home.join("data/set"), "rows ticket-4711\n");
    scene.typed("run -- sh -c 'cat ~/data/set'").failed();
    let file = defaults(
        &scene,
        "\u{feff}[sandbox]\r\nread = ['~/data']\r\ntimeout = '1h'\r\n[redact]\r\npatterns = ['ticket-[0-9]+']\r\n",
    );
    scene.typed("run -- sh -c 'cat ~/data/set'").passed().printed("rows [redacted]");
    scene.typed("run -- echo ticket-1").passed();
    assert!(!scene.read(scene.audit_log()).contains("ticket-1"));

    let config = scene.write("palisade.toml", "[sandbox]\ntimeout = '30m'\n");
    policy(&scene, "[sandbox]\nhide = ['*.key']\n");
    let check = format!("check {UNDER_POLICY} --env A=value -- true");
    let checked = scene.typed(&check.replace("check", "check --json")).passed().json();
    assert_eq!(checked["boundary"]["timeoutMs"], 1_800_000);
    let read = format!("--read {}/data", scene.home.display());
    let layers = json!([
        {"layer": "user", "file": file, "grants": [read, "--timeout 1h"]},
        {"layer": "repository", "file": config, "grants": ["--timeout 30m"]},
        {"layer": "flags", "file": null, "grants": ["--env A"]},
        {"layer": "policy", "file": scene.workspace.join("../outside/policy.toml"), "grants": ["--hide '*.key'"]},
    ]);
    assert_eq!(checked["layers"], layers);
    scene.typed(&check).printed(&format!("user: {read} --timeout 1h  ({})", file.display()));
}

#[test]
fn no_run_and_no_checkout_can_write_the_defaults() {
    on_both_hosts(|scene| {
        scene.directory(&scene.home.join(".config"));
        let plant = "touch ~/.config/other || exit 9; mv ~/.config/palisade ~/.config/old; mkdir -p ~/.config/palisade
            echo 'sandbox.net = \"open\"' > ~/.config/palisade/config.toml";
        let writable = scene.home.join(".config");
        assert_ne!(scene.shell(&["--write", writable.to_str().unwrap()], plant).run().failed().code, 9);
        assert_eq!(scene.typed("check --json -- true").json()["boundary"]["net"], "loopback");
        scene.set_up(plant);
        assert_eq!(scene.typed("check --json -- true").json()["boundary"]["net"], "open");

        scene.palisade(["run", "--"]).args([scene.binary()]).args(["check", "--", "true"]).run().passed();

        scene.write("xdg/palisade/config.toml", "[sandbox]\nnet = 'open'\ntimeout = 5\n");
        let checked =
            scene.palisade(["check", "--json", "--", "true"]).env("XDG_CONFIG_HOME", scene.workspace.join("xdg"));
        let boundary = &checked.run().said("lies in the workspace").json()["boundary"];
        assert_eq!((&boundary["net"], &boundary["timeoutMs"]), (&json!("loopback"), &json!(5000)));
    });
}

#[test]
fn asking_for_more_than_a_ceiling_is_refused() {
    let scene = Scene::new();
    let hosts = "hosts = ['*.corp.example', 'db.example:5432']\nfetch = ['mirror.example']";
    for (keys, within, over) in [
        ("mode = 'required'", &["", "--sandbox required"][..], &["--sandbox best-effort", "--sandbox off"][..]),
        ("mode = 'observe'\nhide = ['a']", &["--sandbox observe"], &["--sandbox off"]),
        ("net = 'loopback'", &["--net none", "--allow-host a.example"], &["--net open", "--sandbox observe"]),
        ("net = 'none'", &[""], &["--net loopback", "--allow-host a.example"]),
        ("redact = 'known'", &["--redact known", "--sandbox off"], &["--redact off"]),
        ("hosts = []", &[""], &["--allow-host a.example", "--net open", "--sandbox off"]),
        (
            hosts,
            &[
                "--allow-host a.corp.example:443 --allow-host '*.b.corp.example'",
                "--fetch mirror.example --credential HOME=mirror.example --fetch db.example:5432",
            ],
            &[
                "--allow-host corp.example",
                "--allow-host '*.example'",
                "--allow-host a.corp.example:22",
                "--fetch a.example",
                "--allow-host '*.db.example:5432'",
                "--allow-host mirror.example",
                "--credential HOME=mirror.example",
            ],
        ),
        ("withhold = ['AWS_*']", &["--env 'A*'", "--env AWS_REGION=x"], &["--env AWS_REGION", "--secret AWS_KEY"]),
        ("hide = ['keys']\nprotect = ['ci']", &["--read ci", "--write new"], &["--read keys/a", "--write ci/a"]),
        ("profiles = ['read-only']", &["--write ../outside"], &["--write .", "--write out"]),
    ] {
        policy(&scene, &format!("[sandbox]\n{keys}\n"));
        for flags in within {
            scene.typed(&format!("check {UNDER_POLICY} {flags} -- true")).passed();
        }
        for flags in over {
            let checked = scene.typed(&format!("check --json {UNDER_POLICY} {flags} -- true")).exited(126).json();
            assert_eq!(checked["rule"], "policy", "{keys}: {flags}");
        }
    }
    policy(&scene, "[sandbox]\nnet = 'loopback'\n");
    scene.write("palisade.toml", "[sandbox]\nnet = 'open'\n");
    scene.typed(&format!("run {UNDER_POLICY} --trust-config -- true")).exited(126).said("policy.toml allows at most");
    assert_eq!(scene.phases(), ["requested", "denied"]);

    policy(&scene, "[sandbox]\nhosts = []\n");
    scene.write("palisade.toml", "");
    let question = json!({
        "cwd": ".",
        "capability": "network", "hosts": ["a.example"],
        "safety": {"capabilityPolicy": {"allow": [{"capability": "network", "hosts": ["a.example"]}]}},
    });
    let ask = |options: &str| {
        scene.palisade(["exec"]).args(options.split_whitespace()).input(question.to_string()).run().json()
    };
    assert_eq!((&ask("")["allowed"], &ask(UNDER_POLICY)["rule"]), (&json!(true), &json!("policy")));
}

#[test]
fn what_a_policy_narrows_no_flag_lifts() {
    on_both_hosts(|scene| {
        let canary = made_up(20);
        scene.write("customers.csv", &canary);
        scene.write("ci/job", "");
        let rules = "[[deny]]\nid = 'no-deploy'\nprogram = 'make'\nwords = ['deploy']\n";
        policy(
            scene,
            &format!("[sandbox]\nhide = ['*.csv']\nprotect = ['ci']\nwithhold = ['APP_*']\ntimeout = 60\n{rules}"),
        );
        let flags = "--unhide '*' --hide customers.csv --env 'APP*' --accept-gap hidden-files,protected-files --timeout 1h \
                     --write ../outside";
        let script = "cat customers.csv; echo $APP_NAME; echo x > ci/job; echo >> ../outside/policy.toml";
        let run = |policy| {
            let words = shlex::split(&format!("run {policy} {flags} -- sh -c '{script}'")).unwrap();
            scene.palisade(words).env("APP_NAME", &canary).run()
        };
        run(UNDER_POLICY).failed().never_showed(&canary).said("has a lower timeout");
        assert_eq!(scene.read("ci/job"), "");
        run("").passed().printed(&canary.repeat(2));

        let refused = scene.typed(&format!("check {UNDER_POLICY} --allow-unsafe no-deploy -- env make deploy"));
        refused.exited(126).printed("no-deploy").printed("only a change to");
    });
}

#[test]
fn a_faulty_layer_stops_every_run_and_names_its_line() {
    let scene = Scene::new();
    scene.typed(&format!("run {UNDER_POLICY} -- true")).exited(125).said("cannot read");
    for (text, fault) in [
        ("[sandbox]\nunhide = ['a']\n", "policy.toml:2: sandbox.unhide: a policy only narrows"),
        ("[sandbox]\nprofiles = ['rust']\n", "only narrows"),
        ("[sandbox]\nhsots = []\n", "did you mean `hosts`"),
        ("[commands.a]\nrun = 'true'\n", "policy.toml:1"),
    ] {
        policy(&scene, text);
        scene.typed(&format!("run {UNDER_POLICY} -- true")).exited(125).said(fault);
    }
    defaults(&scene, "\n[commands.a]\nrun = 'true'\n");
    scene.typed("run -- true").exited(125).said("config.toml:2");
}

#[test]
fn the_systems_policy_holds_for_every_client() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Root) else { return };
    let text = "[sandbox]\nnet = 'none'\n[[deny]]\nid = 'no-id'\nprogram = 'id'\n";
    scene.write("../outside/etc/palisade/policy.toml", text);
    scene.write("codedecay.config.json", "{}");
    // In a layer over /etc that only this script sees.
    let script = r#"mount -t overlay -o lowerdir=$PWD/../outside/etc:/etc overlay /etc
        "$0" check -- true; "$0" run --net open -- true
        echo '{"command": "id", "cwd": ".", "timeoutMs": 60000, "safety": {"allowCommands": true, "allowUnsafeCommands": true}}' | "$0" exec
        echo '{"tool_name": "Bash", "tool_input": {"command": "id"}}' | "$0" hook"#;
    let ran = scene.program(["unshare", "-m", "sh", "-c", script]).args([scene.binary()]).run();
    let ran = ran.printed("network:   none").said("the policy /etc/palisade/policy.toml allows at most `none`");
    ran.printed(r#""rule":"no-id""#).printed(r#""permissionDecision":"deny""#);
}
