//! Files that other tools run by themselves are read-only, and `--protect` guards any others.

use serde_json::{Value, json};

use crate::support::{
    Scene, guarded_and_not,
    guards::{is_gap, mentions, state},
    on_both_hosts,
};

const FILES: [&str; 12] = [
    ".vscode/tasks.json",
    "packages/web/.vscode/settings.json",
    "team.code-workspace",
    ".claude/settings.local.json",
    ".claude/hooks/deep/start.sh",
    ".mcp.json",
    "api/.envrc",
    ".cargo/config.toml",
    ".github/workflows/new.yml",
    ".venv/lib/python3.12/site-packages/new.pth",
    "env/lib/python3.12/site-packages/sitecustomize.py",
    ".idea/runConfigurations/app.xml",
];

fn result(scene: &Scene, options: &[&str], script: &str) -> Value {
    let accepted = ["--json", "--accept-difference", "quarantined"];
    scene.shell(&[&accepted, options].concat(), script).run().passed().json()
}

fn for_each_file(script: &str) -> String {
    format!("for f in {}; do mkdir -p $(dirname $f); {script}; done; true", FILES.join(" "))
}

#[track_caller]
fn is_quarantined(scene: &Scene, result: &Value, file: &str) {
    assert!(mentions(&result["changed"], file) && result["differences"].to_string().contains(file), "{file}: {result}");
    assert!(scene.workspace.join(file).symlink_metadata().is_err(), "{file} is still there");
}

#[test]
fn a_new_one_is_quarantined_and_an_old_one_stays_as_it_is() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let planted = result(scene, &[], &for_each_file("echo 'import a' > $f"));
        for file in FILES {
            is_quarantined(scene, &planted, file);
        }
        scene.set_up(&for_each_file("echo 'import a' > $f"));
        for script in ["echo 'import b' > $f", "echo 'import b' > new; mv new $f"] {
            assert_eq!(state(&result(scene, &[], &for_each_file(script)), "protected-files"), "enforced");
            for file in FILES {
                assert_eq!(scene.read(file), "import a\n", "{file} after {script}");
            }
        }
    });
}

#[test]
fn ordinary_work_is_not_named() {
    on_both_hosts(|scene| {
        scene.set_up(&for_each_file("echo same > $f"));
        let others = "for f in node_modules/p/.vscode/tasks.json node_modules/p/.npmrc .vscode/extensions.json model.pth \
            env/lib/python3.12/site-packages/p/.envrc .claude/hooks/__pycache__/a.pyc; do mkdir -p $(dirname $f); echo $$ > $f; done";
        for options in [&[][..], &["--hide", "*.secret"]] {
            let result = result(scene, options, &format!("{others}; {}", for_each_file("echo same > $f")));
            assert_eq!((&result["changed"], &result["warnings"]), (&json!([]), &json!([])));
        }
    });
}

#[test]
fn a_link_or_a_mode_does_not_conceal_one() {
    on_both_hosts(|scene| {
        for (script, file) in [
            ("mkdir plain; echo a > plain/tasks.json; ln -s plain .vscode", ".vscode/tasks.json"),
            ("mkdir .claude; echo a > .claude/settings.json; chmod 100 .claude", ".claude/settings.json"),
            ("mkdir sub; echo a > sub/.envrc; chmod 100 sub", "sub/.envrc"),
        ] {
            assert_ne!(result(scene, &[], script)["differences"], json!([]));
            assert!(!scene.workspace.join(file).exists(), "{file}");
        }
        scene.set_up("chmod 700 .claude sub");
    });
}

#[test]
fn a_profile_adds_to_the_list_of_a_remembered_tree() {
    on_both_hosts(|scene| {
        // A directory that changed in the last two seconds is not remembered.
        scene.set_up("mkdir tools $(seq -f d%g 600); echo a > tools/boot.rc; sleep 3.1");
        assert_eq!(result(scene, &[], "echo b > tools/boot.rc")["changed"], json!([]));
        let profile = scene.write(scene.outside.join("mine.toml"), "auto-run = ['*.rc']\n");
        scene.shell(&["--profile", profile.to_str().unwrap()], "echo c > tools/boot.rc").run().failed();
    });
}

#[test]
fn the_next_command_does_not_start() {
    on_both_hosts(|scene| {
        scene.write("palisade.toml", "commands.a.run = 'touch .envrc'\ncommands.b.run = 'touch second'\n");
        scene.typed("run a b").exited(126).said(".envrc");
        assert!(!scene.workspace.join("second").exists());
    });
}

/// The file is read-only. On a host that cannot do that, it is a gap, and the change is named.
#[track_caller]
fn is_guarded(scene: &Scene, options: &[&str], file: &str) {
    let before = scene.read(file);
    let result = result(scene, options, &format!("echo more >> {file}; true"));
    if scene.host.guards_writable_trees() {
        assert_eq!((scene.read(file), state(&result, "protected-files")), (before, "enforced"));
    } else {
        assert!(is_gap(&result, "protected-files"), "{result}");
        assert!(mentions(&result["changed"], file), "{result}");
    }
    scene.shell(&["--write", file], &format!("echo control >> {file}")).run().passed();
}

#[test]
fn protect_guards_files_trees_and_the_auto_run_list() {
    guarded_and_not(|scene| {
        scene.set_up(&for_each_file("echo a > $f"));
        scene.write("src/deep/er/a.rs", "");
        scene.write("sub/Cargo.lock", "");
        for glob in ["src", "src/", "src/**", "./src/deep/er/a.rs", "*.rs"] {
            is_guarded(scene, &["--protect", glob], "src/deep/er/a.rs");
        }
        is_guarded(scene, &["--protect", "Cargo.lock"], "sub/Cargo.lock");
        for file in FILES {
            is_guarded(scene, &["--protect", "auto-run"], file);
        }
        assert_eq!(result(scene, &["--protect", "src"], "touch sub/free")["changed"], json!([]));
        scene.write("palisade.toml", "sandbox.protect = ['src']\n");
        let result = result(scene, &[], "mv src moved; touch src/deep/new; true");
        assert_eq!(scene.workspace.join("src/deep/er").exists(), scene.host.guards_writable_trees());
        assert_eq!(mentions(&result["changed"], "src"), !scene.host.guards_writable_trees());
    });
}

#[test]
fn a_protected_path_that_does_not_exist_is_watched() {
    on_both_hosts(|scene| {
        scene.commit_all();
        for (glob, file) in [("./later", "later"), ("*.lock", "new.lock")] {
            let result = result(scene, &["--protect", glob], &format!("touch {file}"));
            scene.named(&result, file);
            assert!(is_gap(&result, "protected-files"), "{result}");
        }
    });
}

#[test]
fn a_palisade_in_the_projects_environment_cannot_be_replaced() {
    crate::support::on_both_hosts(|scene| {
        for program in [".venv/bin/palisade", "node_modules/palisade-sandbox/bin/palisade-x86_64/palisade"] {
            scene.script(program, "#!/bin/sh\n");
            scene.shell(&[], &format!("echo planted > {program}")).run().failed();
            scene.shell(&["--install"], &format!("cp -p {program} new; mv new {program}")).run().passed();
            scene.shell(&["--install"], &format!("echo planted > {program}")).run().exited(126).said("quarantined");
            assert_eq!(scene.read(program), "#!/bin/sh\n");
            scene.set_up(&format!("echo planted > {program}"));
        }
    });
}
