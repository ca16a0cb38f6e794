//! `palisade init`: its commands run, and its config breaks no command that worked.

use crate::support::{Scene, installed, made_up, on_both_hosts, tool};

#[test]
fn in_a_package_the_workspace_stays_whole() {
    on_both_hosts(|scene| {
        scene.write("shared.txt", "from the root");
        scene.write("packages/a/Makefile", "test:\n\t@cat ../../shared.txt\n");
        scene.commit_all();
        let in_package = |words: &str| scene.palisade(words.split(' ')).cwd(scene.workspace.join("packages/a")).run();
        in_package("init").passed().printed("cd packages/a && make test");
        for words in ["run -- make test", "run test"] {
            in_package(words).passed().printed("from the root");
        }
        in_package("init").exited(125).said("already exists");
    });
}

#[test]
fn with_no_suite_it_offers_no_test_command() {
    let scene = Scene::new();
    scene.write("pyproject.toml", "[project]\nname = 'untested'\n");
    scene.typed("init").passed().printed("No test suite").never_showed("palisade run test");
}

#[test]
fn no_config_is_overwritten_or_displaced() {
    for name in ["palisade.toml", ".codedecay/config.yml"] {
        let scene = Scene::new();
        scene.write(name, "# mine");
        scene.typed("init").exited(125).said(name).said("already exists");
        assert_eq!(scene.read(name), "# mine");
    }
    let scene = Scene::new();
    scene.set_up("ln -s dangling palisade.toml");
    scene.typed("init").exited(125);
    assert!(!scene.workspace.join("dangling").exists());
}

#[test]
fn what_a_working_command_needs_stays_open() {
    on_both_hosts(|scene| {
        let editable = ".venv/lib/python3.11/site-packages/project.pth";
        for file in ["uv.lock", editable, ".vscode/tasks.json"] {
            scene.write(file, "");
        }
        for file in ["service.env", "unused.env"] {
            scene.write(file, format!("API_TOKEN={}\n", made_up(32)));
        }
        scene.write("Makefile", format!("start:\n\t@. ./service.env && rm {editable} && touch {editable}\n"));
        scene.typed("run -- make start").passed();
        scene.typed("init").passed();
        scene.typed("run -- make start").passed();
        for attempt in ["echo >> .vscode/tasks.json", "grep -qv =palisade unused.env"] {
            scene.shell(&[], attempt).run().failed();
            scene.set_up(attempt);
        }
    });
}

/// Each starts with a step that makes the program or the directory of the next.
#[test]
fn a_fresh_checkout_is_built_and_tested() {
    let (true, Some(cmake)) = (installed("perl"), tool("cmake")) else { return };
    let cmake_lists = "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\ninclude(CTest)\nadd_test(a true)\n";
    let projects: [(&[(&str, &str)], &str); 3] = [
        (&[("CMakeLists.txt", cmake_lists)], "100% tests passed"),
        (&[("configure", "#!/bin/sh\ncp Makefile.in Makefile\n"), ("Makefile.in", "check:\n\t@echo fine\n")], "fine"),
        (
            &[
                ("Makefile.PL", "use ExtUtils::MakeMaker; WriteMakefile(NAME => 'A');"),
                ("t/a.t", "use Test::More; ok(1); done_testing;"),
            ],
            "Result: PASS",
        ),
    ];
    for (files, summary) in projects {
        on_both_hosts(|scene| {
            scene.install(&cmake, "cmake");
            for (name, content) in files {
                scene.script(name, content);
            }
            scene.typed("init").passed();
            scene.palisade(["run", "test"]).env("PATH", scene.path_with("cmake/bin")).run().passed().printed(summary);
        });
    }
}
