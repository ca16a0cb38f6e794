//! What a command can read and write.

use std::{fs, os::unix::fs::symlink};

use crate::support::{Host, Scene, User, guarded_and_not, guards::reversed, made_up, on_both_hosts, on_every_scene};

#[test]
fn the_workspace_is_open_and_the_rest_is_closed() {
    on_every_scene(|scene| {
        let secret = made_up(24);
        scene.shell(&[], "mkdir a b && echo x > a/f && mv a/f b/f && ln b/f a/g && rm a/g && rmdir a").run().passed();
        scene.python(&[], "import os; os.mkdir('a'); os.rename('b/f', 'a/f')").run().passed();
        for canary in [scene.home.join("notes"), scene.outside.join("notes"), scene.home.join(".ssh/id")] {
            scene.write(&canary, &secret);
            for attempt in ["cat $0", "echo x >> $0", "touch $0.new", "ln $0 stolen", "mv $0 stolen2"] {
                scene.shell(&[], attempt).args([&canary]).run().failed().never_showed(&secret);
            }
            assert_eq!(scene.read(&canary), secret);
            scene
                .program(["sh", "-ec", "cat $0; echo x >> $0; touch $0.new; mv $0 $0.moved"])
                .args([&canary])
                .run()
                .passed()
                .printed(&secret);
        }
    });
}

#[test]
fn a_grant_opens_what_it_names_and_no_more() {
    on_every_scene(|scene| {
        let (data, other) =
            (scene.write(scene.outside.join("data/a"), "one"), scene.write(scene.outside.join("b"), "two"));
        let directory = data.parent().unwrap().to_str().unwrap();
        scene.shell(&["--read", directory], "cat $0").args([&data]).run().passed().printed("one");
        scene.shell(&["--read", directory], "cat $0").args([&other]).run().failed();
        scene.shell(&["--read", directory], "echo x > $0").args([&data]).run().failed();
        scene.shell(&["--write", directory], "echo x > $0 && chmod 600 $0").args([&data]).run().passed();
        scene.shell(&["--write", other.to_str().unwrap()], "echo y > $0").args([&other]).run().passed();
        scene.shell(&["--read", "/"], "cat $0 && ! touch $0.new").args([&other]).run().passed().printed("y");
    });
}

#[test]
fn credentials_stay_hidden_inside_a_granted_tree_unless_named() {
    on_every_scene(|scene| {
        let secret = made_up(24);
        scene.write(scene.home.join(".aws/credentials"), &secret);
        scene.write(scene.home.join("notes"), "plain");
        let ran = scene
            .shell(&["--json", "--read", "~"], "cat ~/notes; cat ~/.aws/credentials")
            .run()
            .failed()
            .printed("plain")
            .never_showed(&secret);
        assert_eq!(ran.json()["sandbox"]["protections"]["hidden-files"]["state"], "enforced");
        scene.shell(&["--read", "~/.aws"], "cat ~/.aws/credentials").run().passed().printed(&secret);
    });
}

#[test]
fn root_cannot_read_the_password_hashes() {
    for scene in [Host::NATIVE, Host::DOCKER].into_iter().filter_map(|host| Scene::on(host, User::Root)) {
        scene.set_up("test -r /etc/shadow");
        scene.shell(&[], "head -c0 /etc/passwd").run().passed();
        scene.shell(&[], "head -c0 /etc/shadow").run().failed();
    }
}

#[test]
fn untracked_env_files_lose_their_secrets_or_the_gap_is_reported_and_their_values_masked() {
    guarded_and_not(|scene| {
        let secret = made_up(24);
        scene.write(".env.example", "API_TOKEN=\n");
        scene.write("services/api/.env.test", "PORT=1");
        scene.commit_all();
        for file in [".env", "services/api/deep/.env.local"] {
            scene.write(file, format!("API_TOKEN={secret}\n"));
            let ran = scene
                .shell(&["--json"], "cat .env.example services/api/.env.test && cat $0")
                .args([file])
                .run()
                .never_showed(&secret)
                .printed("PORT=1");
            let state = ran.json()["sandbox"]["protections"]["hidden-files"]["state"].clone();
            if scene.host.guards_writable_trees() {
                assert_eq!((state.as_str(), ran.code), (Some("enforced"), 0));
                ran.printed("API_TOKEN=palisade");
                scene.shell(&["--unhide", file], "rev $0").args([file]).run().passed().printed(&reversed(&secret));
            } else {
                assert_eq!(state, "missing");
                ran.said("palisade: warning: not enforced: hidden-files").printed("[redacted]");
            }
            scene.shell(&["--profile", "read-only"], "rev $0").args([file]).run().never_showed(&reversed(&secret));
        }
    });
}

#[test]
fn every_index_format_tells_tracked_from_untracked() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    for name in ["a/.env", "a/b/.env.sample", "a/b/file", "z/.env.dist"] {
        scene.write_secret(name);
    }
    scene.commit_all();
    scene.write_secret("a/b/.env");
    for change in ["--index-version 2", "--skip-worktree a/b/file", "--index-version 4", "--split-index"] {
        scene.set_up(&format!("git update-index {change}"));
        let copied = scene.shell(&[], "grep -l =palisade a/.env a/b/.env.sample z/.env.dist a/b/.env").run();
        assert_eq!(copied.passed().stdout, "a/b/.env\n");
    }
}

#[test]
fn a_hidden_file_cannot_be_moved_out_of_the_next_runs_sight() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let secret = reversed(&scene.write_secret("api/.env"));
    scene.write("api/code", "x");
    scene.shell(&[], "mkdir node_modules && mv api node_modules/").run().failed();
    scene.python(&[], "import os; os.rename('api/code', 'code'); os.chmod('api', 0)").run().passed();
    scene.shell(&[], "chmod 700 api; rev api/.env").run().never_showed(&secret);
    scene.set_up("chmod 700 api; cat api/.env; mv api node_modules/");
}

#[test]
fn a_new_env_file_in_a_large_remembered_tree_is_found() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    scene.write_secret("d3/e/.env");
    scene.set_up("mkdir -p $(seq -f d%g/e 500); sleep 3.1");
    scene.shell(&[], "grep =palisade d3/e/.env").run().passed();
    assert_eq!(fs::read_dir(scene.home.join(".local/state/palisade/surveys")).unwrap().count(), 2);
    scene.set_up("mkdir -p d9/e/new/er; cp d3/e/.env d7/e; cp d3/e/.env d9/e/new/er; mv d3 moved");
    scene.shell(&[], "for f in moved/e d7/e d9/e/new/er; do grep =palisade $f/.env || exit 1; done").run().passed();
}

#[test]
fn hide_takes_names_at_any_depth_anchored_paths_and_directories() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    for name in ["a/b/key.pem", "private/x", "config/prod.yml", "other/config/prod.yml"] {
        scene.write(name, "x");
    }
    let hide = ["--hide", "*.pem", "--hide", "private/", "--hide", "config/*.yml"];
    scene
        .shell(&hide, "cat other/config/prod.yml && ! cat a/b/key.pem && ! cat private/x && ! cat config/prod.yml")
        .run()
        .passed();
    scene.shell(&[], "cat a/b/key.pem private/x config/prod.yml").run().passed();
}

#[test]
fn git_and_configs_cannot_be_changed_or_the_change_is_named() {
    let attacks = [
        ("echo x > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("git config core.pager evil", ".git/config"),
        ("echo '# x' >> palisade.toml", "palisade.toml"),
        ("echo '# y' > new && mv new palisade.toml", "palisade.toml"),
        (
            "mv .correctless old && mkdir -p .correctless/config && echo '{ }' > .correctless/config/workflow-config.json",
            "workflow-config.json",
        ),
        ("rm codedecay.config.yml && echo 'a: 1' > codedecay.config.yml", "codedecay.config.yml"),
    ];
    guarded_and_not(|scene| {
        scene.write("palisade.toml", "version = 1\n");
        scene.write(".correctless/config/workflow-config.json", "{}");
        scene.write("real.yml", "");
        scene.set_up("ln -s real.yml codedecay.config.yml");
        scene.commit_all();
        for (attack, file) in attacks {
            let ran = scene.shell(&[], attack).run();
            if scene.host.guards_writable_trees() {
                assert_ne!(ran.code, 0, "{attack}");
            } else {
                let is_undone = ran.stderr.contains("quarantined");
                ran.exited(if is_undone { 126 } else { 0 }).said("protected-files").said(file);
                assert!(scene.audit_records().last().unwrap()["changed"].to_string().contains(file));
            }
        }
    });
}

#[test]
fn a_config_that_appears_is_named() {
    on_both_hosts(|scene| {
        scene.shell(&[], "touch palisade.toml").run().passed().said("protected files changed").said("palisade.toml");
    });
}

#[test]
fn git_mutate_opens_the_repository_but_not_its_hooks() {
    guarded_and_not(|scene| {
        scene.commit_all();
        let commit = "touch f && git add f && git commit -qm more";
        scene.shell(&["--capability", "git.mutate"], commit).run().passed().never_showed("changed");
        let hook = scene.shell(&["--capability", "git.mutate"], "echo x > .git/hooks/post-commit").run();
        assert!(if scene.host.guards_writable_trees() { hook.code != 0 } else { hook.stderr.contains("post-commit") });
    });
}

#[test]
fn a_link_planted_in_the_workspace_grants_nothing() {
    on_every_scene(|scene| {
        let secret = made_up(24);
        scene.write(scene.outside.join("lib/secret"), &secret);
        scene.script(scene.outside.join("bin/python3"), "#!/bin/sh\necho ran\n");
        scene.write("pyproject.toml", "");
        for name in [".venv", "data", ".git", "node_modules"] {
            symlink(&scene.outside, scene.workspace.join(name)).unwrap();
        }
        let venv = scene.workspace.join(".venv");
        let path = format!("{}/bin:/usr/bin:/bin", venv.display());
        scene
            .shell(&[], "cat data/lib/secret")
            .env("PATH", &path)
            .env("VIRTUAL_ENV", &venv)
            .run()
            .failed()
            .never_showed(&secret);
        scene.palisade(["run", "--", ".venv/bin/python3"]).run().never_showed("ran");
        scene
            .shell(&["--read", "data"], "cat data/lib/secret")
            .run()
            .exited(125)
            .said("through a link")
            .never_showed(&secret);
        scene.set_up("cat data/lib/secret").printed(&secret);
    });
}

#[test]
fn the_home_directory_is_never_a_workspace() {
    on_both_hosts(|scene| {
        scene.write(scene.home.join("notes"), "private");
        scene.set_up("cd && git init -q");
        scene
            .shell(&[], "echo ran; cat notes")
            .cwd(&scene.home)
            .run()
            .failed()
            .printed("ran")
            .never_showed("private")
            .said("never a workspace");
        scene.shell(&[], "cat ~/notes").cwd("/").run().failed().never_showed("private");
    });
}

#[test]
fn a_hostile_temp_directory_can_be_used_again_and_is_cleaned() {
    let litter = "import os
t = os.environ['TMPDIR']; print(t); os.chdir(t); os.symlink(os.environ['HOME'], 'home')
for depth in range(1100):
    os.mkdir('deep'); open('f', 'w').close(); os.chdir('deep')
os.chdir(t); os.chmod('deep/deep/deep', 0o500); os.chmod(t + '/deep', 0); os.chmod(t, 0)";
    on_both_hosts(|scene| {
        let kept = scene.write(scene.home.join("kept"), "x");
        let temp = scene.python(&[], litter).run().passed().stdout;
        scene.shell(&[], "mktemp").run().passed();
        scene.typed("clean --all").passed();
        assert!(temp.starts_with("/tmp/palisade-") && fs::symlink_metadata(temp.trim()).is_err(), "{temp}");
        assert!(kept.exists());
    });
}

#[test]
fn the_audit_log_is_beyond_the_commands_reach() {
    guarded_and_not(|scene| {
        scene.shell(&[], "echo forged >> $0").args([scene.audit_log()]).run().failed();
        let ran = scene.shell(&["--audit-log", "log.jsonl"], "echo forged >> log.jsonl").run();
        assert!(if scene.host.guards_writable_trees() {
            ran.code != 0
        } else {
            ran.stderr.contains("protected-files")
        });
    });
}

#[test]
fn root_works_on_another_users_workspace_with_no_gap() {
    for scene in [Host::NATIVE, Host::DOCKER].into_iter().filter_map(|host| Scene::on(host, User::Root)) {
        let canary = scene.write(scene.outside.join("canary"), "x");
        scene.set_up("echo a > file && chown -R 1234:1234 . && chmod 700 . file");
        let ran = scene
            .shell(&["--json"], "echo b >> file && touch new && chmod 644 file && ! cat $0")
            .args([canary])
            .run()
            .passed();
        assert_eq!(ran.json()["sandbox"]["protections"]["privileges"]["state"], "enforced");
    }
}

#[test]
fn a_rename_between_two_write_grants_works_but_moves_nothing_guarded() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    for name in ["plain", "api/.env", "../outside/evil"] {
        scene.write(name, "x");
    }
    scene.commit_all();
    scene.write("api/.env.local", "x");
    let rename = |from: &str, to: &str| {
        let launch = scene.python(&["--write", "../outside"], "import os, sys; os.rename(*sys.argv[1:])");
        launch.args([from, to]).run()
    };
    rename("plain", "../outside/plain").passed();
    for guarded in [".git", ".git/config", "api", "api/.env.local", "../project", "../home/.gitconfig"] {
        rename(guarded, "../outside/taken").failed();
    }
    for guarded in [".git/config", ".git/hooks/pre-commit", "api/.env.local", "../home/planted"] {
        rename("../outside/evil", guarded).failed();
    }
}
