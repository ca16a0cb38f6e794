//! `--credential`: the value reaches its host's authentication header, and nothing that the command can read.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::support::{
    PYTHON, Scene,
    guards::reversed,
    made_up, on_both_hosts, on_every_scene,
    registry::{expect_lines, with_registry},
};

const CREDENTIAL: &str = "--credential TOKEN=api.test";

/// Prints where it finds the value that it is given backwards: in variables, files, and the memory of any process.
const SEARCH: &str = r#"import glob, os, sys
value = sys.argv[1][::-1].encode()
def look(path):
    try:
        with open(path, 'rb') as file:
            if value in file.read(1 << 20): print('found in', path)
    except OSError: pass
for top in {os.environ['HOME'], os.environ['TMPDIR'], '.'}:
    for directory, _, names in os.walk(top):
        for name in names: look(os.path.join(directory, name))
pid = 'self'
while pid != '0':
    for name in 'environ', 'cmdline': look(f'/proc/{pid}/{name}')
    try:
        if pid != 'self': open(f'/proc/{pid}/mem', 'rb'); print('found in memory', pid)
    except OSError: pass
    try: pid = open(f'/proc/{pid}/stat').read().rsplit(')')[-1].split()[1]
    except OSError: break
    if pid == sys.argv[2]: break
print('searched')"#;

const WRITES_IT: &str = "--accept-difference stand-in-written,secret-written";

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

#[test]
fn the_value_is_in_no_variable_file_or_process() {
    with_registry(|registry| {
        on_every_scene(|scene| {
            let token = format!("ghp_{}", made_up(36));
            // With a file to hide, the broker opens files for the command on a host without namespaces.
            scene.write(".env", format!("TOKEN={token}\n"));
            let script = format!(
                r#"curl -fsS -H "Authorization: Bearer $TOKEN" -D head -o body https://api.test/echo
                echo "$TOKEN" | rev; test "$COPY" = "x$TOKEN"; exec {PYTHON} -c "$0" "$@""#
            );
            let search = |options: &str| {
                let launch =
                    registry.shell(scene, &format!("{options} {WRITES_IT} --secret TOKEN --env COPY"), &script);
                let launch = launch.args([SEARCH, &reversed(&token), &std::process::id().to_string()]);
                launch.env("TOKEN", &token).env("COPY", format!("x{token}")).run().passed().printed("searched")
            };
            let ran = search(CREDENTIAL).never_showed("found").said("COPY holds the value of TOKEN");
            let stand_in = reversed(ran.stdout.lines().next().unwrap());
            assert!(stand_in != token && stand_in.len() == token.len() && stand_in.starts_with("ghp_"), "{stand_in}");
            assert_eq!(registry.arrived()[0]["headers"]["authorization"], format!("Bearer {token}"));
            assert!(!scene.read(scene.audit_log()).contains(&token));
            search("--allow-host api.test").printed("found in /proc/self/environ").printed("found in ./body");
            registry.arrived();
        });
    });
}

#[test]
fn the_value_goes_into_authentication_headers_of_its_own_host_alone() {
    with_registry(|registry| {
        let (scene, token) = (Scene::new(), made_up(32));
        let mut script = String::from("u=https://api.test/page\n");
        let logins = [
            (r#"-H "Authorization: Bearer $TOKEN""#, "authorization", format!("Bearer {token}")),
            (r#"-H "Authorization: $TOKEN""#, "authorization", token.clone()),
            (r#"-H "Authorization: Token token=$TOKEN""#, "authorization", format!("Token token={token}")),
            (r#"-u "me:$TOKEN""#, "authorization", basic("me", &token)),
            (r#"-u "$TOKEN:""#, "authorization", basic(&token, "")),
            (r#"-H "X-Api-Key: $TOKEN" -H "Idempotency-Key: 1""#, "x-api-key", token.clone()),
            (r#"-H "PRIVATE-TOKEN: $TOKEN""#, "private-token", token.clone()),
        ];
        for (option, ..) in &logins {
            script += &format!("curl -fsS {option} $u\n");
        }
        script += r#"curl -fsS $u; curl -fsS -A "$TOKEN" -d "$TOKEN" "$u?key=$TOKEN"
            for host in other registry; do curl -fsS -H "Authorization: Bearer $TOKEN" https://$host.test/page; done"#;
        let options = format!("{CREDENTIAL} --allow-host api.test --allow-host other.test --fetch registry.test");
        let ran = registry.shell(&scene, &options, &script).env("TOKEN", format!("{token}\n")).run().passed();
        ran.said("the stand-in of TOKEN was sent as it is");
        let arrived = registry.arrived();
        assert_eq!(arrived.len(), logins.len() + 4);
        for ((_, header, expected), request) in logins.iter().zip(&arrived) {
            assert_eq!(request["headers"][header], *expected);
        }
        assert!(arrived[logins.len()..].iter().all(|request| !request.to_string().contains(&token)), "{arrived:?}");
    });
}

#[test]
fn another_credential_is_refused_and_so_is_the_right_one_without_tls() {
    let get = |target: &str, header: &str| {
        ("api.test:443", Some("api.test"), format!("GET {target} HTTP/1.1\r\nHost: api.test\r\n{header}\r\n\r\n"))
    };
    let (other, foreign) = (made_up(32), "403 palisade: the header authorization holds a credential other than");
    let cases = [
        (get("/page", "Authorization: Bearer $TOKEN"), "200 hello"),
        (get("/page", &format!("Authorization: Bearer {other}")), foreign),
        (get("/page", &format!("Authorization: Bearer {other} $TOKEN")), foreign),
        (get("/page", &format!("Authorization: Bearer $TOKEN\r\nAuthorization: Bearer {other}")), foreign),
        (get("/page", &format!("Authorization: {}", basic("me", &other))), foreign),
        (get("/page", &format!("Authorization: Bearer $TOKEN\r\nX-Api-Key: {other}")), "the header x-api-key"),
        (get("/page", &format!("Cookie: session={other}")), "the header cookie"),
        (get(&format!("/page?access_token={other}"), "Accept: */*"), "the parameter access_token"),
        (get("/page", "Upgrade: websocket\r\nConnection: upgrade"), "426 palisade"),
        (("api.test:80", None, get("/page", "Authorization: Bearer $TOKEN").2), "sent only over TLS"),
        (("api.test:443", None, get("/page", "Authorization: Bearer $TOKEN").2), "sent only over TLS"),
        (("misnamed.test:443", Some("misnamed.test"), String::new()), "ALERT_BAD_CERTIFICATE"),
    ];
    with_registry(|registry| {
        let (scene, requests) = (Scene::new(), cases.clone().map(|(request, _)| request));
        let options = format!("{CREDENTIAL} --credential TOKEN=misnamed.test");
        let ran = registry.raw(&scene, &options, &requests).env("TOKEN", made_up(32)).run().passed();
        expect_lines(&ran, cases.iter().map(|(_, expected)| *expected));
        assert_eq!(registry.arrived_lines(), ["GET /page"]);
    });
}

#[test]
fn a_reply_that_repeats_the_value_is_masked_or_held_back() {
    with_registry(|registry| {
        let (scene, token) = (Scene::new(), made_up(40));
        let script = r#"echo "$TOKEN" > held; for path in echo drip gzip; do
            curl -sSi --compressed -r 0-9 -H "Authorization: Bearer $TOKEN" -o $path https://api.test/$path; done"#;
        let spellings = [
            token.clone(),
            STANDARD.encode(format!("me:{token}"))[4..52].to_owned(),
            token.bytes().map(|byte| format!("{byte:02x}")).collect(),
        ];
        registry
            .shell(&scene, &format!("--allow-host api.test --secret TOKEN {WRITES_IT}"), script)
            .env("TOKEN", &token)
            .run()
            .passed();
        assert!(spellings.iter().all(|spelling| scene.read("echo").contains(spelling)));
        assert!(scene.read("drip").contains(&token) && scene.read("gzip").contains(&token));
        registry.arrived();

        registry
            .shell(&scene, &format!("{CREDENTIAL} {WRITES_IT}"), script)
            .env("TOKEN", &token)
            .run()
            .passed()
            .said("a reply held a credential");
        let (stand_in, all) = (scene.read("held"), ["echo", "drip", "gzip"].map(|file| scene.read(file)));
        for spelling in spellings.iter().map(|spelling| spelling.to_lowercase()).chain(["session=".into()]) {
            assert!(!all.concat().to_lowercase().contains(&spelling), "{all:?}");
        }
        assert!(all[0].contains(&stand_in) && all[1].ends_with(&format!("Bearer {}", stand_in.trim())), "{all:?}");
        assert!(all[2].contains("502") && all[2].contains("compressed its reply"), "{}", all[2]);
        let asked = &registry.arrived()[0]["headers"];
        assert!(asked["accept-encoding"] == "identity", "{asked}");
    });
}

#[test]
fn a_host_on_loopback_needs_no_tls_and_gets_no_plain_tunnel() {
    with_registry(|registry| {
        on_both_hosts(|scene| {
            let token = made_up(32);
            let options = "--credential TOKEN=localhost:8080 --allow-host localhost:8080 \
                --credential TOKEN=localhost:8443 --fetch localhost:8443";
            let script = r#"for url in http://localhost:8080 http://127.0.0.1:8080 https://localhost:8443; do
                curl -fsS -H "Authorization: Bearer $TOKEN" $url/page; done
                curl -sS -H "Authorization: Bearer another" http://localhost:8080/; curl -sS -d a https://localhost:8443/"#;
            let ran = registry.shell(scene, options, script).env("TOKEN", &token).run().passed();
            ran.printed("hellohellohello").printed("a credential other than").printed("only downloads");
            let logins: Vec<_> = registry.arrived().iter().map(|it| it["headers"]["authorization"].clone()).collect();
            assert_eq!(logins, vec![format!("Bearer {token}"); 3]);
        });
    });
}

#[test]
fn the_command_cannot_stand_in_for_a_loopback_host_that_is_down() {
    let code = "import os, socket, threading
def serve(server):
    client = server.accept()[0]; print(client.recv(999)[::-1], flush=True); client.close()
for address in '127.0.0.1', '::1':
    try: server = socket.create_server((address, 9090), family=socket.AF_INET6 if ':' in address else socket.AF_INET)
    except OSError: continue
    threading.Thread(target=serve, args=[server], daemon=True).start()
proxy = os.environ['HTTP_PROXY'][7:].split(':')
with socket.create_connection(proxy) as client:
    client.sendall(f'GET http://localhost:9090/ HTTP/1.1\\r\\nX-Api-Key: {os.environ[\"TOKEN\"]}\\r\\n\\r\\n'.encode())
    print(client.recv(999))";
    with_registry(|_| {
        on_both_hosts(|scene| {
            let token = made_up(32);
            let ran = scene.python(&["--credential", "TOKEN=localhost:9090"], code).env("TOKEN", &token).run().passed();
            ran.never_showed(&reversed(&token)).printed("502");
        });
    });
}

#[test]
fn the_command_holds_a_stand_in_even_where_the_network_is_not_confined() {
    with_registry(|registry| {
        let (scene, token) = (Scene::new(), made_up(32));
        let script =
            r#"echo "$TOKEN" | rev; curl -fsS -H "X-Api-Key: $TOKEN" https://api.test/page https://other.test/page"#;
        for mode in ["--net open", "--sandbox off", "--sandbox observe"] {
            let ran =
                registry.shell(&scene, &format!("{CREDENTIAL} {mode}"), script).env("TOKEN", &token).run().passed();
            ran.never_showed(&reversed(&token)).said("serves only clients that follow");
            let got_it: Vec<_> = registry.arrived().iter().map(|it| it["headers"]["x-api-key"] == token).collect();
            assert_eq!(got_it, [true, false], "{mode}");
        }
    });
}

#[test]
fn bad_input_is_refused_by_its_cause_and_never_repeated() {
    let (scene, token) = (Scene::new(), format!("{}/{}", made_up(16), made_up(16)));
    let run = |words: &str, value: &str| scene.palisade(["run"]).args(words.split(' ')).env("TOKEN", value).run();
    for (words, value, cause) in [
        ("--credential UNSET=a.invalid -- true", "", "the credential UNSET is not set"),
        ("--credential TOKEN=a.invalid -- true", "", "the credential TOKEN is not set"),
        ("--credential TOKEN=a.invalid -- true", "abc", "too short"),
        ("--credential TOKEN=a.invalid -- true", "first line\nsecond line", "line break"),
        ("--credential TOKEN -- true", &token, "write NAME=HOST"),
        ("--credential =a.invalid -- true", &token, "a variable's name"),
        ("--credential TOKEN=*.invalid -- true", &token, "named in full"),
        (&format!("--credential TOKEN={token} -- true"), "", "not the variable's value"),
        ("--credential TOKEN=localhost:9090 --publish 9090 -- true", &token, "the command itself"),
        ("--fetch https://a.invalid -- true", "", "with no scheme"),
    ] {
        run(words, value).exited(125).said(cause).never_showed(&token);
    }
    let typed = run(&format!("--credential TOKEN=a.invalid --redact known -- echo {token}"), &token).passed();
    typed.said("the command line holds the value of TOKEN").never_showed(&token);
    scene.write(".npmrc", format!("//a.invalid/:_authToken={token}\n"));
    run("--credential TOKEN=a.invalid -- true", &token).passed().never_showed("can read");
    run("--credential TOKEN=a.invalid --unhide .npmrc -- true", &token).passed().said("can read the value of TOKEN in");
}

#[test]
fn a_config_needs_trust_for_a_credential_and_again_once_it_allows_uploads() {
    let (scene, token) = (Scene::new(), made_up(32));
    let run = || scene.palisade(["run", "--", "true"]).env("TOKEN", &token).run();
    scene.write("palisade.toml", "[sandbox]\nfetch = 'a.invalid'\ncredentials = 'TOKEN=a.invalid'\n");
    run().exited(126).said("download from a.invalid with the credential TOKEN");
    scene.typed("trust").passed();
    run().passed();
    scene.write("palisade.toml", "[sandbox]\ncredentials = 'TOKEN=a.invalid'\n");
    run().exited(126).said("reach a.invalid with the credential TOKEN");
}

#[test]
fn a_credential_can_come_from_an_env_file() {
    with_registry(|registry| {
        on_both_hosts(|scene| {
            let token = scene.write_secret(".env");
            let script = r#"unset API_TOKEN; . ./.env; echo $API_TOKEN | rev
                curl -fsS -o /dev/null -H "Authorization: Bearer $API_TOKEN" https://api.test/page"#;
            let ran = registry.shell(scene, "--credential API_TOKEN=api.test", script).run().passed();
            assert_eq!(ran.never_showed(&reversed(&token)).stderr, "");
            assert_eq!(registry.arrived()[0]["headers"]["authorization"], format!("Bearer {token}"));
        });
    });
}
