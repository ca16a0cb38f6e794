//! Signed statements, and the key that signs them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::MATCHED;
use crate::{
    docs::follow,
    support::{PYTHON, Ran, Scene, on_both_hosts, tool},
};

/// Both checks have passed, and are signed in `../outside/all`.
fn sign(scene: &Scene) {
    scene.write("palisade.toml", "commands.lint = { run = 'true', evidence = true }\ncommands.test = { run = 'test ! -e broken', evidence = true }");
    scene.write(".gitignore", "broken\n");
    scene.commit_all();
    scene.typed("run lint test").passed();
    scene.typed("evidence --export ../outside/all").passed();
    scene.write("../outside/key", scene.typed("evidence --public-key").passed().stdout);
    scene.set_up("git clone -q . ../outside/fresh");
}

/// As on another machine.
fn verify(scene: &Scene, words: &str) -> Ran {
    let launch = scene.palisade(["evidence", "--verify"]).args(words.split(' ')).cwd(scene.outside.join("fresh"));
    launch.env("XDG_STATE_HOME", scene.outside.join("state")).run()
}

#[test]
fn statements_hold_for_the_same_files_and_a_given_key() {
    let scene = Scene::new();
    sign(&scene);
    verify(&scene, "../all --key ../key").passed().printed(MATCHED);
    scene.set_up(
        "openssl genpkey -algorithm ed25519 | tee ../outside/private | openssl pkey -pubout > ../outside/other",
    );
    verify(&scene, "../all --key ../other").exited(1).printed("another key signed it");
    verify(&scene, "../all --key ../all").exited(125).said("Ed25519 public key");
    verify(&scene, "../all").exited(125);

    // Each job of a matrix signs its own check.
    scene.typed("evidence --check lint --export ../outside/lint").passed();
    let export = scene.palisade(["evidence", "--check", "test", "--export", "../outside/test"]);
    export.env("PALISADE_SIGNING_KEY", scene.read("../outside/private")).run().passed();
    verify(&scene, "../lint --key ../key").exited(1).printed("`test` never ran");
    verify(&scene, "../lint ../test --key ../key").exited(1);
    verify(&scene, "../lint ../test --key ../key --key ../other").passed();
    scene.write("../outside/fresh/new", "");
    verify(&scene, "../all --key ../key").exited(1).printed("outdated");
}

#[test]
fn what_did_not_pass_is_signed_as_that() {
    let scene = Scene::new();
    sign(&scene);
    scene.typed("run --sandbox off test").passed();
    scene.typed("evidence --export ../outside/all").exited(1);
    verify(&scene, "../all --key ../key").exited(1).printed("--sandbox off");
    scene.write("broken", "");
    scene.typed("run test").exited(1);
    scene.typed("evidence --export ../outside/all").exited(1);
    verify(&scene, "../all --key ../key").exited(1).printed("Checks failed");
}

#[test]
fn a_tampered_truncated_or_oversized_statement_is_refused() {
    let scene = Scene::new();
    sign(&scene);
    let bundle = scene.read("../outside/all");
    let first = bundle.lines().next().unwrap();
    let mut envelope: Value = serde_json::from_str(first).unwrap();
    let payload = String::from_utf8(STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()).unwrap();
    envelope["payload"] = STANDARD.encode(payload.replace("lint", "test")).into();
    for (text, cause) in [
        (bundle.replace(first, &envelope.to_string()), "the statement was changed"),
        (bundle[..bundle.len() - 9].to_owned(), "truncated"),
        (format!("{first}\n{first}\n"), "1 of 2 statements"),
        (String::new(), "empty"),
        (bundle.clone() + &" ".repeat(16 << 20), "over 16 MiB"),
        ("[".repeat(100_000), "no list of DSSE envelopes"),
    ] {
        scene.write("../outside/bad", text);
        verify(&scene, "../bad ../all --key ../key").exited(1).printed("is refused").printed(cause);
    }
    for name in ["all", "key"] {
        let path = scene.outside.join(name);
        scene.write(&path, format!("\u{feff}{}\r\n", scene.read(&path).replace('\n', "\r\n")));
    }
    verify(&scene, "../all --key ../key").passed();
}

#[test]
fn an_independent_implementation_verifies_them() {
    let Some(verifier) = tool("verifier") else { return };
    let scene = Scene::new();
    sign(&scene);
    let script = scene.write("../outside/verify.py", include_str!("../../fixtures/verify_statements.py"));
    let verify = || {
        let launch = scene.program([PYTHON.as_ref(), &*script]).args(["../outside/all", "../outside/key"]);
        launch.env("PYTHONPATH", scene.reachable(&verifier)).run()
    };
    assert_eq!(verify().passed().stdout, "PASSED lint\nPASSED test\n");
    scene.set_up("openssl genpkey -algorithm ed25519 | openssl pkey -pubout > ../outside/key");
    verify().failed().said("VerificationError");
}

#[test]
fn no_command_reaches_the_key() {
    on_both_hosts(|scene| {
        sign(scene);
        let file = scene.home.join(".local/state/palisade/keys/evidence.pem");
        let secret =
            scene.set_up(&format!("openssl pkey -in {}", file.display())).stdout.lines().nth(1).unwrap().to_owned();
        let script = format!("(cat {}; echo $PALISADE_SIGNING_KEY) | rev; echo ran", file.display());
        let reversed = crate::support::guards::reversed(&secret);
        for granted in file.ancestors().take(6).map(|path| path.to_str().unwrap()) {
            let launch =
                scene.shell(&["--read", granted, "--unhide", "**", "--secret", "PALISADE_SIGNING_KEY"], &script);
            launch.env("PALISADE_SIGNING_KEY", &secret).run().printed("ran").never_showed(&reversed);
        }
        scene.program(["sh", "-c", &script]).run().printed(&reversed);
    });
}

#[test]
fn the_manual_goes_from_a_laptop_to_a_job_as_it_is_printed() {
    let scene = Scene::new();
    scene.write("test_app.py", "import unittest\nclass A(unittest.TestCase):\n def test_a(self): pass\n");
    scene.write(".gitignore", "__pycache__\n");
    let page = include_str!("../../../docs/evidence.md");
    scene.write("palisade.toml", crate::docs::code(page, "toml").collect::<Vec<_>>().join("\n"));
    scene.commit_all();
    assert!(follow("evidence.md", &scene) > 6);

    let step =
        crate::docs::code(page, "yaml").find_map(|line| line.trim().strip_prefix("run: palisade evidence")).unwrap();
    scene.set_up("git clone -q . ../outside/job");
    let job = || {
        let launch = scene.program(["sh", "-c", &format!("\"$0\" evidence{step}")]).args([scene.binary()]);
        let launch = launch.cwd(scene.outside.join("job")).env("XDG_STATE_HOME", scene.outside.join("state"));
        launch.env("KEY", scene.read(scene.home.join("evidence.pub"))).run()
    };
    job().passed().printed(MATCHED);
    scene.write("../outside/job/test_app.py", "");
    job().exited(1);
}
