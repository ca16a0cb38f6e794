//! Going round the proxy is no way round `--fetch` or `--credential`.

use std::process::Stdio;

use super::{NAMESERVER, first_line};
use crate::support::{
    PYTHON, Ran, made_up,
    network::{REMOTE, serve_names},
    on_both_hosts,
    registry::with_registry,
};

/// Connects by itself, and splits its upload so that the first bytes name no host.
const HESITANT: &str = "import socket, sys, time
client = socket.create_connection((sys.argv[1], 80)); client.send(b'POST /up HTTP/1.1\\r\\n'); time.sleep(0.1)
client.send(b'Host: api.test\\r\\nContent-Length: 1\\r\\n\\r\\nx'); print(client.recv(12).decode())";

#[test]
fn a_client_that_ignores_the_proxy_downloads_and_cannot_upload() {
    with_registry(|registry| {
        serve_names(NAMESERVER, "", &[("mirror.test", REMOTE)]);
        on_both_hosts(|scene| {
            // Three of these share an address in /etc/hosts, and the fourth is looked up.
            let options = "--allow-host registry.test:80 --fetch api.test --fetch other.test:443 --fetch mirror.test";
            let script = format!(
                r#"for url in https://api.test http://api.test https://other.test http://mirror.test; do
                    curl --noproxy '*' -fsS $url/page; curl --noproxy '*' -sS -d x -o /dev/null -w ' %{{http_code}}\n' $url/up
                done
                {PYTHON} -c "$0" api.test; {PYTHON} -c "$0" mirror.test
                curl --noproxy '*' -fsS -d x -o /dev/null http://registry.test/granted"#
            );
            let ran = registry.shell(scene, options, &script).args([HESITANT]).run().passed();
            assert!(ran.stdout.starts_with(&"hello 403\n".repeat(4)), "{ran:?}");
            assert_eq!(ran.stdout.matches("HTTP/1.1 4").count(), 2, "{ran:?}");
            assert_eq!(registry.arrived_lines(), [&["GET /page"; 4][..], &["POST /granted"]].concat());

            let by_address = format!("curl --noproxy '*' -fsS -d x -H 'Host: mirror.test' http://{REMOTE}/up");
            registry.shell(scene, "--fetch mirror.test", &by_address).run().failed();
            registry.shell(scene, "--fetch api.test", &by_address).run().failed();
            assert_eq!(registry.arrived_lines(), [""; 0]);
        });
    });
}

#[test]
fn a_proxy_that_holds_a_credential_serves_no_other_process_even_of_the_same_user() {
    with_registry(|registry| {
        on_both_hosts(|scene| {
            for network in ["--net loopback", "--net open", "--sandbox off"] {
                let script =
                    r#"echo $http_proxy $TOKEN; read go || curl -fsS -H "X-Api-Key: $TOKEN" https://api.test/page"#;
                let launch =
                    registry.shell(scene, &format!("--redact off --credential TOKEN=api.test {network}"), script);
                let mut child = launch.env("TOKEN", made_up(32)).with(|it| it.stdin(Stdio::piped())).spawn();
                let line = first_line(&mut child);
                let (proxy, stand_in) = line.split_once(' ').unwrap();
                let header = format!("X-Api-Key: {stand_in}");
                scene.program(["curl", "-ksS", "-x", proxy, "-H", &header, "https://api.test/stolen"]).run().failed();
                drop(child.stdin.take());
                Ran::of(child).passed().printed("hello");
                assert_eq!(registry.arrived_lines(), ["GET /page"], "{network}");
            }
        });
    });
}
