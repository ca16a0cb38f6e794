//! Real package managers and git: an install passes, and a publish never arrives.

use crate::support::{
    Host, Launch, Scene, User, made_up,
    registry::{Registry, with_registry},
};

/// On each host, `install` passes under `--fetch` and `publish` does not arrive: once with a token that the command
/// holds, once with a stand-in. Without `--fetch`, it arrives at `upload` with the real token.
fn check(set_up: impl FnOnce(&Scene, &Registry) -> Option<String> + Send, install: &str, publish: &str, upload: &str) {
    with_registry(|registry| {
        let Some(mut scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
        let Some(path) = set_up(&scene, registry) else { return };
        let token = made_up(32);
        let run = |scene: &Scene, options: &str, script: &str| {
            let launch: Launch<'_> = registry.shell(
                scene,
                &format!("--install --allow-unsafe git-push,package-publish {options}"),
                &format!("export TMPDIR=$(mktemp -d); {script}"),
            );
            launch.env("PATH", &path).env("TOKEN", &token).run()
        };
        let with_token = "--fetch registry.test --credential TOKEN=registry.test";
        for (host, options) in [(Host::DOCKER, "--fetch registry.test --secret TOKEN"), (Host::NATIVE, with_token)] {
            scene.host = host;
            run(&scene, options, install).passed();
            assert!(!registry.arrived().is_empty());
            run(&scene, options, publish).failed().said("--fetch allows only downloads");
            assert!(
                registry
                    .arrived_lines()
                    .iter()
                    .all(|line| line.starts_with("GET ") || line.ends_with("/git-upload-pack"))
            );
        }
        run(&scene, "--credential TOKEN=registry.test", publish);
        let arrived = registry.arrived();
        let sent = arrived.iter().rfind(|request| request["path"].as_str().unwrap().ends_with(upload));
        let login = sent.unwrap_or_else(|| panic!("{arrived:?}"))["headers"]["authorization"].as_str().unwrap();
        assert!(login.ends_with(&token) || login == crate::credentials::basic("me", &token), "{login}");
    });
}

fn system_path() -> Option<String> {
    Some("/usr/local/bin:/usr/bin:/bin".into())
}

#[test]
fn pip() {
    let install = r#"python3 -m pip install -q --no-cache-dir --disable-pip-version-check --target "$TMPDIR/lib" \
        --index-url "https://me:$TOKEN@registry.test/private/pypi" demo; test -f "$TMPDIR/lib/demo.py""#;
    // pip cannot publish. This is the request that twine makes.
    let publish =
        r#"curl -fsS -u "me:$TOKEN" -F :action=file_upload -F content=@/dev/null https://registry.test/legacy/"#;
    check(|_, _| system_path(), install, publish, "/legacy/");
}

#[test]
fn npm() {
    let set_up = |scene: &Scene, _: &Registry| {
        scene.write("package.json", r#"{"name": "own", "version": "1.0.0"}"#);
        scene.write(
            ".npmrc",
            "registry=https://registry.test/npm/\nfetch-retries=0\n//registry.test/npm/:_authToken=${TOKEN}\n",
        );
        system_path()
    };
    let install = r#"npm install --no-save --prefer-online demo; mv node_modules/demo "$TMPDIR""#;
    check(set_up, install, "npm publish", "/npm/own");
}

#[test]
fn cargo() {
    let set_up = |scene: &Scene, _: &Registry| {
        let package = "[package]\nname = 'own'\nversion = '1.0.0'\nedition = '2021'\n";
        scene.write("Cargo.toml", format!("{package}[dependencies]\ndemo = {{ version = '1', registry = 'mock' }}\n"));
        scene.write(".cargo/config.toml", "[registries.mock]\nindex = 'sparse+https://registry.test/cargo/'\n");
        scene.write("src/lib.rs", "");
        scene.install_rust()
    };
    let install = "cargo update; cargo fetch; ls $CARGO_HOME/registry/cache/registry.test-*/demo-1.0.0.crate";
    // The registry never lists the new crate, so cargo is told not to wait for that.
    let publish = r#"export CARGO_REGISTRIES_MOCK_TOKEN="$TOKEN" RUSTC_BOOTSTRAP=1
        cargo publish --registry mock --no-verify -Z publish-timeout --config publish.timeout=0"#;
    check(set_up, install, publish, "/api/v1/crates/new");
}

#[test]
fn git() {
    let set_up = |_: &Scene, registry: &Registry| {
        // With this many branches to ask for, git compresses its request.
        let script = "git init -q --bare -b b1 a.git; cd a.git; for n in $(seq 40); do
            printf 'commit refs/heads/b%s\\ncommitter T <t@example.invalid> %s +0000\\ndata 0\\n' $n $n; done | git fast-import --quiet";
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", script]).current_dir(&registry.directory).status().unwrap().success());
        system_path()
    };
    let url = r#""https://me:$TOKEN@registry.test/private/a.git""#;
    let install = format!(
        r#"cd "$TMPDIR"; git clone -q {url} new; git -c protocol.version=0 clone -q --depth 1 {url} old
        test $(git -C new branch -r | wc -l) -gt 40"#
    );
    let publish = format!(r#"cd "$TMPDIR"; git clone -q {url} new; git -C new push origin HEAD:refs/heads/more"#);
    check(set_up, &install, &publish, "/git-receive-pack");
}

#[test]
fn java() {
    let source = r#"import java.net.*; import java.net.http.*;
        public class Client {
            public static void main(String[] words) throws Exception {
                var page = HttpRequest.newBuilder(URI.create("https://registry.test/page"));
                page.header("Authorization", "Bearer " + System.getenv("TOKEN"));
                for (var request : new HttpRequest[] { page.build(), page.PUT(HttpRequest.BodyPublishers.ofString("a")).build() }) {
                    System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).statusCode());
                }
                var store = new java.io.File(System.getProperty("javax.net.ssl.trustStore"));
                System.out.println(java.security.KeyStore.getInstance(store, "changeit".toCharArray()).size() > 20);
            }
        }"#;
    with_registry(|registry| {
        let Some(mut scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
        scene.write("Client.java", source);
        scene.set_up("javac -J-XX:TieredStopAtLevel=1 Client.java");
        let token = made_up(32);
        scene.on_each_host(|scene| {
            let options = "--fetch registry.test --credential TOKEN=registry.test";
            let launch = registry.shell(scene, options, "java -XX:TieredStopAtLevel=1 Client").env("TOKEN", &token);
            assert_eq!(launch.run().passed().stdout, "200\n403\ntrue\n");
            let [download] = &registry.arrived()[..] else { panic!("only the download arrives") };
            assert_eq!(download["headers"]["authorization"], format!("Bearer {token}"));
        });
    });
}
