//! `--install` adds to the package caches, and does not rewrite the code that is in them.

use serde_json::json;

use crate::support::{
    guarded_and_not,
    guards::{is_gap, state},
    on_both_hosts,
};

#[test]
fn unpacked_code_is_protected_and_new_entries_can_be_added() {
    guarded_and_not(|scene| {
        for (profile, old, new) in [
            ("rust", ".cargo/registry/src/index/a-1.0.0/src/lib.rs", ".cargo/registry/src/index/b-1.0.0"),
            ("rust", ".cargo/registry/cache/index/a-1.0.0.crate", ".cargo/registry/cache/index/b-1.0.0.crate"),
            ("rust", ".cargo/git/checkouts/a-12/abc/build.rs", ".cargo/git/checkouts/a-12/def"),
            ("python", ".cache/uv/archive-v0/abc/a/__init__.py", ".cache/uv/archive-v0/def"),
            ("python", ".cache/pip/wheels/a/b/c/d/a.whl", ".cache/pip/wheels/a/b/c/e"),
            ("go", "go/pkg/mod/example.invalid/x/a@v1.0.0/a.go", "go/pkg/mod/example.invalid/x/a@v1.0.1"),
            ("jvm", ".m2/wrapper/dists/maven-3/abc/bin/mvn", ".m2/wrapper/dists/maven-4"),
            ("dotnet", ".nuget/packages/a/1.0.0/lib/a.dll", ".nuget/packages/a/1.0.1"),
        ] {
            let file = scene.write(scene.home.join(old), "old");
            let install = |script: String| {
                scene.shell(&["--json", "--install", "--profile", profile], &script).run().passed().json()
            };
            assert_eq!(install(format!("mkdir ~/{new}"))["changed"], json!([]));
            let result = install(format!("echo new > ~/{old}; true"));
            if scene.host.guards_writable_trees() {
                assert_eq!((&*scene.read(&file), state(&result, "protected-files")), ("old", "enforced"));
            } else {
                assert!(is_gap(&result, "protected-files"), "{result}");
                scene.named(&result, old);
            }
            scene.set_up(&format!("echo control > ~/{old}"));
        }
    });
}

#[test]
fn npm_fills_its_checked_cache_and_npx_gets_a_private_place() {
    on_both_hosts(|scene| {
        scene.write(scene.home.join(".npm/_npx/abc/index.js"), "old");
        scene.write("tool/package.json", r#"{"name": "tool", "version": "1.0.0", "bin": "run.js"}"#);
        scene.write("tool/run.js", "#!/usr/bin/env node\nconsole.log('it ran')\n");
        scene.write("package.json", "{}");
        scene.set_up("tar czf tool.tgz tool");
        let install = "npm exec --offline --yes --package ./tool.tgz tool && npm install --offline ./tool.tgz";
        scene.shell(&["--install"], install).run().passed().printed("it ran");
        scene.set_up("test -d ~/.npm/_cacache/content-v2 && test $(ls ~/.npm/_npx) = abc");
        for attempt in ["echo new > ~/.npm/_npx/abc/index.js", "mkdir ~/.npm/_npx/new"] {
            scene.shell(&["--install"], attempt).run().failed();
            scene.set_up(attempt);
        }
    });
}

#[test]
fn cargo_unpacks_a_crate_beside_the_protected_ones() {
    on_both_hosts(|scene| {
        let (Some(path), Some(project)) = (scene.install_rust(), crate::support::tool("rust/project")) else { return };
        scene.copy(&project, ".");
        scene.set_up("rm -rf ~/.cargo/registry/src/*/tokio-*");
        let fetch = scene.shell(&["--json", "--install"], "cargo tree --offline").env("PATH", path);
        assert_eq!(fetch.run().passed().json()["changed"], json!([]));
        scene.set_up("ls ~/.cargo/registry/src/*/tokio-*/Cargo.toml");
    });
}
