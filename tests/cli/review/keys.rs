//! The provider gets its API key, and the model's commands cannot read it.

use super::LASTING;
use serde_json::json;

use super::{
    install_stand_in, login,
    model::{Model, Script},
    real::offline,
    reply, review,
};
use crate::support::{Host, Scene, User, made_up, on_both_hosts};

/// Names each place that holds a key. The keys come in halves: the proxy masks a whole one in what the model says.
fn search(keys: &[&String]) -> String {
    let patterns: Vec<_> = keys.iter().map(|key| format!("-e '{}'$nothing'{}'", &key[..4], &key[4..])).collect();
    format!(
        r#"env | grep -qF {0} && echo found in variables
        grep -rlsaF -D skip {0} /proc/[0-9]*/environ "$HOME" "$TMPDIR" . ../home/.codex | sed 's/^/found in /'
        echo searched"#,
        patterns.join(" ")
    )
}

#[test]
fn openai_gets_the_key_over_tls_and_the_model_finds_it_nowhere() {
    offline(|install| {
        let key = format!("sk-proj-{}", made_up(48));
        let script = Script { command: search(&[&key]), answer: reply(&[]), ..Script::default() };
        let (model, authority) = Model::start_as("api.openai.com", script);
        for (host, user, variable) in [
            (Host::NATIVE, User::Unprivileged, None),
            (Host::DOCKER, User::Unprivileged, Some("OPENAI_API_KEY")),
            (Host::DOCKER, User::Root, Some("CODEX_API_KEY")),
        ] {
            let Some(scene) = Scene::on(host, user) else { continue };
            install(&scene);
            model.reset();
            let authority = scene.write(scene.home.join("authority.pem"), &authority);
            let launch = review(&scene, &["--strict", "--json"]).env("CODEX_CA_CERTIFICATE", authority);
            let launch = launch.env("OPENAI_ORGANIZATION", "org-1").env("OPENAI_PROJECT", "proj-1");
            if variable.is_none() {
                scene.write(scene.home.join(".codex/auth.json"), json!({ "OPENAI_API_KEY": key }).to_string());
            }
            let ran = launch.env(variable.unwrap_or("UNRELATED"), &key).run().passed().never_showed(&key);
            assert!(!ran.stderr.contains("can read"), "{}", ran.stderr);
            for header in [&format!("Bearer {key}"), "openai-organization: org-1", "openai-project: proj-1"] {
                assert!(model.requests().iter().all(|(head, _)| head.contains(header)), "no {header}");
            }
            let output = model.command_output();
            assert!(output.contains("searched") && !output.contains("found"), "{output}");
            let log = scene.read(scene.audit_log());
            assert!(log.contains("/v1/responses") && !log.contains(&key));
        }
    });
}

#[test]
fn keys_in_the_config_get_stand_ins_unless_one_is_in_the_url() {
    offline(|install| {
        let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
        install(&scene);
        let [token, fixed, named] = [(); 3].map(|()| made_up(32));
        let command = search(&[&token, &fixed, &named]);
        let model = Model::start(Script { command, answer: reply(&[]), ..Script::default() });
        let config = format!(
            "model_provider = 'p'\n[model_providers.p]\nname = 'P'\nbase_url = 'http://127.0.0.1:{}/v1'\n\
             experimental_bearer_token = '{token}'\nenv_http_headers.api-key = 'P_KEY'\n\
             http_headers = {{ X-Gateway-Auth = 'Bearer {fixed}', X-Team = 'blue' }}\n",
            model.port
        );
        let in_the_url = format!("query_params.key = '{named}'");
        for (more, is_readable) in [("", false), (&in_the_url, true)] {
            model.reset();
            scene.write(scene.home.join(".codex/config.toml"), config.clone() + more);
            let ran = review(&scene, &["--strict"]).env("P_KEY", &named).run().passed();
            let head = &model.requests()[0].0;
            for header in [format!("Bearer {token}"), format!("Bearer {fixed}"), format!("api-key: {named}")] {
                assert!(head.contains(&header) && head.contains("x-team: blue"), "no {header} in {head}");
            }
            let output = model.command_output();
            assert!(output.contains("searched") && output.contains("found") == is_readable, "{output}");
            assert_eq!(ran.stderr.contains("can read that key too, since the URL holds one"), is_readable);
        }
    });
}

/// The stand-in for codex searches with codex's own rights, which the model's commands can never exceed.
#[test]
fn codex_itself_holds_a_key_only_where_no_stand_in_would_work() {
    on_both_hosts(|scene| {
        let (key, short) = (made_up(32), "k3y9Z".to_owned());
        let custom =
            |url| format!("model_provider = 'p'\nmodel_providers.p = {{ base_url = '{url}', env_key = 'P_KEY' }}");
        let mut with_key = login("user", LASTING);
        (with_key["auth_mode"], with_key["OPENAI_API_KEY"]) = ("chatgpt".into(), key.clone().into());
        scene.write(scene.home.join(".codex/auth.json"), with_key.to_string());
        for (config, key, obstacle) in [
            (custom("https://p.example"), &key, None),
            (String::new(), &key, None),
            (custom("http://p.example"), &key, Some("without TLS")),
            (custom("https://p.example"), &short, Some("too short")),
        ] {
            install_stand_in(scene, &format!("say \"$({})\"", search(&[key])));
            scene.write("no-inner-sandbox", "");
            scene.write(scene.home.join(".codex/config.toml"), &config);
            let ran = review(scene, &["--strict"]).env("P_KEY", key).run().passed().printed("searched");
            match obstacle {
                Some(obstacle) => ran.printed("found in variables").said(obstacle),
                None => ran.never_showed("found").never_showed("can read"),
            };
        }
    });
}
