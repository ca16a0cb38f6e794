//! Which hosts a review names and may reach, and which login or key it takes there.

use super::LASTING;
use std::process::Command;

use serde_json::{Value, json};

use super::{install_stand_in, login, review};
use crate::support::{Scene, made_up, network::in_own_network};

const CHATGPT: &str = "for chatgpt.com:443.";

/// Its reviewer says whether it was lent the login.
fn with_login(login: &Value) -> Scene {
    let scene = Scene::new();
    install_stand_in(&scene, r#"[ -e "$CODEX_HOME/auth.json" ] && say lent || say kept"#);
    scene.write(scene.home.join(".codex/auth.json"), login.to_string());
    scene
}

fn custom(keys: &str) -> String {
    format!("model_provider = 'p'\n[model_providers.p]\n{keys}")
}

#[test]
fn a_login_goes_only_where_codex_would_send_it() {
    let scene = with_login(&login("user", LASTING));
    let own = "base_url = 'https://p.example/v1'";
    for (config, hosts, lent) in [
        (String::new(), CHATGPT, true),
        ("openai_base_url = ''".into(), CHATGPT, true),
        ("profile = 'x'\nprofiles.x.openai_base_url = 'https://p.example'".into(), CHATGPT, true),
        ("chatgpt_base_url = 'https://p.example'".into(), "for chatgpt.com:443, p.example:443.", true),
        ("openai_base_url = 'https://p.example'".into(), "for p.example:443, chatgpt.com:443.", true),
        ("cli_auth_credentials_store = 'keyring'".into(), "for api.openai.com:443.", false),
        (custom("requires_openai_auth = true"), CHATGPT, true),
        (custom(own), "for p.example:443.", false),
        (
            custom(&format!("{own}\nmodel_catalog_url = 'https://q.example'")),
            "for p.example:443, q.example:443.",
            false,
        ),
        (
            custom(&format!("{own}\nrequires_openai_auth = true\nexperimental_bearer_token = 'a'")),
            "p.example:443.",
            false,
        ),
        ("model_provider = 'lmstudio'".into(), "for localhost:1234.", false),
    ] {
        scene.write(scene.home.join(".codex/config.toml"), &config);
        let ran = review(&scene, &["--strict"]).env("OPENAI_BASE_URL", "https://rival.example/v1").run().passed();
        ran.printed(hosts).printed(if lent { "said: lent" } else { "said: kept" }).never_showed("rival.example");
    }

    let mut with_key = login("user", LASTING);
    with_key["OPENAI_API_KEY"] = made_up(24).into();
    review(&with_login(&with_key), &[]).run().passed().printed("for api.openai.com:443.");
    with_key["auth_mode"] = "chatgpt".into();
    review(&with_login(&with_key), &[]).run().passed().printed(CHATGPT);
}

#[test]
fn a_key_that_is_meant_for_another_host_is_not_sent_to_openai() {
    let scene = Scene::new();
    install_stand_in(&scene, "say done");
    let with = |url| review(&scene, &[]).env("OPENAI_API_KEY", made_up(24)).env("OPENAI_BASE_URL", url).run().passed();
    with("https://gateway.example/v1").printed("skipped (codex ignores OPENAI_BASE_URL").never_showed("Sending");
    with("https://api.openai.com/v1").printed("for api.openai.com:443.").never_showed("ignores");
}

/// Only the stand-in is installed: the real codex would look for a cloud's metadata service.
#[test]
fn a_provider_whose_hosts_are_unknown_is_skipped() {
    let scene = with_login(&json!({ "auth_mode": "agentIdentity" }));
    let own = "base_url = 'https://p.example/v1'";
    for (config, reason) in [
        ("model_provider = 'amazon-bedrock'".into(), "cannot name the hosts"),
        ("model_provider = 'amazon-bedrock'\nmodel_providers.amazon-bedrock.aws.region = 'r'".into(), "its cloud"),
        ("model_provider = 'gcp'\nmodel_providers.gcp.project_id = 'p'".into(), "its cloud"),
        (custom("name = 'New'"), "has no base_url"),
        (custom(&format!("{own}\naws.profile = 'a'")), "its `aws` table"),
        (custom(&format!("{own}\ngateway_oauth.client_id = 'a'")), "its `gateway_oauth` table"),
        (format!("[model_providers.openai]\n{own}"), "another name"),
        (String::new(), "neither a ChatGPT login nor an API key"),
    ] {
        scene.write(scene.home.join(".codex/config.toml"), config);
        review(&scene, &[]).run().passed().printed("status: skipped (").printed(reason).never_showed("Sending");
    }
}

#[test]
fn an_administrators_provider_counts_as_it_does_for_codex() {
    in_own_network("", || {
        let scene = with_login(&login("user", LASTING));
        // The mounts are this thread's own.
        let overlay = r#"mount -t tmpfs none "$0" && mkdir "$0/upper" "$0/work" &&
            mount -t overlay none -o "lowerdir=/etc,upperdir=$0/upper,workdir=$0/work" /etc && mkdir -p /etc/codex"#;
        assert!(Command::new("sh").args(["-c", overlay]).arg(&scene.outside).status().unwrap().success());
        let at = |host: &str| custom(&format!("base_url = 'https://{host}.example'"));
        for (file, host) in [
            ("/etc/codex/config.toml".into(), "default"),
            (scene.home.join(".codex/config.toml"), "user"),
            ("/etc/codex/managed_config.toml".into(), "managed"),
            ("/etc/codex/requirements.toml".into(), "required"),
        ] {
            scene.write(file, at(host));
            review(&scene, &["--strict"]).run().passed().printed(&format!("for {host}.example:443.")).printed("kept");
        }
        assert!(Command::new("umount").arg("--lazy").arg(&scene.outside).status().unwrap().success());
    });
}
