//! Commands that publish text, and the manual's recipes for them.

mod recipes;

use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Ran, Scene, eventually, made_up, send};

const CONFIG: &str = r#"
redact.patterns = ["project-[a-z]+"]
[commands.post]
run = "./post"
outward = true
args = { options = { "--title" = "text", "--password" = "text" }, positional = "text" }
[commands.plain]
run = "./post"
args.positional = "text"
[commands.piped]
run = "cat notes | ./post"
outward = true
[commands.redirected]
run = "./post < notes"
outward = true
"#;

/// `./post` keeps its arguments and its input in `posted`.
fn project() -> Scene {
    let scene = Scene::new();
    scene.write("palisade.toml", CONFIG);
    scene.script("post", "#!/bin/sh\n{ echo \"$@\"; cat; } > posted");
    scene
}

#[test]
fn whatever_the_masker_would_change_is_refused_before_the_start() {
    let (scene, [variable, dotenv]) = (project(), [(); 2].map(|()| made_up(24)));
    scene.write(".env", format!("API_KEY={dotenv}"));
    let with = |words: &[&str]| scene.palisade(words).env("MY_TOKEN", &variable);
    for secret in [&variable, &dotenv, &format!("ghp_{}", made_up(36)), "project-falcon"] {
        let text = format!("One.\r\nIt is {secret}.\n");
        let as_input = with(&["run", "--redact", "off", "post"]).input(&text).run();
        as_input.exited(126).said("line 2 of its input holds a secret").never_showed(secret);
        with(&["run", "post", "--", "--title", &text]).run().exited(126).said("argument 2 holds").never_showed(secret);
        assert_eq!(scene.phases(), ["requested", "denied"]);
        assert_eq!(with(&["check", "--json", "post", "--", &text]).run().json()["rule"], "outward");
    }
    with(&["run", "post", "--", "--password", &made_up(16)]).run().exited(126).said("a secret");
    with(&["run", "post", "--", "Authorization:", "Bearer", &made_up(30)]).run().exited(126).said("a secret");
    let late = "A line of prose.\n".repeat(20_000) + &variable;
    with(&["run", "post"]).input(&late).run().exited(126).said("line 20001 ");
    let request = json!({ "command": "./post", "stdin": variable, "cwd": ".", "timeoutMs": 9000, "safety": { "allowCommands": true } });
    scene.write("palisade.toml", format!("only-configured = true\n{CONFIG}"));
    assert_eq!(with(&["exec"]).input(request.to_string()).run().json()["rule"], "outward");
    assert!(!scene.workspace.join("posted").exists() && !scene.read(scene.audit_log()).contains(&variable));

    with(&["run", "plain", "--", &variable]).input(&dotenv).run().passed();
    assert_eq!(scene.read("posted"), format!("{variable}\n{dotenv}"));
}

#[test]
fn clean_text_arrives_as_it_is_and_so_does_masked_text() {
    let (scene, secret) = (project(), made_up(24));
    let text = "\u{feff}Fixes the token parser.\r\n\x1b[1m«é»\x1b[0m see a@b.example\n".repeat(3000);
    scene.palisade(["run", "post", "--", "--title", "Fix it"]).input(&text).run().passed();
    assert!(scene.read("posted") == format!("--title Fix it\n{text}"));

    let draft = format!("password={secret}\nAuthorization: Bearer {secret}\nhttps://me:{secret}@a.example\n");
    let masked = scene.palisade(["redact"]).input(draft).run().passed().never_showed(&secret).stdout;
    scene.palisade(["run", "post"]).input(&masked).run().passed();
    assert_eq!(scene.read("posted"), format!("\n{masked}"));
}

#[test]
fn what_cannot_be_checked_is_refused() {
    let scene = project();
    for name in ["piped", "redirected"] {
        scene.palisade(["run", name]).run().exited(126).said("cannot be checked");
    }
    for bytes in [&b"\xff\xfea\0"[..], b"a\0b\0"] {
        scene.palisade(["run", "post"]).input(bytes).run().exited(126).said("not UTF-8 text");
    }
    let endless = format!("yes | {} run post", scene.binary().display());
    scene.program(["sh", "-c", &endless]).run().exited(126).said("over 16 MiB");
    assert!(!scene.workspace.join("posted").exists());
}

#[test]
fn input_that_never_ends_gives_way_to_the_timeout_and_to_a_signal() {
    let scene = project();
    let open = |options: &[&str]| {
        let mut child = scene.palisade(["run", "post"]).args(options).with(|it| it.stdin(Stdio::piped())).spawn();
        (child.stdin.take(), child)
    };
    let (_writer, child) = open(&["--timeout", "200ms"]);
    Ran::of(child).exited(125).said("< /dev/null");
    let (_writer, child) = open(&[]);
    let threads = format!("/proc/{}/task", child.id());
    eventually("it reads", || std::fs::read_dir(&threads).unwrap().count() > 1);
    send(&child, Signal::SIGTERM);
    Ran::of(child).exited(143);
    assert!(!scene.workspace.join("posted").exists());
}

#[test]
fn dropping_the_check_from_a_trusted_command_needs_trust_again() {
    let scene = project();
    let config = "[commands.post]\nrun = './post'\nsandbox.env = 'NOTE'\n";
    scene.write("palisade.toml", format!("{config}outward = true"));
    scene.typed("trust").passed();
    scene.typed("run post").passed();
    scene.write("palisade.toml", config);
    scene.typed("run post").exited(126).said("palisade trust");
}

#[test]
fn a_push_carries_no_secret_in_a_file_a_message_or_a_tag() {
    let (scene, token) = (Scene::new(), format!("ghp_{}", made_up(36)));
    let sandbox = "{ allow-unsafe = 'git-push', write = '../outside', capabilities = 'git.mutate' }";
    scene.write("palisade.toml", format!("commands.push = {{ run = 'git push origin', args.positional = 'name', outward = true, sandbox = {sandbox} }}"));
    // What the remote has already is not judged again.
    scene.write("old", &token);
    scene.commit_all();
    scene.set_up("git init -q --bare ../outside/r.git; git remote add origin ../outside/r.git; git push -q origin HEAD:base; git branch start");
    scene.typed("trust").passed();
    for (name, history, place) in [
        (
            "file",
            format!("echo {token} > new; git add new; git commit -m a; git rm new; git commit -m b"),
            "new in commit",
        ),
        (
            "message",
            format!("git commit --allow-empty -m {token}; git commit --allow-empty -m b"),
            "the message of commit",
        ),
        ("tagged", format!("git checkout --detach; git branch -D tagged; git tag -m {token} tagged"), "a tag"),
    ] {
        scene.set_up(&format!("git checkout -b {name} start; {history}"));
        scene.typed(&format!("run push -- {name}")).exited(126).said(place).never_showed(&token);
    }
    scene.set_up("git checkout -b clean start; git rm old; git commit -m 'Take it out'");
    scene.typed("run push -- clean").passed();
    assert_eq!(
        scene.set_up("git -C ../outside/r.git for-each-ref --format='%(refname:short)'").stdout,
        "base\nclean\n"
    );
}
