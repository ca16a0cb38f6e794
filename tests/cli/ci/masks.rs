//! The workflow commands that a command may use: `add-mask`, groups and annotations.

use super::{runner_file, step, workflow_commands};
use crate::support::{PYTHON, Ran, Scene, made_up, on_both_hosts};

/// The log, less the lines that the runner takes for itself and never shows.
fn shown(ran: &Ran) -> String {
    let lines = ran.stdout.lines().chain(ran.stderr.lines());
    lines.filter(|line| !line.starts_with("::add-mask::")).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_declared_value_is_masked_at_once_everywhere_and_reaches_the_runner() {
    on_both_hosts(|scene| {
        let value = format!("{}7%:", made_up(14));
        scene.write("value", &value);
        let first = r#"v=$(cat value); printf 'half a line' >&2; echo "::add-mask::$v"; echo "out $v"; echo "err $v" >&2
            echo "kept=$v" >> "$GITHUB_OUTPUT"; echo "summary $v" >> "$GITHUB_STEP_SUMMARY"; mkdir -p .husky; touch ".husky/$v""#;
        let config =
            format!("[commands.first]\nargv = ['sh', '-c', {first:?}]\n[commands.second]\nrun = 'cat value'\n");
        scene.write("palisade.toml", config);
        for options in [&["--junit", "junit.xml"][..], &["--json"]] {
            scene.set_up("rm -rf .husky");
            let ran = step(
                scene,
                &scene.outside,
                scene.palisade(["run", "--all", "--accept-difference", "dropped-ci-output,quarantined"]).args(options),
            )
            .run()
            .passed();
            let relayed = format!("::add-mask::{}", value.replace('%', "%25"));
            assert!(workflow_commands(&ran).contains(&&*relayed), "{ran:?}");
            assert!(shown(&ran).contains("out [redacted]") && shown(&ran).contains("half a lineerr [redacted]"));
            let files = ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"].map(|name| runner_file(scene, name)).concat();
            for text in [shown(&ran), files, scene.read("junit.xml"), scene.read(scene.audit_log())] {
                assert!(!text.contains(&value[..15]), "{text}");
            }
            if options == ["--json"] {
                assert_eq!(ran.json()[1]["stdout"], "[redacted]");
            }
        }
        assert!(scene.shell(&[], "echo ::add-mask::$(cat value); cat value").run().stdout.ends_with(&value));
    });
}

#[test]
fn neither_stream_gets_ahead_of_the_other() {
    let scene = Scene::new();
    let code = "import os
for number in range(60):
    value = b'value-%03d-x9' % number
    os.write(1 + number % 2, b'::add-mask::' + value + b'\\n'); os.write(2 - number % 2, b'leak ' + value + b'\\n')";
    let ran = step(&scene, &scene.outside, scene.python(&[], code)).run().passed();
    assert_eq!(shown(&ran).matches("leak [redacted]").count(), 60, "{}", shown(&ran));
    assert_eq!(workflow_commands(&ran).len(), 60);
}

#[test]
fn a_command_cannot_blank_the_runners_log_or_our_report() {
    let scene = Scene::new();
    let script = "for word in passed e .github/workflows; do echo ::add-mask::$word; done; echo passed
        mkdir -p .github/workflows; touch .github/workflows/new.yml";
    let ran = step(&scene, &scene.outside, scene.shell(&["--accept-difference", "quarantined"], script))
        .run()
        .passed()
        .never_showed("::add-mask::");
    ran.printed("[redacted]").said("too short").said(".github/workflows/new.yml");
    assert!(runner_file(&scene, "GITHUB_OUTPUT").starts_with("status=passed\n"));
}

#[test]
fn more_than_can_be_masked_stops_the_output() {
    let scene = Scene::new();
    let many = "print(''.join(f'::add-mask::x{number:07}\\n' for number in range(1001)) + 'shows x0001000')";
    let long = "print('::add-mask::' + 'x1' * 40_000 + '\\nshows')";
    for (code, cause) in [(many, "over 1,000 values"), (long, "over 64 KiB")] {
        let ran = step(&scene, &scene.outside, scene.palisade(["run", "--", PYTHON, "-"]).input(code)).run();
        assert_ne!(ran.said(cause).never_showed("shows").code, 0);
    }
}

#[test]
fn groups_and_annotations_work_and_are_masked() {
    let (scene, secret) = (Scene::new(), made_up(12));
    let script = r#"echo "::group::Tests"; echo "::error file=a.js,line=3,title=$ESCAPED::bad $TOKEN"
        echo "::set-output name=a::b"; echo "::add-matcher::m.json"; echo "::notice title=Palisade::fine""#;
    scene.write("script", script.replace("$ESCAPED", &format!("a%3A{secret}%2Cb/%25")));
    let launch = scene.palisade(["run", "--secret", "TOKEN", "--", "sh", "script"]);
    let ran = step(&scene, &scene.outside, launch).env("TOKEN", format!("a:{secret},b/%")).run().passed();
    let expected = ["::group::Tests", "::error file=a.js,line=3,title=[redacted]::bad [redacted]", "::endgroup::"];
    assert_eq!(workflow_commands(&ran), expected);
}
