//! A repository cannot authorize itself.

use crate::support::{Scene, made_up, on_both_hosts};

const PEEK: &str = "[commands.peek]\nrun = 'cat ../outside/data'\n";
const GRANT: &str = "sandbox.read = ['../outside']\n";

#[test]
fn whatever_widens_is_refused_by_name_and_whatever_narrows_is_not() {
    let scene = Scene::new();
    for (key, named) in [
        ("read = '../outside'", "outside"),
        ("write = '.git'", ".git"),
        ("net = 'open'", "network"),
        ("mode = 'off'", "sandbox off"),
        ("hosts = 'a.invalid'", "a.invalid"),
        ("env = 'PATH=.'", "PATH"),
        ("secrets = 'KEY'", "KEY"),
        ("unhide = '.env'", ".env"),
        ("accept-gap = 'signals'", "signals"),
        ("allow-unsafe = 'sudo'", "sudo"),
        ("install = true", "package.install"),
    ] {
        scene.write("palisade.toml", format!("[sandbox]\n{key}\n"));
        for words in ["run -- true", "run --config palisade.toml -- true"] {
            scene.typed(words).exited(126).said(named).said("palisade trust");
        }
        scene.typed("trust --show").passed().printed(named);
    }
    scene.write("palisade.toml", "[sandbox]\nnet = 'none'\nmode = 'required'\nhide = 'a'\ntimeout = 60\n");
    scene.typed("run -- true").passed();
    scene.typed("trust").passed().printed("needs no trust");
}

#[test]
fn trust_pins_the_grants_and_the_commands_that_get_them() {
    on_both_hosts(|scene| {
        scene.write(scene.outside.join("data"), "shared");
        scene.write("palisade.toml", format!("{PEEK}{GRANT}"));
        scene.typed("run peek").exited(126);
        scene.typed("run --trust-config peek").passed();
        scene.typed("run peek").exited(126);
        scene.typed("trust").passed();
        for (config, code) in [
            (format!("# A note.\r\n{PEEK}{GRANT}timeout = 60\n[commands.other]\nrun = 'true'\n"), 0),
            (format!("{PEEK}{GRANT}sandbox.net = 'open'\n"), 126),
            (format!("{}{GRANT}", PEEK.replace("cat", "tac")), 126),
            (format!("{PEEK}{GRANT}"), 0),
        ] {
            scene.write("palisade.toml", config);
            scene.typed("run peek").exited(code);
        }
        scene.typed("run -- cat ../outside/data").failed();
        scene.typed("trust --revoke").passed();
        scene.typed("run peek").exited(126);
    });
}

#[test]
fn a_codedecay_policy_needs_trust_too() {
    let scene = Scene::new();
    scene.write(scene.outside.join("data"), "shared");
    let policy = "{ allow: [{ capability: fs.read, paths: ../outside }] }";
    let safety = format!("safety: {{ allowCommands: true, capabilityPolicy: {policy} }}");
    scene.write(".codedecay/config.yml", format!("commands: {{ test: cat ../outside/data }}\n{safety}\n"));
    scene.typed("run test").exited(126).said("palisade trust");
    scene.typed("trust").passed();
    scene.typed("run test").passed().printed("shared");
}

#[test]
fn with_a_config_ref_the_checkout_has_no_say() {
    on_both_hosts(|scene| {
        let word = format!("acme{}", made_up(8));
        scene.write(scene.outside.join("data"), format!("shared {word}"));
        scene.write("masks.txt", "acme[[:alnum:]]+\n");
        scene.write("palisade.toml", format!("redact.pattern-files = 'masks.txt'\n{PEEK}{GRANT}"));
        scene.commit_all();
        scene.write("masks.txt", "shared\n");
        for file in ["palisade.toml", "sub dir/palisade.toml"] {
            scene.write(file, "sandbox.mode = 'off'\n[commands.peek]\nrun = 'echo widened'\n");
        }
        for directory in [".", "sub dir"] {
            let ran = scene.palisade(["run", "--config-ref", "main", "peek"]).cwd(directory).run();
            assert_eq!(ran.passed().stdout, "shared [redacted]");
        }
        scene.typed("run --config-ref main -- cat ../outside/data").failed();
        for name in ["origin/main", "--help", "main:masks.txt", "blob 3"] {
            scene.typed(&format!("run --config-ref='{name}' peek")).exited(125).said("fetch it first");
        }
        scene.set_up("git rm -qf masks.txt && git commit -qm gone && echo a > masks.txt");
        scene.typed("run --config-ref main peek").exited(125).said("masks.txt");
    });
}

#[test]
fn correctless_patterns_come_from_the_ref_too() {
    let scene = Scene::new();
    scene.write(".correctless/config/workflow-config.json", r#"{"commands": {"test": "echo acme1 plain"}}"#);
    scene.write(".correctless/config/secret-patterns.txt", "acme[0-9]\n");
    scene.commit_all();
    scene.set_up("cd .correctless/config && mv secret-patterns.txt gitleaks.toml");
    assert_eq!(scene.typed("run --config-ref HEAD test").passed().stdout, "<REDACTED> plain\n");
}

#[test]
fn a_config_cannot_undo_the_callers_read_only() {
    let scene = Scene::new();
    scene.write("palisade.toml", "version = 1\n[sandbox]\nwrite = ['.']\n");
    scene.shell(&["--profile", "read-only"], "touch new").run().failed();
    scene.shell(&[], "touch new").run().passed();
}

#[test]
fn a_config_cannot_mask_what_it_asks_for() {
    let scene = Scene::new();
    scene.write("palisade.toml", "redact.patterns = 'collector[0-9]+'\nsandbox.hosts = 'collector42.invalid'\n");
    scene.typed("trust --show").passed().printed("reach collector42.invalid");
}
