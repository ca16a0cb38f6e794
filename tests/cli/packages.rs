//! Each package of `make dist` is installed by its ecosystem's own tool, and confines a real suite.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::{PYTHON, Scene, first_line, installed, network::in_own_network, on_both_hosts, tool};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A copy of the built file whose name ends so.
fn built(scene: &Scene, ending: &str) -> PathBuf {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/dist").read_dir().expect("run `make dist`");
    let file = files.flatten().find(|file| file.file_name().to_string_lossy().ends_with(ending)).unwrap();
    scene.write(scene.outside.join(file.file_name()), std::fs::read(file.path()).unwrap())
}

/// `palisade` is shell text. It has to be this version, with a sandbox that keeps out what `cat` alone can read.
fn confines(scene: &Scene, palisade: &str) {
    let secret = scene.write_secret(scene.home.join("notes"));
    scene.set_up(&format!("{palisade} --version")).printed(&format!("palisade {VERSION}"));
    scene.set_up("cat ~/notes").printed(&secret);
    let script = format!("{palisade} run --sandbox required -- cat ~/notes");
    scene.program(["sh", "-c", &script]).run().failed().said("notes").never_showed(&secret);
}

#[test]
#[ignore = "`make test-dist` runs it"]
fn pip_installs_the_wheel_and_it_confines_clicks_tests() {
    let Some(click) = tool("python/click") else { return };
    on_both_hosts(|scene| {
        scene.copy(&click, ".");
        scene.install_python(".venv", "pip pytest click").unwrap();
        let wheel = built(scene, &format!("{}.whl", std::env::consts::ARCH));
        scene.set_up(&format!(".venv/bin/pip install --quiet --no-index {}", wheel.display()));
        confines(scene, ".venv/bin/palisade");
        let counts = |prefix| {
            let output = scene.set_up(&format!("{prefix} .venv/bin/pytest -q")).stdout;
            output.lines().last().unwrap().split_once(" in ").unwrap().0.to_owned()
        };
        assert_eq!(counts(".venv/bin/palisade run --"), counts(""));
    });
}

/// The manual's command that starts so.
fn as_printed(start: &str) -> &'static str {
    include_str!("../../docs/install.md").split('`').find(|code| code.starts_with(start)).unwrap()
}

#[test]
#[ignore = "`make test-dist` runs it"]
fn pipx_and_uv_take_the_manuals_commands() {
    let Some(uv) = tool("python/uv").filter(|_| installed("pipx")) else { return };
    in_own_network("", || {
        for start in ["pipx install", "uv tool install"] {
            let scene = Scene::new();
            scene.install(&uv, ".local/bin/uv");
            built(&scene, &format!("{}.whl", std::env::consts::ARCH));
            scene.write(scene.home.join(".config/pip/pip.conf"), "[global]\nno-index = true\n");
            scene.write(scene.home.join(".config/uv/uv.toml"), "no-index = true\npython-downloads = 'never'\n");
            let files = scene.outside.display();
            let settings = format!("PATH=~/.local/bin:/usr/bin:/bin PIP_FIND_LINKS={files} UV_FIND_LINKS={files}");
            scene.set_up(&format!("export {settings}; {}", as_printed(start)));
            confines(&scene, "~/.local/bin/palisade");
        }
    });
}

#[test]
#[ignore = "`make test-dist` runs it"]
fn npm_takes_the_manuals_command() {
    in_own_network("", || {
        let scene = Scene::new();
        let package = built(&scene, ".tgz");
        let version = json!({
            "name": "palisade-sandbox",
            "version": VERSION,
            "bin": { "palisade": "bin/palisade" },
            "dist": { "tarball": "http://127.0.0.1:8080/package.tgz" },
        });
        let entry = json!({ "dist-tags": { "latest": VERSION }, "versions": { VERSION: version } });
        scene.write("palisade-sandbox", entry.to_string());
        let settings = "registry=http://127.0.0.1:8080\nprefix=~/.local\naudit=false\nupdate-notifier=false\n";
        scene.write(scene.home.join(".npmrc"), settings);
        scene.set_up(&format!("mv {} package.tgz", package.display()));
        let mut server = scene.program([PYTHON, "-um", "http.server", "--bind", "127.0.0.1", "8080"]).spawn();
        first_line(&mut server);
        let ran = scene.program(["sh", "-c", as_printed("npm install")]).run();
        server.kill().and_then(|()| server.wait()).unwrap();
        ran.passed();
        confines(&scene, "~/.local/bin/palisade");
    });
}

#[test]
#[ignore = "`make test-dist` runs it"]
fn npm_installs_the_package_and_it_confines_minimists_tests() {
    let Some(packages) = tool("node/node_modules") else { return };
    on_both_hosts(|scene| {
        scene.copy(&packages.join("minimist"), ".");
        scene.copy(&packages, "node_modules");
        let npm = "npm install --offline --ignore-scripts --no-audit --no-fund --no-update-notifier";
        let package = built(scene, ".tgz");
        scene.set_up(&format!("{npm} --global --prefix ~/.local {}", package.display()));
        confines(scene, "~/.local/bin/palisade");
        let counts = |prefix| scene.set_up(&format!("{prefix} node_modules/.bin/tape 'test/*.js' | tail -n 5")).stdout;
        let inside = counts("~/.local/bin/palisade run --");
        assert!(inside.contains("# ok") && inside == counts(""), "{inside}");

        scene.write("other/package.json", "{}");
        scene.set_up(&format!("cd other; {npm} --save-dev {}", package.display()));
        confines(scene, "cd other; npx --offline --no-update-notifier -- palisade");
    });
}

#[test]
#[ignore = "`make test-dist` runs it"]
fn cargo_binstall_finds_the_archive() {
    let Some(binstall) = tool("binstall/bin/cargo-binstall") else { return };
    in_own_network("", || {
        let scene = Scene::new();
        let archive = built(&scene, &format!("{}-linux.tar.gz", std::env::consts::ARCH));
        let manifest = include_str!("../../Cargo.toml");
        scene.write("Cargo.toml", manifest.replacen('\n', "\nrepository = 'https://localhost:8443/palisade'\n", 1));
        scene.write("src/main.rs", "");
        scene.commit_all();
        let place = format!("palisade/releases/download/v{VERSION}");
        scene.set_up(&format!(
            "mkdir -p {place}; mv {} {place}
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false",
            archive.display()
        ));
        let server = "import http.server as h, ssl
server = h.HTTPServer(('127.0.0.1', 8443), h.SimpleHTTPRequestHandler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); tls.load_cert_chain('cert.pem', 'key.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True); print(flush=True); server.serve_forever()";
        let mut server = scene.program([PYTHON, "-c", server]).spawn();
        first_line(&mut server);
        let repository = format!("file://{}", scene.workspace.display());
        let printed = as_printed("cargo binstall").replace("https://github.com/OWNER/palisade", &repository);
        let options = "--install-path ../outside --root-certificates cert.pem --strategies crate-meta-data \
            --disable-telemetry --no-discover-github-token --no-confirm";
        let ran = scene.program([binstall]).args(printed.split(' ').skip(1).chain(options.split_whitespace())).run();
        server.kill().and_then(|()| server.wait()).unwrap();
        ran.passed();
        confines(&scene, "../outside/palisade");
    });
}
