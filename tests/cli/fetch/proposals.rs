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
        scene.write("upload", "x".repeat(64 << 10));
        let script = "curl -fsS https://registry.test/page http://registry.test/page https://other.test/page
            curl -fsS -d @upload https://api.test/up; curl -fsS -d a http://other.test/up";
        let observed = registry.shell(&scene, "--json --sandbox observe", script).run().passed();
        let result = observed.said(r#"fetch = ["registry.test"]"#).json();
        let flags = flags_for_hosts(&result);
        assert_eq!(flags, ["--allow-host api.test", "--allow-host other.test", "--fetch registry.test"]);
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
        ran.said("--allow-host other.test:2222").never_showed("--fetch");

        let pinned = format!("curl -fsS --cacert {} https://api.test/page", registry.authority().display());
        // A client that trusts only the real authority would notice if the proxy read inside TLS.
        registry.shell(&scene, "--sandbox observe", &pinned).run().passed().printed("hello");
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
