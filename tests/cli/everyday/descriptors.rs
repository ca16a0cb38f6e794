//! Descriptors that the operator's shell opened for the command.

use crate::support::{PYTHON, Ran, Scene, made_up, on_every_scene};

/// `exit` keeps the shell from becoming Palisade.
fn typed_in(scene: &Scene, shell: &str, line: &str) -> Ran {
    scene.program([shell, "-c", &format!("{line}; exit")]).env("P", scene.binary()).run()
}

#[test]
fn process_substitution_and_redirections_reach_the_command() {
    on_every_scene(|scene| {
        scene.write(scene.outside.join("input"), "from a file\n");
        scene.script("read-3", "#!/bin/sh\ncat <&3");
        for (shell, line, printed) in [
            ("bash", "$P run -- cat <(echo one) <(echo two)", "one\ntwo\n"),
            ("bash", "$P run -- sh -c 'echo abc > $0' >(rev); wait $!", "cba\n"),
            ("bash", "$P run -- ./read-3 3< ../outside/input", "from a file\n"),
            ("bash", "$P run -- cat /dev/fd/5 5< ../outside/input", "from a file\n"),
            ("bash", "$P run -- bash -c 'flock 200 && cat <&200' 200< ../outside/input", "from a file\n"),
            ("bash", "ulimit -n 4000; $P run -- bash -c 'echo high >&3000' 3000>&1", "high\n"),
            ("bash", "$P run -- sh -c 'echo a >&3 && cat <&4 && echo b' 3> /dev/null 4< /dev/null", "b\n"),
            ("bash", "$P run -- sh -c 'cat <&4' 4<<< here", "here\n"),
            ("sh", "$P run -- sh -c 'echo out >&3' 3> ../outside/output; cat ../outside/output", "out\n"),
        ] {
            assert_eq!(typed_in(scene, shell, line).passed().stdout, printed, "{line}");
        }
    });
}

#[test]
fn a_copy_of_an_output_is_masked_and_make_keeps_its_jobserver() {
    on_every_scene(|scene| {
        let line = format!("KEY={} $P run --secret KEY --redact all -- sh -c 'echo $KEY >&3' 3>&1", made_up(24));
        assert_eq!(typed_in(scene, "bash", &line).passed().stdout, "[redacted]\n");
        scene.write("Makefile", "outer:\n\t+@$$P run -- make -s inner\ninner:\n\t@echo $(MAKEFLAGS)\n");
        assert_eq!(typed_in(scene, "sh", "make -s -j2").passed().printed("jobserver-auth").stderr, "");
    });
}

#[test]
fn a_directory_or_a_file_that_a_program_left_open_stays_out() {
    on_every_scene(|scene| {
        let secret = scene.write_secret(scene.outside.join("canary"));
        let leak = "import os, subprocess, sys; os.dup2(os.open('../outside/canary', 0), 7)
subprocess.run([*sys.argv[1:], 'sh', '-c', 'cat <&7 | rev; rev /dev/fd/7'], pass_fds=[7])";
        let reversed = crate::support::guards::reversed(&secret);
        scene.program([PYTHON, "-c", leak]).run().printed(&reversed);
        scene.program([PYTHON, "-c", leak]).args([scene.binary()]).args(["run", "--"]).run().never_showed(&reversed);
        typed_in(scene, "bash", "rev /dev/fd/3/canary 3< ../outside").printed(&reversed);
        typed_in(scene, "bash", "$P run -- rev /dev/fd/3/canary 3< ../outside").failed().never_showed(&reversed);
    });
}
