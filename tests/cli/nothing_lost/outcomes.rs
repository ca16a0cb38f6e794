//! Data on stdout, and git's work under `git.mutate`.

use crate::support::{Ran, Scene, made_up, on_both_hosts};

const MUTATE: [&str; 2] = ["--capability", "git.mutate"];

/// A shell's script, in which `P` is Palisade.
fn in_a_shell(scene: &Scene, script: &str) -> Ran {
    let launch = scene.program(["bash", "-o", "pipefail", "-c", &format!("P() {{ \"$0\" \"$@\"; }}; {script}; exit")]);
    launch.args([scene.binary()]).run()
}

#[test]
fn a_mask_in_redirected_data_is_a_difference() {
    on_both_hosts(|scene| {
        let token = format!("ghp_{}", made_up(36));
        scene.write("fixture", format!("token = {token}\n"));
        for data in ["P run -- cat fixture > out", "$0 run -- cat fixture | cat > out"] {
            in_a_shell(scene, data).exited(126).said("masked-data").said("--redact off");
        }
        for log in [
            "P run -- cat fixture",
            "P run -- cat fixture > out 2>&1",
            "$0 run -- cat fixture 2>&1 | cat",
            "P run --redact all -- cat fixture > out; cat out",
            "P run --json -- cat fixture > out; cat out",
            "P run -- sh -c 'cat fixture >&2' > out",
        ] {
            in_a_shell(scene, log).passed().never_showed(&token).never_showed("masked-data");
        }
        in_a_shell(scene, "P run --redact off -- cat fixture > out && cmp out fixture").passed();
    });
}

#[test]
fn only_the_jobs_log_has_its_workflow_commands_broken() {
    let scene = Scene::new();
    scene.write("a.cc", "::close(0);\n");
    let run = "export GITHUB_ACTIONS=true; $0 run -- cat a.cc";
    in_a_shell(&scene, &format!("{run} > b.cc && cmp a.cc b.cc && {run} | cmp a.cc")).passed();
    in_a_shell(&scene, run).passed().printed(": :close");
    in_a_shell(&scene, &format!("{run} 2>&1 | cat")).passed().printed(": :close");
}

#[test]
fn a_commit_from_a_subdirectory_keeps_the_rest_of_the_checkout() {
    on_both_hosts(|scene| {
        for file in ["README", "other/file", "part/file", "part/palisade.toml"] {
            scene.write(file, "");
        }
        scene.commit_all();
        let secret = scene.write_secret("other/.env");
        let script = "set -e; echo new > file; git commit -qam change; rev ../other/.env; ! touch ../other/new";
        let ran = scene.shell(&MUTATE, script).cwd("part").run().passed();
        ran.printed("NEKOT_IPA").never_showed(&crate::support::guards::reversed(&secret));
        assert_eq!(scene.set_up("git show --format= --name-status").stdout, "M\tpart/file\n");
    });
}

#[test]
fn git_may_change_the_settings_that_run_no_program() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let script = "set -e; git branch --track topic main; git config user.name Other; git branch -m topic renamed";
        assert_eq!(scene.shell(&MUTATE, script).run().passed().stderr, "");
        assert_eq!(
            scene.set_up("git config branch.renamed.merge; git config user.name").stdout,
            "refs/heads/main\nOther\n"
        );
    });
}

#[test]
fn git_that_could_not_write_a_protected_file_does_not_pass() {
    on_both_hosts(|scene| {
        scene.write("palisade.toml", "");
        scene.commit_all();
        scene.set_up("git switch -qc other; echo '# other' > palisade.toml; git commit -qam other; git switch -q main");
        for (script, file) in [
            ("git config core.hooksPath .husky; true", ".git/config"),
            ("git config alias.x '!sh'; true", ".git/config"),
            ("git checkout -q other; true", "palisade.toml"),
        ] {
            let before = scene.read(file);
            scene.shell(&MUTATE, script).run().exited(126).said("unfinished-git").said(file);
            assert_eq!(scene.read(file), before);
        }
    });
}
