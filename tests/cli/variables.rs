//! A command gets the operator's variables, with stand-ins for their secrets.

use serde_json::json;

use crate::support::{PYTHON, Scene, guards::reversed, made_up, on_both_hosts};

/// The value as the command has it, which the masker cannot recognise on the way.
fn seen(scene: &Scene, options: &[&str], name: &str, value: &str) -> String {
    let ran = scene.shell(options, &format!("printenv {name} | rev")).env(name, value).run().passed();
    reversed(ran.stdout.trim_end())
}

#[test]
fn a_dry_run_deletes_nothing() {
    on_both_hosts(|scene| {
        scene.write("Makefile", "clean:\n\t@test -n \"$(DRY_RUN)\" || unlink precious\n");
        scene.write("precious", "");
        assert_eq!(scene.palisade(["run", "--", "make", "clean"]).env("DRY_RUN", "1").run().passed().stderr, "");
        assert_eq!(scene.typed("run -- DRY_RUN=1 make clean").passed().stderr, "");
        assert!(scene.workspace.join("precious").exists());
        scene.typed("run -- make clean").passed();
        assert!(!scene.workspace.join("precious").exists());
    });
}

#[test]
fn a_test_that_needs_a_plain_variable_runs() {
    on_both_hosts(|scene| {
        for (name, value) in [
            ("RUN_SLOW", "1"),
            ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
            ("CI_STRICT", "true"),
            ("CI_MERGE_REQUEST_DIFF_BASE_SHA", "4f1c9a7be03d5c2816e9f0a4b7d3c5e1a2f68b90"),
            ("FF_NETWORK_PER_BUILD", "false"),
            ("INPUT_NAME", "a few words"),
            ("DO_NOT_TRACK", "1"),
            ("pnpm_config_registry", "https://registry.example.invalid/"),
        ] {
            let code = format!("import os, sys; sys.exit(os.environ.get('{name}') == '{value}')");
            scene.program([PYTHON, "-c", &code]).env(name, value).run().exited(1);
            let ran = scene.python(&["--json"], &code).env(name, value).env("CI", "true").run().exited(1);
            assert_eq!((&*ran.stderr, &ran.json()["standIns"]), ("", &json!({ "variables": [], "files": [] })));
        }
    });
}

#[test]
fn a_secret_gets_a_stand_in_of_its_shape_that_stays_and_is_not_masked() {
    on_both_hosts(|scene| {
        let secret = made_up(36);
        for (name, before, after) in [
            ("API_TOKEN", "ghp_", ""),
            ("STRIPE_SK", "", ""),
            ("KUBECONFIG_B64", "", "=="),
            ("HOOK", "https://hooks.example.invalid/services/", ""),
            ("PIP_INDEX_URL", "https://me:", "@packages.example.invalid/simple"),
        ] {
            let value = format!("{before}{secret}{after}");
            let stand_in = seen(scene, &[], name, &value);
            assert!(!stand_in.contains(&secret[..8]) && stand_in.contains("palisade"), "{stand_in}");
            assert!(stand_in.len() == value.len() && stand_in.starts_with(before) && stand_in.ends_with(after));
            let ran = scene.shell(&["--json"], &format!("echo {name}=${name}")).env(name, &value).run().passed();
            assert_eq!(ran.json()["stdout"], format!("{name}={stand_in}\n"));
            assert_eq!((&*ran.stderr, &ran.json()["standIns"]["variables"]), ("", &json!([name])));
            assert_eq!(seen(scene, &["--secret", name], name, &value), value);
            assert_eq!(seen(scene, &["--withhold", name], name, &value), "");
        }
    });
}

#[test]
fn a_profiles_setting_does_not_carry_a_secret_in() {
    let (scene, secret) = (Scene::new(), made_up(24));
    let options = seen(&scene, &["--profile", "jvm"], "MAVEN_OPTS", &format!("-Xmx1g -Drepo.password={secret}"));
    assert!(options.contains("-Xmx1g -Drepo.password=") && !options.contains(&secret), "{options}");
}

#[test]
fn a_profile_or_a_glob_vouches_for_a_value_that_only_looks_random() {
    let (scene, id) = (Scene::new(), made_up(24));
    let profile = scene.write(scene.outside.join("ids.toml"), "env = ['APP_*']\n");
    assert_ne!(seen(&scene, &[], "APP_BUILD", &id), id);
    for options in [["--env", "APP_*"], ["--profile", profile.to_str().unwrap()]] {
        assert_eq!(seen(&scene, &options, "APP_BUILD", &id), id);
        scene.shell(&options, "echo $APP_BUILD").env("APP_BUILD", &id).run().printed(&id);
        assert_ne!(seen(&scene, &options, "APP_TOKEN", &id), id);
    }
    scene.write("palisade.toml", "sandbox.env = 'APP_*'\n");
    scene.shell(&[], "true").run().exited(126).said("palisade trust");
}

#[test]
fn what_leads_outside_is_absent() {
    on_both_hosts(|scene| {
        for name in ["SSH_AUTH_SOCK", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "HTTPS_PROXY", "GITHUB_ENV"] {
            assert_eq!(seen(scene, &[], name, "/run/somewhere"), "", "{name}");
            assert_eq!(seen(scene, &["--env", name], name, "/run/somewhere"), "/run/somewhere");
        }
    });
}

#[test]
fn an_untrusted_source_keeps_the_short_list() {
    on_both_hosts(|scene| {
        scene.write("palisade.toml", "[commands.show]\nargv = ['bash', 'show.sh']\nsources = ['model']\n");
        scene.write("show.sh", "echo $LANG $MODE $API_TOKEN\n");
        let hook = scene.write("hook.sh", "echo got round\n");
        let run = |source| {
            let launch = scene.palisade(["run", "--json", "--trust-config", "--source", source, "show"]);
            launch.env("BASH_ENV", &hook).env("MODE", "fast").env("API_TOKEN", made_up(24)).run().passed().json()
        };
        assert!(run("cli-flag")["stdout"].as_str().unwrap().starts_with("got round\nC.UTF-8 fast palisade"));
        let result = run("model");
        assert_eq!(result["stdout"], "C.UTF-8\n");
        assert_eq!(result["withheld"]["variables"], json!(["API_TOKEN", "BASH_ENV", "MODE"]));
    });
}

#[test]
fn a_variable_can_be_set_before_the_program() {
    let (scene, secret) = (Scene::new(), made_up(24));
    let ran = scene.typed(&format!("run -- A=1 'B=two words' API_TOKEN={secret} sh -c 'echo $A $B $API_TOKEN $0' C=3"));
    assert_eq!(ran.passed().stdout, "1 two words [redacted] C=3\n");
    assert!(!scene.read(scene.audit_log()).contains(&secret));
    scene.typed("run -- A=1 git push").exited(126).said("git-push");
    scene.typed("run -- A=1").exited(125).said("no program was given");
    let program = scene.script(scene.outside.join("tool"), "#!/bin/sh\necho $A\n");
    scene.palisade(["run", "--", "A=1"]).args([program]).run().passed().printed("1");
}

#[test]
fn a_failed_run_names_the_likely_secrets_with_no_terminal() {
    on_both_hosts(|scene| {
        let file = format!("DATABASE_URL=postgres://me:{}@localhost/app\nSIGNING_KEY={}\n", made_up(12), made_up(32));
        scene.write(".env", file);
        let fail =
            |options: &[&str], script| scene.shell(options, script).env("API_TOKEN", made_up(24)).run().exited(1);
        fail(&[], "false").said("--secret DATABASE_URL").said("--secret SIGNING_KEY").said("--secret API_TOKEN");
        fail(&[], "echo bad token $API_TOKEN; false").said("--secret API_TOKEN").never_showed("SIGNING_KEY");
        fail(&["--allow-host", "localhost:5432"], "false").said("--secret DATABASE_URL").never_showed("API_TOKEN");
        fail(&["--allow-host", "api.example.invalid"], "echo API_TOKEN was refused; false")
            .said("--credential API_TOKEN=api.example.invalid");
        let all = ["--secret", "DATABASE_URL", "--secret", "SIGNING_KEY", "--secret", "API_TOKEN"];
        assert_eq!(fail(&all, "false").stderr, "");
    });
}
