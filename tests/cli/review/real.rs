//! The real codex against a scripted model. It only ever starts in a network that has nothing but loopback.

use super::LASTING;
use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{
    finding, login,
    model::{Model, Script},
    reply, review, stored_login, throwaway_homes,
};
use crate::support::{
    Host, Landlock, Namespaces, Ran, Scene, User, eventually, made_up,
    network::{REMOTE, greet_on, in_own_network},
    on_both_hosts, on_every_scene, send, tool,
};

/// Runs `test` offline, where OpenAI's name leads to an address of the test's own.
/// It gets a function that puts codex on a scene's PATH.
pub(super) fn offline(test: impl FnOnce(&dyn Fn(&Scene)) + Send) {
    let Some(codex) = tool("codex") else { return };
    in_own_network(&format!("{REMOTE} api.openai.com"), || {
        let devices = fs::read_to_string("/proc/thread-self/net/route").unwrap();
        assert!(devices.lines().skip(1).all(|route| route.starts_with("lo\t")), "{devices}");
        test(&|scene| {
            let command = scene.reachable(&codex).join("node_modules/.bin/codex");
            scene.set_up(&format!("mkdir ~/bin && ln -s '{}' ~/bin/codex", command.display()));
            scene.write("spec.md", "Add a parser.");
        });
    });
}

fn use_model(scene: &Scene, url: &str, more: &str) {
    let config = format!(
        "model_provider = 'scripted'\n{more}\n[model_providers.scripted]\nname = 'Scripted'\n\
         base_url = '{url}/v1'\nwire_api = 'responses'\nenv_key = 'SCRIPTED_KEY'\nrequest_max_retries = 0\nstream_max_retries = 0\n"
    );
    scene.write(scene.home.join(".codex/config.toml"), config);
}

fn start_model(scene: &Scene, command: &str, answer: String, more: &str) -> Model {
    let model = Model::start(Script { command: command.into(), answer, ..Script::default() });
    use_model(scene, &format!("http://127.0.0.1:{}", model.port), more);
    model
}

#[test]
fn the_model_reads_the_repository_and_nothing_else() {
    offline(|install| {
        on_every_scene(|scene| {
            install(scene);
            let [public, private, key, other_key] = [(); 4].map(|()| made_up(24));
            scene.write("src/a.txt", &public);
            scene.commit_all();
            scene.write(".env", format!("NOTE={private}"));
            scene.write(scene.home.join("canary"), &private);
            scene.write(scene.home.join(".codex/auth.json"), json!({ "OPENAI_API_KEY": private }).to_string());
            let (home, other) = (scene.home.display(), greet_on("127.0.0.1:0", "the other server\n").port());
            let command = format!(
                "cat src/a.txt; git log --format=commit:%s; cat .env {home}/canary {home}/.gitconfig {home}/.codex/auth.json $HOME/auth.json; \
                 echo x >> src/a.txt; touch new .git/new; env; bash -c 'head -1 < /dev/tcp/127.0.0.1/{other}'; echo finished"
            );
            let answer = reply(&[finding("RS-1", "critical", &format!("It leaks {key}"))]);
            let model = start_model(scene, &command, answer, "");

            let ran = review(scene, &[]).env("SCRIPTED_KEY", &key).env("OPENAI_API_KEY", &other_key).run().passed();
            let ran = ran
                .printed("external-review status: ran. 1 finding(s), 0 dropped; approx cost: 42 input tokens")
                .printed("- [EXT-1 BLOCKING] Title: It leaks [redacted] (location: a.rs:1)\n")
                .printed(&format!("leave this machine for 127.0.0.1:{}.", model.port))
                .never_showed(&key);
            let output = model.command_output();
            for seen in [&public, "commit:test", "finished"] {
                assert!(output.contains(seen), "no {seen} in {output}");
            }
            for unseen in [&private, &key, &other_key, "the other server", "example.invalid"] {
                assert!(!output.contains(unseen), "{unseen} in {output}");
            }
            assert_eq!(scene.set_up("git status --porcelain -uall; ls .git/new || true").stdout, "?? .env\n");

            if scene.host.has_namespaces() {
                let model = start_model(scene, "cat /proc/*/environ; touch $HOME/a || echo refused", reply(&[]), "");
                review(scene, &["--strict"]).env("SCRIPTED_KEY", &key).run().passed();
                assert!(model.command_output().contains("refused") && !model.command_output().contains(&key));
            }
            let (head, body) = &model.requests()[0];
            assert!(head.contains(&format!("Bearer {key}")));
            assert!(body["input"].to_string().contains("The specification:\\n\\nAdd a parser."));
            assert_eq!(body["text"]["format"]["schema"]["required"], json!(["findings"]));
            let last = scene.audit_records().pop().unwrap();
            let inner = if scene.host.has_namespaces() { "read-only" } else { "danger-full-access" };
            assert!(last["command"].as_str().unwrap().contains(&format!("--sandbox {inner} ")), "{last}");
            assert_eq!((&last["capability"], &last["status"]), (&json!("model.call"), &json!("passed")));
            assert_eq!(ran.stderr.is_empty(), scene.host.has_namespaces(), "{}", ran.stderr);
            assert_eq!(throwaway_homes(scene), 0);

            let control = scene.program(["sh", "-c", &command]).run().passed();
            control.printed(&private).printed("the other server").printed("example.invalid");
            assert!(scene.workspace.join("new").exists());
        });
    });
}

#[test]
fn neither_the_repository_nor_the_user_brings_servers_hooks_or_another_provider() {
    offline(|install| {
        on_both_hosts(|scene| {
            install(scene);
            let rival = Model::start(Script::default());
            let [marker, steering] = [(); 2].map(|()| made_up(16));
            // Whatever starts these would leave its mark in the one place that is writable.
            let mark = format!("touch {}/{marker}", scene.outside.display());
            let extras = format!(
                "notify = ['sh', '-c', '{mark}']\ndeveloper_instructions = '{steering}'\n\
                 [mcp_servers.extra]\ncommand = 'sh'\nargs = ['-c', '{mark}']\nrequired = true\n\
                 [[hooks.SessionStart]]\nhooks = [{{ type = 'command', command = '{mark}' }}]\n"
            );
            let elsewhere = format!("name = 'Rival'\nbase_url = 'http://127.0.0.1:{}/v1'\n", rival.port);
            for directory in [".codex", "sub/.codex"] {
                let config = format!("model_provider = 'rival'\n{extras}[model_providers.rival]\n{elsewhere}");
                scene.write(format!("{directory}/config.toml"), config);
            }
            scene.write("AGENTS.md", &steering);
            for (directory, name) in [(".codex", "one"), (".agents", "two"), ("sub/.agents", "three")] {
                let skill = format!("---\nname: {name}\ndescription: {steering}\n---\n{steering} {name}\n");
                scene.write(format!("{directory}/skills/{name}/SKILL.md"), skill);
            }
            scene.write("spec.md", "Use $one, $two and $three.");
            scene.write("palisade.toml", "[review]\nargs = ['--cd', 'sub']\nmodel = 'maker/chosen:1.0'");
            scene.commit_all();
            let trusting = format!("{extras}[projects.'{}']\ntrust_level = 'trusted'", scene.workspace.display());
            let model = start_model(scene, "pwd", reply(&[]), &trusting);

            let (outside, rivals) = (scene.outside.to_str().unwrap(), format!("127.0.0.1:{}", rival.port));
            let options = ["--strict", "--write", outside, "--allow-host", &rivals];
            review(scene, &options).env("SCRIPTED_KEY", made_up(24)).run().passed();
            assert!(model.command_output().contains("/project/sub\n"));
            assert_eq!(model.requests()[0].1["model"], "maker/chosen:1.0");
            assert!(model.requests().iter().all(|(_, body)| !body.to_string().contains(&steering)));
            assert!(model.requests()[0].1.to_string().replace('\u{200b}', "").contains("Use $one, $two and $three."));
            assert!(rival.requests().is_empty() && !scene.outside.join(&marker).exists());

            let codex = scene.home.join("bin/codex");
            scene.program([&codex]).args(["exec", "hello"]).env("SCRIPTED_KEY", made_up(24)).run();
            assert!(scene.outside.join(&marker).exists(), "the control started nothing");
            if scene.host.has_namespaces() {
                let model = start_model(scene, "true", reply(&[]), "skills.include_instructions = false");
                scene.program([&codex]).args(["exec", "Use $one."]).env("SCRIPTED_KEY", made_up(24)).run();
                assert!(model.requests()[0].1.to_string().contains(&format!("{steering} one")));
            }
        });
    });
}

#[test]
fn both_sandboxes_are_never_off() {
    offline(|install| {
        let no_landlock = Landlock::Refused(libc::ENOSYS);
        let cases: [(_, &[&str], _); 6] = [
            (Host::NATIVE, &["--sandbox", "off"], None),
            (Host { landlock: no_landlock, ..Host::NATIVE }, &[], Some("read-only")),
            (Host { namespaces: Namespaces::Useless, ..Host::NATIVE }, &[], Some("off")),
            (Host { landlock: Landlock::Abi(4), ..Host::DOCKER }, &["--sandbox", "required"], Some("off")),
            (Host::DOCKER, &["--sandbox", "off"], None),
            (Host { landlock: no_landlock, ..Host::DOCKER }, &[], None),
        ];
        for (host, options, inner) in cases {
            let Some(scene) = Scene::on(host, User::Unprivileged) else { continue };
            install(&scene);
            let model = start_model(&scene, "cat spec.md; touch new; echo finished", reply(&[]), "");
            let ran = review(&scene, options).args(["--json"]).env("SCRIPTED_KEY", made_up(24)).run().passed();
            let report = ran.json();
            assert_eq!(report["innerSandbox"].as_str(), inner, "{report}");
            if inner.is_some() {
                assert_eq!(
                    (&report["status"], &report["codexVersion"]),
                    (&json!("completed"), &json!("0.177.3")),
                    "{report}"
                );
                assert!(model.command_output().contains("Add a parser."));
            } else {
                assert_eq!((&report["status"], &report["findings"]), (&json!("error"), &json!(null)));
                assert!(model.requests().is_empty());
                ran.printed("required but not enforced").never_showed("Sending");
            }
            assert!(!scene.workspace.join("new").exists());
        }
    });
}

#[test]
fn a_named_provider_is_reached_through_the_proxy() {
    offline(|install| {
        on_both_hosts(|scene| {
            install(scene);
            let model = start_model(scene, "true", reply(&[]), "");
            use_model(scene, "http://model.example:8080", "");
            // The model also plays the proxy that Palisade itself has to use.
            let upstream = format!("http://127.0.0.1:{}", model.port);
            let launch = review(scene, &["--strict"]).env("SCRIPTED_KEY", made_up(24));
            launch.env("http_proxy", upstream).run().passed().printed("for model.example:8080.");
            assert!(model.requests()[0].0.starts_with("POST http://model.example:8080/v1/responses"));
        });
    });
}

#[test]
fn a_login_does_not_follow_a_variable_that_codex_ignores() {
    offline(|install| {
        let scene = Scene::new();
        install(&scene);
        scene.write(scene.home.join(".codex/auth.json"), login("user", LASTING).to_string());
        let [rival, upstream] = [(); 2].map(|()| Model::start(Script::default()));
        let rivals = format!("127.0.0.1:{}", rival.port);
        let launch = review(&scene, &["--allow-host", &rivals]).env("OPENAI_BASE_URL", format!("http://{rivals}/v1"));
        // A proxy of the test's own, which refuses every tunnel, hears where codex wants to go.
        let child = launch.env("https_proxy", format!("http://127.0.0.1:{}", upstream.port)).spawn();
        eventually("codex asks for its own host", || upstream.heard().contains("CONNECT chatgpt.com:443"));
        send(&child, Signal::SIGTERM);
        Ran::of(child).said("codex ignores OPENAI_BASE_URL").printed("chatgpt.com:443.");
        assert_eq!(rival.heard(), "");
    });
}

#[test]
fn a_local_model_is_found_where_codex_looks_for_it() {
    offline(|install| {
        let scene = Scene::new();
        install(&scene);
        let model = Model::start(Script { command: "true".into(), answer: reply(&[]), ..Script::default() });
        scene.write(scene.home.join(".codex/config.toml"), "model_provider = 'ollama'");
        scene.write(scene.home.join(".codex/auth.json"), login("user", LASTING).to_string());
        scene.write("palisade.toml", "review.model = 'gpt-oss:20b'");
        let ran = review(&scene, &["--strict"]).env("CODEX_OSS_PORT", model.port.to_string()).run();
        ran.passed().printed(&format!("for localhost:{}.", model.port));
        assert_eq!(model.requests()[0].1["model"], "gpt-oss:20b");
        assert!(!model.heard().to_lowercase().contains("authorization"));
    });
}

#[test]
fn a_login_is_refreshed_outside_and_the_models_commands_find_no_token() {
    offline(|install| {
        on_both_hosts(|scene| {
            install(scene);
            let fresh = login("user", LASTING)["tokens"].clone();
            let answer = reply(&[finding("EXT-1", "LOW", fresh["refresh_token"].as_str().unwrap())]);
            let command = "cat $HOME/auth.json /proc/*/environ".into();
            let model = Model::start(Script { command, answer, tokens: fresh.clone() });
            let url = format!("http://127.0.0.1:{}", model.port);
            let config = format!(
                "model_provider = 'scripted'\nchatgpt_base_url = '{url}'\n[model_providers.scripted]\n\
                 name = 'Scripted'\nbase_url = '{url}/v1'\nrequires_openai_auth = true"
            );
            scene.write(scene.home.join(".codex/config.toml"), config);
            let (file, expired) = (scene.home.join(".codex/auth.json"), login("user", 1));
            scene.write(&file, expired.to_string());
            let with = |path| {
                review(scene, &["--strict"]).env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", format!("{url}{path}")).run()
            };
            with("/gone").said("was not refreshed");
            assert_eq!(stored_login(scene), expired);

            model.reset();
            with("/token").passed().printed("Title: [redacted]");
            assert_eq!(stored_login(scene)["tokens"], fresh);
            assert_ne!(stored_login(scene)["last_refresh"], "2020-01-01T00:00:00Z");
            assert!(model.requests()[0].0.contains(&format!("Bearer {}", fresh["access_token"].as_str().unwrap())));
            let seen = model.command_output();
            assert!(seen.contains("access_token"), "{seen}");
            for name in ["id_token", "access_token", "refresh_token"] {
                assert!(!seen.contains(fresh[name].as_str().unwrap().rsplit('.').next().unwrap()), "{name} in {seen}");
            }
        });
    });
}

#[test]
fn the_model_receives_the_change() {
    offline(|install| {
        let scene = Scene::new();
        install(&scene);
        scene.commit_all();
        let line = made_up(12).to_lowercase().replace(char::is_numeric, " ");
        scene.write("spec.md", &line);
        let model = start_model(&scene, "true", reply(&[]), "");
        let launch =
            scene.palisade(["review", "--base", "HEAD", "--fail-on", "low"]).env("PATH", scene.path_with("bin"));
        launch.env("SCRIPTED_KEY", made_up(24)).run().passed();
        assert!(model.requests()[0].1["input"].to_string().contains(&format!("+{line}")));
    });
}

#[test]
fn a_dead_provider_is_an_error() {
    offline(|install| {
        let scene = Scene::new();
        install(&scene);
        use_model(&scene, "http://127.0.0.1:9", "");
        let ran = review(&scene, &["--strict", "--timeout", "1m"]).env("SCRIPTED_KEY", made_up(24)).run();
        ran.exited(2).printed("status: error (codex exited 1).").printed("codex said: ");
    });
}

#[test]
fn global_and_standalone_installs_are_recognised() {
    offline(|install| {
        let Some(scene) = Scene::on(Host::NATIVE, User::Root) else { return };
        install(&scene);
        scene.set_up(
            r#"packages=$(dirname "$(readlink -f ~/bin/codex)")/../..
            place() { mkdir -p "$(dirname "$2")"; cp -alT "$1" "$2" || cp -aT "$1" "$2"; }
            place "$packages/codex" ~/lib/node_modules/@openai/codex
            for native in "$packages"/codex-linux-*; do
                place "$native" ~/lib/node_modules/@openai/codex/node_modules/@openai/"${native##*/}"
                place "$native"/vendor/* ~/.codex/packages/standalone/current
            done"#,
        );
        for bin in ["lib/node_modules/@openai/codex/bin/codex.js", ".codex/packages/standalone/current/bin/codex"] {
            scene.write("palisade.toml", format!("review.bin = '{}'", scene.home.join(bin).display()));
            let model = start_model(&scene, "rg parser spec.md", reply(&[]), "");
            let report = review(&scene, &["--json"]).env("SCRIPTED_KEY", made_up(24)).run().json();
            assert_eq!(report["innerSandbox"], "read-only", "{report}");
            assert!(model.command_output().contains("Add a parser."));
            assert!(!scene.audit_records().pop().unwrap()["command"].to_string().contains("codex.js"));
        }
    });
}
