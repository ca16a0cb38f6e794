//! Clients of the proxy, and `--fetch @registries`.

use crate::support::{PYTHON, installed, made_up, on_both_hosts, registry::with_registry, tool};

#[test]
fn wget_trusts_the_proxy_and_no_client_is_given_what_breaks_it() {
    if !installed("wget") {
        return;
    }
    with_registry(|registry| {
        on_both_hosts(|scene| {
            let run =
                |options: &str, script| registry.shell(scene, &format!("--fetch registry.test {options}"), script);
            run("", "wget -qO- https://registry.test/page").run().passed().printed("hello");
            let own = scene.write("wgetrc", "quiet = on\n");
            assert_eq!(run("", "wget -O- https://registry.test/page").env("WGETRC", own).run().passed().stderr, "");
            run("", r#"cmp "$HEX_CACERTS_PATH" "$SSL_CERT_FILE"; test -z "$NODE_USE_ENV_PROXY""#).run().passed();
            run("--profile zig", r#"test -z "$https_proxy"; curl -sS https://registry.test/page"#)
                .run()
                .passed()
                .printed("hello");
        });
    });
}

#[test]
fn a_session_keeps_its_own_authority_and_others_trust_the_proxy() {
    let Some(tools) = tool("python") else { return };
    let code = "import requests
print(requests.get('https://registry.test/page').text)
session = requests.Session(); session.verify = 'stranger.pem'
print(session.get('https://stranger.test/page').text)";
    with_registry(|registry| {
        on_both_hosts(|scene| {
            let wheels = scene.reachable(&tools.join("wheels"));
            scene
                .set_up(&format!("{PYTHON} -m pip install -q --no-index -f {} -t packages requests", wheels.display()));
            scene.write("stranger.pem", std::fs::read(registry.directory.path().join("stranger.pem")).unwrap());
            scene.write("get.py", code);
            let launch =
                registry.shell(scene, "--fetch registry.test --allow-host stranger.test", &format!("{PYTHON} get.py"));
            assert_eq!(launch.env("PYTHONPATH", "packages").run().passed().stdout, "hello\nhello\n");
        });
    });
}

#[test]
fn a_part_of_a_file_can_be_fetched_with_a_credential_and_no_part_of_the_credential() {
    with_registry(|registry| {
        on_both_hosts(|scene| {
            let script = r#"get() { curl -fsS -H "Authorization: $TOKEN" -r $1 https://api.test/part; }
                get 535-539; echo; get 1029-; echo; pieces=$(for at in $(seq 500 4 531); do get $at-$((at + 3)); done)
            test "$pieces" = "$TOKEN" && ! get 1032-"#;
            let ran = registry.shell(scene, "--credential TOKEN=api.test", script).env("TOKEN", made_up(32)).run();
            assert_eq!(ran.passed().said("416").stdout, "34567\n789\n");
        });
    });
}

#[test]
fn the_registries_are_the_users_and_the_tools_and_a_repositorys_needs_trust() {
    with_registry(|registry| {
        on_both_hosts(|scene| {
            scene.write("package.json", "{}");
            scene.write(
                scene.home.join(".npmrc"),
                "\u{feff}registry=https://registry.test/npm/\r\nproxy=http://api.test\r\n",
            );
            let options = "--install --fetch @registries";
            registry.shell(scene, options, "npm install --no-audit --proxy=null demo").run().passed();
            assert!(scene.workspace.join("node_modules/demo").is_dir());
            scene
                .typed(&format!("check {options} -- npm ci"))
                .passed()
                .printed("registry.npmjs.org")
                .never_showed("api.test");
            registry.shell(scene, options, "curl -fsS -d x https://registry.test/page").run().failed();
            registry.shell(scene, "--install", "curl -fsS https://registry.test/page").run().failed();

            scene.write(".npmrc", "@acme:registry=https://other.test/\n");
            let other = || registry.shell(scene, options, "curl -fsS https://other.test/page").run();
            other().exited(126).said("other.test").said("palisade trust");
            scene.typed("trust").passed().printed("download from other.test");
            other().passed().printed("hello");
            scene.typed("run --allow-host @registries -- true").exited(125).said("--fetch @registries");
        });
    });
}
