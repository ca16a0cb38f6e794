//! `--fetch`: what passes, what never arrives, and what is said of it.

mod proposals;
mod tools;

use serde_json::json;

use crate::support::{
    Scene, made_up,
    network::{REMOTE, greet_on},
    on_every_scene,
    registry::{Raw, expect_lines, with_registry},
};

const FETCH: &str = "--fetch registry.test";
const GIT_TYPE: &str = "Content-Type: application/x-git-upload-pack-request";

/// To `registry.test`, over TLS.
fn request(line: &str, headers: &str, body: &str) -> Raw<'static> {
    let length = if body.is_empty() { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
    let headers = headers.lines().map(|line| format!("{line}\r\n")).collect::<String>();
    let host = if headers.contains("Host: ") { "" } else { "Host: registry.test\r\n" };
    ("registry.test:443", Some("registry.test"), format!("{line} HTTP/1.1\r\n{host}{headers}{length}\r\n{body}"))
}

#[test]
fn curl_downloads_and_its_uploads_never_arrive() {
    with_registry(|registry| {
        on_every_scene(|scene| {
            let urls = format!("https://registry.test/page http://registry.test/page https://{REMOTE}/page");
            let options = format!("{FETCH} --fetch {REMOTE}");
            let downloads = registry.shell(scene, &options, &format!("curl -fsS {urls}")).run().passed();
            assert_eq!((&*downloads.stdout, &*downloads.stderr), ("hellohellohello", ""));
            assert_eq!(registry.arrived_lines(), ["GET /page"; 3]);

            let upload =
                "head -c 900000 /dev/zero | curl -sS --data-binary @- https://registry.test/up http://registry.test/up";
            let refused = registry.shell(scene, &format!("--json {FETCH}"), upload).run().passed().json();
            assert_eq!(refused["stdout"].as_str().unwrap().matches("--fetch allows only downloads").count(), 2);
            assert_eq!(refused["denials"][0]["target"], "POST registry.test:443/up");
            assert_eq!(refused["denials"][0]["suggestion"], "--allow-host registry.test");
            assert_eq!(registry.arrived_lines(), [""; 0]);
            registry.shell(scene, &format!("{FETCH} --allow-host registry.test"), upload).run().passed();
            assert_eq!(registry.arrived_lines(), ["POST /up"; 2]);
        });
    });
}

#[test]
fn nothing_but_a_download_reaches_the_server() {
    let post_to_git = |path: &str, body: &str| request(&format!("POST {path}"), GIT_TYPE, body);
    let unencrypted = |text: &str| ("registry.test:443", None, text.to_owned());
    let (refused, elsewhere) = ("403 palisade: --fetch allows only downloads", "names another host");
    let cases = [
        (request("GET /page", "Content-Length: 0", ""), "200 hello"),
        (request("HEAD /page", "Host: REGISTRY.test.:443", ""), "200"),
        (request("GET https://registry.test/page", "Upgrade: h2c\nConnection: upgrade", ""), "200 hello"),
        (("registry.test:80", None, "GET /page HTTP/1.0\r\n\r\n".into()), "200 hello"),
        (request("PUT /up", "", "data"), refused),
        (request("DELETE /page", "", ""), refused),
        (request("OPTIONS *", "", ""), refused),
        (request("get /page", "", ""), refused),
        (request("CONNECT registry.test:443", "", ""), refused),
        (request("GET /page", "", "data"), "has a body"),
        (
            (
                "registry.test:80",
                None,
                "GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n".into(),
            ),
            "has a body",
        ),
        (request("GET /page", "Upgrade: websocket\nConnection: upgrade", ""), "an upgrade"),
        (request("GET /page", "X-HTTP-Method-Override: PUT", ""), "another method"),
        (request("GET /page?a=b&%5Fmethod=PUT", "", ""), "another method"),
        (post_to_git("/a.git/git-upload-pack", "not git's"), "not that of a git fetch"),
        (post_to_git("/a.git/git-receive-pack", "0000"), refused),
        (post_to_git("/up?/git-upload-pack", "0000"), refused),
        (post_to_git("/up;/git-upload-pack", "0000"), refused),
        (request("GET /page", "Host: other.test", ""), elsewhere),
        (request("GET /page", "Host: registry.test:8443", ""), elsewhere),
        (request("GET /page", "Host: registry.test\nHost: other.test", ""), elsewhere),
        (request("GET /page", "Host: registry.test\nX-Forwarded-Host: other.test", ""), elsewhere),
        (request("GET https://other.test/page", "", ""), elsewhere),
        (("registry.test:443", Some("other.test"), request("GET /page", "", "").2), "ALERT_ACCESS_DENIED"),
        (request(&format!("GET /{}", "a".repeat(9000)), "", ""), "414 palisade: the path and query are over 8 KiB"),
        (request("GET /page", "Content-Length: 0\nContent-Length: 4", ""), "400"),
        (request("GET /a b", "", ""), "400"),
        (unencrypted("SSH-2.0-client\r\n"), "400"),
        (unencrypted("\0\0\0\x08binary"), "closed"),
        (unencrypted("\x16 is no TLS greeting"), "closed"),
        (("registry.test:2222", None, String::new()), "closed"),
        (("registry.test:8443", None, String::new()), "CONNECT 403"),
    ];
    with_registry(|registry| {
        greet_on((REMOTE, 2222), "SSH-2.0-server\r\n");
        let (scene, requests) = (Scene::new(), cases.clone().map(|(request, _)| request));
        let ran = registry.raw(&scene, &format!("{FETCH} --fetch registry.test:2222"), &requests).run().passed();
        expect_lines(&ran, cases.iter().map(|(_, expected)| *expected));
        ran.said("registry.test:2222; allow it with --allow-host registry.test:2222; only HTTP/1.1 passes");
        let arrived = registry.arrived();
        assert_eq!(arrived.len(), 4, "{arrived:?}");
        for request in arrived {
            assert_eq!((&request["path"], &request["headers"]), (&json!("/page"), &json!({ "host": "registry.test" })));
        }
    });
}

#[test]
fn a_server_must_prove_its_name_and_a_client_must_trust_the_bundle() {
    with_registry(|registry| {
        let scene = Scene::new();
        for (host, fault) in [("misnamed.test", "not valid for name"), ("stranger.test", "UnknownIssuer")] {
            let script = format!("curl -sSk https://{host}/page");
            registry
                .shell(&scene, &format!("--fetch {host}"), &script)
                .run()
                .failed()
                .said("cannot be verified")
                .said(fault);
            assert_eq!(registry.arrived_lines(), [""; 0]);
            registry.shell(&scene, &format!("--allow-host {host}"), &script).run().passed().printed("hello");
            assert_eq!(registry.arrived_lines(), ["GET /page"]);
        }
        let script = "curl -sS https://registry.test/page";
        scene.shell(&["--fetch", "registry.test"], script).run().failed().said("name that in SSL_CERT_FILE");
        let pinned = format!("{script} --cacert {}", registry.authority().display());
        registry.shell(&scene, FETCH, &pinned).run().failed().said("the client did not accept the run's certificate");

        let damaged = scene.write("damaged.pem", "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n");
        let launch = registry.shell(&scene, FETCH, script).env("SSL_CERT_FILE", damaged);
        launch.run().exited(125).said("damaged.pem is damaged");

        // As an editor on Windows saves it, and named for another tool.
        let text = std::fs::read_to_string(registry.authority()).unwrap().replace('\n', "\r\n");
        let file = scene.write(scene.outside.join("roots.pem"), format!("\u{feff}{text}"));
        scene.shell(&["--fetch", "registry.test"], script).env("NODE_EXTRA_CA_CERTS", file).run().passed();
    });
}

#[test]
fn other_hosts_keep_their_own_certificates_and_the_authority_is_new_for_each_run() {
    with_registry(|registry| {
        let scene = Scene::new();
        let script = r#"for host in registry other; do curl -sSv https://$host.test/page 2>&1 | grep issuer:; done
            ! grep -rl PRIVATE "$TMPDIR"; grep -c BEGIN "$SSL_CERT_FILE""#;
        let [first, second] = [(); 2]
            .map(|()| registry.shell(&scene, &format!("{FETCH} --allow-host other.test"), script).run().passed());
        let lines: Vec<_> = first.stdout.lines().collect();
        assert!(lines[0].contains("CN=Palisade run") && lines[1].ends_with("CN=ca"), "{lines:?}");
        assert!(lines.len() == 3 && lines[2].parse::<u32>().unwrap() > 20, "the system's roots are there: {lines:?}");
        assert!(!second.stdout.contains(lines[0]));
        let unused = registry.shell(&scene, "--allow-host other.test", r#"ls -A "$TMPDIR"; env"#).run().passed();
        unused.never_showed("palisade-roots");
    });
}

#[test]
fn a_connection_is_kept_and_renewed_and_each_request_is_audited() {
    with_registry(|registry| {
        let (scene, secret) = (Scene::new(), made_up(24));
        let script = r#"u=https://registry.test; curl -sSL $u/page "$u/page?k=$A_SECRET" $u/last $u/page $u/away || curl -sS -X PUT $u/up"#;
        let options = format!("{FETCH} --secret A_SECRET");
        let ran = registry.shell(&scene, &options, script).env("A_SECRET", &secret).run().passed();
        ran.printed("hellohellolasthello").said("--allow-host other.test");
        let ports: Vec<_> = registry.arrived().iter().map(|request| request["port"].clone()).collect();
        assert!(ports[0] == ports[2] && ports[2] != ports[3] && ports[3] == ports[4], "{ports:?}");

        let records = scene.audit_records();
        let requests = records.iter().filter(|record| record["phase"] == "http");
        let requests: Vec<_> =
            requests.map(|it| json!([it["decision"], it["method"], it["host"], it["path"]])).collect();
        let paths = ["/page", "/page?k=[redacted]", "/last", "/page", "/away"];
        let mut expected = Vec::from(paths.map(|path| json!(["allow", "GET", "registry.test:443", path])));
        expected.push(json!(["deny", "PUT", "registry.test:443", "/up"]));
        assert_eq!(requests, expected);
        scene.typed("audit verify").passed();
        let shown = scene.typed(&format!("audit show --run {}", records[0]["runId"])).passed();
        shown.printed("passed").printed("PUT registry.test:443/up (not sent: ").never_showed("cannot be read");
    });
}

#[test]
fn the_address_checks_and_an_upstream_proxy_still_apply() {
    with_registry(|registry| {
        let scene = Scene::new();
        let inner = "curl -fsS https://inner.test/page";
        registry.shell(&scene, "--fetch inner.test", inner).run().failed().said("also add --fetch 127.0.0.9");
        registry.shell(&scene, "--fetch inner.test --fetch 127.0.0.9", inner).run().passed().printed("hello");
        registry.arrived();

        let script = "curl -sS https://far.test/page; curl -sS http://far.test/a; curl -sS -d a https://far.test/up";
        let launch = registry.shell(&scene, "--fetch far.test", script).env("all_proxy", "http://127.0.0.1:8080");
        launch.run().passed().printed("hello").printed("only downloads");
        let expected = ["CONNECT far.test:443", "GET /page", "GET http://far.test/a", "CONNECT far.test:443"];
        assert_eq!(registry.arrived_lines(), expected);
    });
}

#[test]
fn a_reply_may_end_with_its_connection_and_one_that_is_cut_short_fails() {
    with_registry(|registry| {
        let (scene, token) = (Scene::new(), made_up(32));
        for options in [FETCH, "--credential TOKEN=registry.test"] {
            let script = "curl -sS https://registry.test/unframed; curl -sI https://registry.test/page
                ! curl -s https://registry.test/cut";
            let ran = registry.shell(&scene, options, script).env("TOKEN", &token).run().passed();
            assert!(
                ran.stdout.starts_with("part") && ran.stdout.to_lowercase().contains("content-length: 5"),
                "{ran:?}"
            );
        }
    });
}

#[test]
fn a_server_that_wants_a_client_certificate_needs_a_plain_tunnel() {
    with_registry(|registry| {
        let (scene, keys) = (Scene::new(), registry.directory.path().display());
        let script = format!("curl -fsS --cert {keys}/mutual.pem --key {keys}/mutual.key https://api.test:9443/page");
        let run = |options: &str| registry.shell(&scene, &format!("--read {keys} {options}"), &script).run();
        run("--fetch api.test:9443").failed().said("--allow-host api.test:9443; the server hung up after it asked");
        run("--allow-host api.test:9443").passed().printed("hello");
    });
}
