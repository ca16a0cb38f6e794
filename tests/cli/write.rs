//! `palisade write`, and the same through `palisade exec`.

use std::{fs, os::unix::fs::MetadataExt};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Host, Launch, Ran, Scene, User, made_up};

fn hash(content: impl AsRef<[u8]>) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes over whatever `file` holds now.
fn write<'a>(scene: &'a Scene, file: &str, content: impl AsRef<[u8]>) -> Launch<'a> {
    let launch = scene.palisade(["write", file]).input(content);
    match fs::read(scene.workspace.join(file)) {
        Ok(now) => launch.args(["--if-match", &hash(now)]),
        Err(_) => launch.args(["--if-absent"]),
    }
}

#[test]
fn a_file_is_replaced_only_while_it_holds_what_was_read() {
    let (scene, private) = (Scene::new(), made_up(24));
    let with = |words: &str, content: &str| scene.palisade(words.split(' ')).input(content).run();
    assert_eq!(with("write a/b/notes --if-absent", "one").passed().stdout, hash("one") + "\n");
    with("write a/b/notes --if-absent", "two").exited(1).said("exists");
    scene.set_up(
        "chmod 750 a/b/notes; cp -p a/b/notes ../outside; printf two > a/b/notes; touch -r ../outside/notes a/b/notes",
    );
    let stale = with(&format!("write a/b/notes --if-match {}", hash("one")), "lost").exited(1).said("has changed");
    assert_eq!((stale.stdout.as_str(), scene.read("a/b/notes").as_str()), ("", "two"));
    assert_eq!(scene.audit_records().pop().unwrap()["status"], "failed");
    with(&format!("write gone/notes --if-match {}", hash("")), "").exited(1).said("does not exist");

    with(&format!("write a/b/notes --if-match {}", hash("two").to_uppercase()), &private).passed();
    assert_eq!(scene.set_up("find . -type f -printf '%p %m'; ls").stdout, "./a/b/notes 750a\n");
    assert_eq!(scene.phases(), ["requested", "granted", "completed"]);
    let (last, log) = (scene.audit_records().pop().unwrap(), scene.read(scene.audit_log()));
    assert_eq!((&last["capability"], &last["intentSource"]), (&json!("fs.write"), &json!("cli-flag")));
    assert!(log.contains(&hash(&private)) && !log.contains(&private));
    scene.typed("audit show").passed().printed("palisade write a/b/notes");

    for content in [&b"\xef\xbb\xbfa\r\n\0\xff"[..], b""] {
        write(&scene, "a/b/notes", content).run().passed().printed(&hash(content));
        assert_eq!(fs::read(scene.workspace.join("a/b/notes")).unwrap(), content);
    }
}

#[test]
fn a_link_is_followed_and_an_owner_is_kept() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Root) else { return };
    let target = scene.write("real", "one");
    scene.set_up("ln -s real link; ln -s nowhere dangling; chown 54321:54322 real");
    write(&scene, "link", "two").run().passed();
    let found = target.metadata().unwrap();
    assert_eq!((scene.read("real").as_str(), found.uid(), found.gid()), ("two", 54321, 54322));
    assert!(scene.workspace.join("link").is_symlink());
    write(&scene, "dangling", "x").run().exited(1);
    assert!(!scene.workspace.join("nowhere").exists());
}

#[test]
fn it_stays_in_the_workspace_and_out_of_hidden_and_protected_files() {
    let scene = Scene::new();
    scene.write("palisade.toml", "[sandbox]\nhide = ['private']\nprotect = ['*.lock']");
    scene.write(".env.example", "A=");
    scene.commit_all();
    scene.write(scene.outside.join("canary"), "kept");
    scene.write_secret(".env");
    scene.write_secret("sub/settings");
    scene.set_up(
        "ln -s settings sub/.env; touch Cargo.lock
         ln -s ../outside out; ln -s ../outside/new away; ln -s .env env; ln -s .git/hooks hooks
         git config core.hooksPath tools/hooks; git config include.path ../more.gitconfig",
    );
    let listing = || scene.set_up("find . ../outside -printf '%p %s %T@\n' | sort").stdout;
    let before = listing();
    for (rule, files) in [
        ("fs-write", "../outside/canary ../outside/new out/canary out/a/b away sub/../../outside/new"),
        ("hidden-files", ".env env sub/settings private new/private/key"),
        ("protected-files", "palisade.toml sub/palisade.toml .codedecay/config.yml Cargo.lock new/a.lock"),
        (
            "protected-files",
            ".git/config hooks/pre-commit sub/.git new/.git/config tools/hooks/pre-push more.gitconfig",
        ),
    ] {
        for file in files.split(' ') {
            let result = write(&scene, file, "x").args(["--json"]).run().exited(126).json();
            assert_eq!((&result["status"], &result["rule"]), (&json!("blocked"), &json!(rule)), "{file}");
        }
    }
    assert_eq!(scene.phases(), ["requested", "denied"]);
    for (file, options, reason) in [
        ("new", "--profile read-only", "read-only"),
        ("new", "--source agent", "untrusted source"),
        (".vscode/tasks.json", "--net none", "protected"),
        (".git/HEAD", "--capability git.mutate", "protected"),
        ("../outside/new", "--write ../outside", "outside the workspace"),
        (".env", "--sandbox off", "hidden"),
    ] {
        write(&scene, file, "x").args(options.split(' ')).run().exited(126).said(reason);
    }
    assert_eq!(listing(), before);

    write(&scene, "log", "").args(["--audit-log", "log"]).run().exited(126).said("protected");
    write(&scene, "new", "").cwd(&scene.home).run().exited(126);
    for file in [".env.example", "sub/../new"] {
        write(&scene, file, "x").run().passed();
    }
    write(&scene, ".vscode/tasks.json", "x").args(["--write", ".vscode/tasks.json"]).run().passed();
    write(&scene, ".env", "x").args(["--unhide", ".env"]).run().passed();
    let policy = scene.write(scene.home.join("policy.toml"), "[sandbox]\nhide = ['kept']\nprotect = ['fixed']");
    for (file, options) in [("kept", "--unhide kept"), ("kept/a", "--write kept"), ("fixed", "--json")] {
        write(&scene, file, "x")
            .args(options.split(' '))
            .args(["--policy".as_ref(), policy.as_os_str()])
            .run()
            .exited(126);
    }
    scene.write("palisade.toml", "sandbox.unhide = '.env'");
    write(&scene, ".env", "y").run().exited(126).said("palisade trust");
}

#[test]
fn of_racing_writers_exactly_one_wins() {
    let scene = Scene::new();
    // Long enough to hash that the writers overlap.
    let start = made_up(1 << 20);
    scene.write("old", &start);
    let hashed = hash(&start);
    for (file, condition) in [("old", &["--if-match", &hashed][..]), ("new/file", &["--if-absent"])] {
        let spawn = |index: usize| {
            let state = scene.home.join(index.to_string());
            let launch = scene.palisade(["write", file]).args(condition).env("XDG_STATE_HOME", state);
            launch.with(|command| command.stdin(std::process::Stdio::piped())).spawn()
        };
        let mut writers: Vec<_> = (0..12).map(spawn).collect();
        // Each waits for the end of its input.
        for (index, writer) in writers.iter_mut().enumerate() {
            std::io::Write::write_all(&mut writer.stdin.take().unwrap(), index.to_string().as_bytes()).unwrap();
        }
        let codes: Vec<_> = writers.into_iter().map(|writer| Ran::of(writer).code).collect();
        let winner: usize = scene.read(file).parse().unwrap();
        assert_eq!(codes, Vec::from_iter((0..12).map(|index| i32::from(index != winner))));
    }
    assert_eq!(scene.set_up("find . -type f | sort").stdout, "./new/file\n./old\n");
}

#[test]
fn bad_input_is_an_error_that_writes_nothing() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    scene.set_up("mkdir directory locked; mkfifo pipe; ln -s loop loop; touch file locked/file; chmod 555 locked");
    let empty = hash("");
    for (words, reason) in [
        ("new".to_owned(), "--if-match"),
        (format!("file --if-absent --if-match {empty}"), "cannot be used with"),
        ("file --if-match abc".into(), "64 hexadecimal digits"),
        ("new/ --if-absent".into(), "not the name of a file"),
        (format!("directory --if-match {empty}"), "not a regular file"),
        (format!("pipe --if-match {empty}"), "not a regular file"),
        (format!("locked/file --if-match {empty}"), "Permission denied"),
        ("loop --if-absent".into(), "symbolic links"),
        ("file/below --if-absent".into(), "Not a directory"),
        ("new --if-absent --audit-log locked/log".into(), "locked/log"),
    ] {
        scene.palisade(["write"]).args(words.split(' ')).input("x").run().exited(125).said(reason);
    }
    let endless = format!("{} write new --if-absent < /dev/zero", scene.binary().display());
    scene.program(["sh", "-c", &endless]).run().exited(125).said("over 64 MiB");
    assert_eq!(scene.set_up("find . -type f -printf '%p %s\n' | sort").stdout, "./file 0\n./locked/file 0\n");
    scene.set_up("chmod 755 locked");
}

#[test]
fn exec_takes_a_write_request() {
    let scene = Scene::new();
    scene.directory(&scene.workspace.join("sub"));
    scene.commit_all();
    let exec = |options: &[&str], mut request: Value| {
        request["cwd"] = "sub".into();
        scene.palisade(["exec"]).args(options).input(request.to_string()).run().passed().json()
    };
    let first = exec(&[], json!({ "write": "a", "content": "é\r\n", "ifAbsent": true }));
    assert_eq!((&first["status"], &first["sha256"]), (&json!("written"), &json!(hash("é\r\n"))));
    assert_eq!(first["auditHash"], scene.audit_records().pop().unwrap()["hash"]);
    let second = json!({ "write": "a", "contentBase64": "AP8=", "ifMatch": first["sha256"] });
    assert_eq!(exec(&["--source", "agent"], second.clone())["rule"], "source");
    assert_eq!(exec(&["--protect", "sub/a"], second.clone())["rule"], "protected-files");
    assert_eq!(exec(&[], second.clone())["status"], "written");
    assert_eq!(exec(&[], second)["status"], "conflict");
    assert_eq!(fs::read(scene.workspace.join("sub/a")).unwrap(), [0, 255]);

    for (request, reason) in [
        (json!({ "write": "b", "content": "" }), "either `ifMatch`"),
        (json!({ "write": "b", "content": "", "ifAbsent": true, "ifMatch": hash("") }), "either `ifMatch`"),
        (json!({ "write": "b", "ifAbsent": true }), "either `content`"),
        (json!({ "write": "b", "contentBase64": "?", "ifAbsent": true }), "Base64"),
        (json!({ "write": "b", "content": "", "ifAbsent": true, "safety": {} }), "safety"),
        (json!({ "write": "b\0", "content": "", "ifAbsent": true }), "write"),
        (json!({ "write": "b", "content": "", "ifAbsent": true, "capabilityIntentSource": "model" }), "untrusted"),
    ] {
        let result = exec(&[], request);
        assert!(result["status"] != "written" && result["reason"].as_str().unwrap().contains(reason), "{result}");
    }
    assert!(!scene.workspace.join("sub/b").exists());
}
