//! When `--fetch` is proposed, and when only `--allow-host` would do.

use serde_json::Value;

use crate::support::{
    Scene,
    network::{REMOTE, greet_on},
    registry::{expect_lines, with_registry},
};

fn flags_for_hosts(result: &Value) -> Vec<&str> {
    let denials = result["denials"].as_array().unwrap().iter().filter(|denial| denial["operation"] == "connect");
    let mut flags: Vec<_> = denials.filter_map(|denial| denial["suggestion"].as_str()).collect();
    flags.sort_unstable();
    flags.dedup();
    flags
}

#[test]
fn observe_proposes_fetch_for_a_host_that_was_only_read_from() {
    with_registry(|registry| {
        let scene = Scene::new();
        let script = "curl -fsS https://registry.test/page http://registry.test/page https://api.test/page https://other.test/page
            curl -fsS -d a https://api.test/up http://other.test/up; curl -fsSk https://stranger.test/page";
        let observed = registry.shell(&scene, "--json --sandbox observe", script).run().passed();
        let result = observed.said(r#"fetch = ["registry.test"]"#).json();
        let flags = flags_for_hosts(&result);
        let others = ["api", "other", "stranger"].map(|name| format!("--allow-host {name}.test"));
        assert_eq!(flags, [&others[0], &others[1], &others[2], "--fetch registry.test"]);
        let arrived = registry.arrived_lines();
        let confined = registry.shell(&scene, &format!("--json {}", flags.join(" ")), script).run().passed().json();
        assert_eq!((&confined["stdout"], registry.arrived_lines()), (&result["stdout"], arrived));
    });
}

#[test]
fn observe_lets_through_what_fetch_would_refuse() {
    with_registry(|registry| {
        greet_on((REMOTE, 2222), "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nraw");
        let scene = Scene::new();
        let upgrade = "GET / HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n";
        let requests = [("api.test:443", Some("api.test"), upgrade.into()), ("other.test:2222", None, "\0".into())];
        let ran = registry.raw(&scene, "--sandbox observe --fetch api.test", &requests).run().passed();
        expect_lines(&ran, ["101 PING", "200 raw"].into_iter());
        ran.said("--allow-host api.test --allow-host other.test:2222").never_showed("--fetch");

        let pinned = format!("curl -fsS --cacert {} https://api.test/page", registry.authority().display());
        let ran = registry.shell(&scene, "--sandbox observe", &format!("{pinned} || {pinned}")).run().passed();
        ran.printed("hello").said("--allow-host api.test; its client left").never_showed("--fetch");
        registry.shell(&scene, "--sandbox observe --allow-host api.test", &pinned).run().passed();
    });
}

#[test]
fn a_failed_install_proposes_fetch_unless_it_shows_an_upload() {
    with_registry(|registry| {
        let scene = Scene::new();
        for (script, flag) in [
            ("curl -fsS https://registry.test/page", "--fetch registry.test"),
            ("curl -fsS http://registry.test/page", "--fetch registry.test"),
            ("curl -sS http://api.test/page; curl -fsS -d a http://api.test/up", "--allow-host api.test"),
            ("curl -fsS -X PUT https://api.test/up", "--allow-host api.test"),
        ] {
            assert_eq!(
                flags_for_hosts(&registry.shell(&scene, "--json --install", script).run().failed().json()),
                [flag]
            );
            assert_eq!(registry.arrived_lines(), [""; 0]);
            registry.shell(&scene, &format!("--install {flag}"), script).run().passed();
            registry.arrived();
        }
    });
}
