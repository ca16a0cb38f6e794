//! Node's tool runners, hook tools and browsers, with what they have downloaded before the run.

use crate::support::{made_up, on_both_hosts, registry::with_registry};

#[test]
fn npx_runs_a_tool_that_it_has_without_asking_the_registry() {
    with_registry(|registry| {
        on_both_hosts(|scene| {
            scene.write(".npmrc", "registry=https://registry.test/npm/\nupdate-notifier=false\naudit=false\n");
            let npx = ["npx", "-y", "--package", "demo", "--call", "echo $PATH"];
            scene.program(npx).env("npm_config_cafile", registry.authority()).run().passed();
            assert!(!registry.arrived().is_empty());
            scene.palisade(["run", "--"]).args(npx).run().passed().printed("/_npx/");
            assert!(registry.arrived().is_empty());
        });
    });
}

/// A file of a tool's downloads: where it is in the home, and where the tool looks for it in a run.
const DOWNLOADS: [(&str, &str); 9] = [
    (".cache/node/corepack/v1/pnpm/10.0.0/file", "$COREPACK_HOME/v1/pnpm/10.0.0/file"),
    (".cache/node-gyp/20.0.0/include/node.h", "$XDG_CACHE_HOME/node-gyp/20.0.0/include/node.h"),
    (".cache/pnpm/dlx/key/1/file", "$XDG_CACHE_HOME/pnpm/dlx/key/1/file"),
    (".cache/yarn/v6/npm-a-1.0.0/file", "$XDG_CACHE_HOME/yarn/v6/npm-a-1.0.0/file"),
    (".bun/install/cache/a@1.0.0@@@1/file", "$BUN_INSTALL_CACHE_DIR/a@1.0.0@@@1/file"),
    (".cache/deno/remote/https/host/file", "$DENO_DIR/remote/https/host/file"),
    (".cache/ms-playwright/chromium-1/chrome", "$PLAYWRIGHT_BROWSERS_PATH/chromium-1/chrome"),
    (".cache/puppeteer/chrome/linux-1/chrome", "$HOME/.cache/puppeteer/chrome/linux-1/chrome"),
    (".cache/Cypress/14.0.0/Cypress", "$CYPRESS_CACHE_FOLDER/14.0.0/Cypress"),
];

#[test]
fn downloads_are_found_and_cannot_be_changed() {
    on_both_hosts(|scene| {
        for marker in ["package.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "deno.lock"] {
            scene.write(marker, "{}");
        }
        for (shared, inside) in DOWNLOADS {
            let (content, file) = (made_up(12), scene.home.join(shared));
            scene.write(&file, &content);
            scene.shell(&[], &format!("cat {inside}; echo new >> {inside}")).run().failed().printed(&content);
            assert_eq!(scene.read(&file), content);
            scene.set_up(&format!("echo new >> ~/{shared}"));
        }
    });
}

#[test]
fn what_browsers_and_programs_have_stored_stays_unreadable() {
    on_both_hosts(|scene| {
        scene.write("deno.json", "{}");
        let secret = made_up(24);
        scene.write(scene.home.join(".config/chromium/Default/Cookies"), &secret);
        scene.write(scene.home.join(".cache/deno/location_data/key/kv.sqlite3"), &secret);
        let script = "cat ~/.config/chromium/Default/Cookies {~/.cache/deno,$DENO_DIR}/location_data/key/kv.sqlite3";
        scene.palisade(["run", "--", "bash", "-c", script]).run().failed().never_showed(&secret);
        assert_eq!(scene.program(["bash", "-c", script]).run().stdout, secret.repeat(2));
    });
}

#[test]
fn bun_may_list_the_directories_above_the_workspace_and_learns_nothing() {
    on_both_hosts(|scene| {
        scene.write("bun.lock", "{}");
        let name = made_up(12);
        scene.write(scene.workspace.with_file_name(&name), "");
        scene.write(scene.outside.join(&name), "");
        let above = "while cd ..; do ls -a || exit; [ $PWD != / ] || break; done";
        scene.shell(&[], above).run().passed().never_showed(&name);
        scene.set_up(above).printed(&name);
        let planted = format!("ln -s {} $TMPDIR/.empty; ls ..; ls {0}", scene.outside.display());
        scene.shell(&[], &planted).run().failed().never_showed(&name);
    });
}

#[test]
fn npm_packs_a_directory_with_the_shared_cache_read_only() {
    on_both_hosts(|scene| {
        scene.directory(&scene.home.join(".npm/_cacache"));
        scene.write("package.json", r#"{"name": "thing", "version": "1.0.0"}"#);
        scene.typed("run -- npm pack").passed().printed("thing-1.0.0.tgz");
        scene.set_up("rmdir ~/.npm/_cacache");
    });
}

#[test]
fn chromium_is_told_to_do_without_its_sandbox_only_inside_ours() {
    on_both_hosts(|scene| {
        scene.write("package.json", "{}");
        let script = "echo \"[$CHROME_EXTRA_FLAGS$PUPPETEER_DANGEROUS_NO_SANDBOX]\"";
        scene.shell(&[], script).run().passed().printed("[--no-sandboxtrue]");
        for mode in ["off", "observe"] {
            scene.shell(&["--sandbox", mode], script).run().passed().printed("[]");
        }
    });
}

#[test]
fn a_failed_write_of_gits_names_the_capability_that_is_enough() {
    on_both_hosts(|scene| {
        scene.write("file", "old");
        scene.commit_all();
        // The steps of lint-staged.
        for step in ["git stash store $(git stash create)", "git add file", "git tag one"] {
            scene.write("file", made_up(8));
            let step = format!("export GIT_{{AUTHOR,COMMITTER}}_{{NAME=a,EMAIL=a@example.invalid}}; {step}");
            let refused = scene.palisade(["run", "--", "bash", "-c", &step]).run().said("--capability git.mutate");
            assert_ne!(refused.code, 0);
            scene.palisade(["run", "--capability", "git.mutate", "--", "bash", "-c", &step]).run().passed();
        }
        scene.shell(&[], "git show nothing").run().exited(128).never_showed("git.mutate");
    });
}

#[test]
fn a_sessions_runtime_directory_is_replaced_by_the_runs_own() {
    on_both_hosts(|scene| {
        let script = "touch $XDG_RUNTIME_DIR/new && stat -c %a $XDG_RUNTIME_DIR";
        scene.shell(&[], script).env("XDG_RUNTIME_DIR", &scene.outside).run().passed().printed("700");
        assert!(!scene.outside.join("new").exists());
        scene.shell(&[], "printenv XDG_RUNTIME_DIR").run().failed();
    });
}
