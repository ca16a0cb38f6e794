//! `--install` adds to the workspace's own caches, and leaves the shared ones as they are.

use crate::support::{Scene, on_both_hosts, tool};

fn fingerprint(scene: &Scene, cache: &str) -> String {
    scene.set_up(&format!("find ~/{cache} -printf '%p %s %m %T@\\n'")).stdout
}

#[test]
fn no_shared_cache_can_be_written() {
    on_both_hosts(|scene| {
        for (profile, file) in [
            ("rust", ".cargo/registry/src/index/a-1.0.0/src/lib.rs"),
            ("rust", ".cargo/git/checkouts/a-12/abc/build.rs"),
            ("node", ".npm/_cacache/index-v5/ab/cd/entry"),
            ("python", ".cache/uv/archive-v0/abc/a/__init__.py"),
            ("python", ".cache/pip/http-v2/a/b/entry"),
            ("go", "go/pkg/mod/example.invalid/x/a@v1.0.0/a.go"),
            ("jvm", ".m2/repository/a/b/1/b-1.jar"),
            ("dotnet", ".nuget/packages/a/1.0.0/lib/a.dll"),
        ] {
            let path = scene.write(scene.home.join(file), "old");
            let options = ["--install", "--profile", profile];
            scene.shell(&options, "cat $0").args([&path]).run().passed().printed("old");
            for attempt in ["echo new > $0", "echo new > $0.beside"] {
                scene.shell(&options, attempt).args([&path]).run().failed();
                assert_eq!(scene.read(&path), "old");
            }
            scene.program(["sh", "-c", "echo new > $0"]).args([&path]).run().passed();
        }
    });
}

#[test]
fn npm_starts_from_the_shared_cache_and_keeps_what_it_adds() {
    on_both_hosts(|scene| {
        for name in ["old", "new"] {
            scene.write(format!("{name}/package.json"), format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#));
            scene.set_up(&format!("tar czf {name}.tgz {name}"));
        }
        scene.write("package.json", "{}");
        scene.set_up("npm install --offline ./old.tgz; rm -r node_modules old.tgz");
        let before = fingerprint(scene, ".npm");
        scene.typed("run --install -- npm install --offline ./new.tgz").passed();
        scene.set_up("rm -r node_modules new.tgz");
        scene.typed("run --install -- npm ci --offline").passed();
        scene.set_up("test -d node_modules/old -a -d node_modules/new");
        assert_eq!(fingerprint(scene, ".npm"), before);
    });
}

#[test]
fn cargo_unpacks_a_crate_for_this_workspace_alone() {
    on_both_hosts(|scene| {
        let (Some(path), Some(project)) = (scene.install_rust(), tool("rust/project")) else { return };
        scene.copy(&project, ".");
        scene.set_up("rm -rf ~/.cargo/registry/src/*/tokio-*");
        let before = fingerprint(scene, ".cargo");
        let tree = |options: &[&str]| scene.shell(options, "cargo tree --offline").env("PATH", &path).run();
        tree(&["--explain"]).failed().said("--install");
        tree(&["--install"]).passed().printed("tokio");
        tree(&[]).passed().printed("tokio");
        assert_eq!(fingerprint(scene, ".cargo"), before);
    });
}
