//! Bad input gets one line with the fix.

use crate::support::{Host, Scene, User, made_up, on_both_hosts};

#[test]
fn each_mistake_is_one_line_that_names_the_cause_and_the_fix() {
    let scene = Scene::new();
    scene.write("file", "");
    let mistakes: [(&[&str], i32, &str); 17] = [
        (&["run"], 125, "palisade run -- cargo test"),
        (&["run", "cargo", "test"], 125, "palisade run -- cargo test"),
        (&["run", "cargo", "test", "--release"], 125, "go after `--`"),
        (&["run", "pytest"], 125, "`--`"),
        (&["rnu", "--", "true"], 125, "run"),
        (&["run", "--", "no-such-program"], 127, "not found on PATH"),
        (&["run", "--", ""], 127, "not found"),
        (&["run", "--", "/usr"], 126, "directory"),
        (&["run", "--", "./file"], 126, "chmod +x"),
        (&["run", "-C", "nowhere", "--", "true"], 125, "nowhere"),
        (&["run", "--profile", "rsut", "--", "true"], 125, "did you mean `rust`"),
        (&["run", "--read", "/no/such/place", "--", "true"], 125, "--read /no/such/place"),
        (&["run", "--hide", "[", "--", "true"], 125, "not a glob"),
        (&["run", "--timeout", "soon", "--", "true"], 125, "--timeout"),
        (&["run", "--require", "everything", "--", "true"], 125, "fs-read"),
        (&["run", "--allow-unsafe", "git-psuh", "--", "true"], 125, "did you mean `git-push`"),
        (&["run", "--audit-log", "file/log", "--", "touch", "ran"], 125, "file/log"),
    ];
    for (arguments, code, advice) in mistakes {
        let ran = scene.palisade(arguments).run().exited(code).said(advice);
        assert!(
            ran.stderr.starts_with("palisade: error: ") && ran.stderr.lines().count() == 1,
            "{arguments:?}: {}",
            ran.stderr
        );
    }
    assert!(!scene.workspace.join("ran").exists());
}

#[test]
fn a_usage_error_does_not_repeat_a_secret() {
    let (scene, secret) = (Scene::new(), made_up(24));
    for arguments in [
        &["run", "--timeout", &secret, "--secret", "S"][..],
        &["run", &format!("--token={secret}")],
        &["run", "--secret", &format!("S={secret}"), "--", "true"],
    ] {
        scene.palisade(arguments).env("S", &secret).run().exited(125).never_showed(&secret);
    }
}

#[test]
fn with_no_writable_home_the_log_moves_and_that_is_said() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let launch = scene
        .shell(&[], r#"touch "$XDG_CACHE_HOME/x" && echo ran"#)
        .env("HOME", "/no/such/home")
        .env("TMPDIR", &scene.outside);
    launch.run().passed().printed("ran").said("state is kept in");
}

#[test]
fn a_result_file_is_written_where_it_was_asked_for_whatever_the_command_plants() {
    on_both_hosts(|scene| {
        let victim = scene.write(scene.outside.join("victim"), "untouched");
        scene.shell(&["--result", "result.json"], "ln -sf $0 result.json").args([&victim]).run();
        assert_eq!(scene.read(victim), "untouched");
    });
}

#[test]
fn verbose_prints_the_boundary_first() {
    let scene = Scene::new();
    let ran = scene.shell(&["-v"], "echo started >&2").run().passed().said(scene.workspace.to_str().unwrap());
    assert!(
        ran.stderr.find("palisade: enforced:") < ran.stderr.find("started")
            && ran.stderr.starts_with("palisade: workspace:")
    );
}
