//! Every way to install gives one binary that needs nothing else, and that documents itself.

use std::{collections::BTreeSet, path::Path, process::Command};

use crate::support::{Scene, installed, made_up};

#[test]
fn every_help_page_has_an_example_and_a_place_in_the_completions_and_the_man_page() {
    if !installed("groff") {
        return;
    }
    let scene = Scene::new();
    let source = scene.palisade(["man"]).run().passed().stdout;
    let page = scene.program(["groff", "-man", "-ww", "-Tutf8", "-P-cbou"]).input(source).run().passed();
    assert_eq!(page.stderr, "");
    let completions = ["bash", "zsh", "fish"].map(|shell| scene.palisade(["completions", shell]).run().passed().stdout);

    let mut pages = vec![vec![]];
    let mut seen = 0;
    while let Some(words) = pages.pop() {
        let help = scene.palisade(&words).args(["--help"]).run().passed().stdout;
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("palisade {}", words.join(" "))), "{words:?} has no example");
        if let Some(name) = words.last() {
            assert!(completions.iter().all(|script| script.contains(name)), "{words:?}");
            assert!(page.stdout.contains(&format!("PALISADE {}\n", words.join(" ").to_uppercase())), "{words:?}");
        }
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        pages.extend(names.map(|name| [&words[..], &[name.to_owned()]].concat()));
        seen += 1;
    }
    assert!(seen > 10);
}

#[test]
fn bash_completes_a_flag() {
    let scene = Scene::new();
    scene.write("completions", scene.palisade(["completions", "bash"]).run().passed().stdout);
    let script = "source ./completions; COMP_WORDS=(palisade run --allow-h); COMP_CWORD=2
        _palisade palisade --allow-h run; echo ${COMPREPLY[@]}";
    assert_eq!(scene.program(["bash", "-c", script]).run().passed().stdout, "--allow-host\n");
}

#[test]
fn the_demo_shows_a_denial_a_mask_and_the_audit_log() {
    let shown = in_checkout("examples/demo/run.sh \"$1\" 2>&1", env!("CARGO_BIN_EXE_palisade").as_ref());
    for part in ["3 passed", "logging in with [redacted]", "this is a credential file", "intact; 4 records"] {
        assert!(shown.contains(part), "no {part:?} in {shown}");
    }
}

/// A script that gets this user's own environment, and `argument` as `$1`.
fn in_checkout(script: &str, argument: &Path) -> String {
    let mut shell = Command::new("sh");
    let output =
        shell.args(["-ec", script, "sh"]).arg(argument).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Each `cargo install` in the manual, as it is printed.
fn install_commands() -> BTreeSet<String> {
    let pages = in_checkout("cat README.md docs/*.md", Path::new(""));
    let starts = pages.match_indices("cargo install ").map(|(at, _)| &pages[at..]);
    starts.map(|rest| rest.split(['`', '\n']).next().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "slow: `make test-install` runs it"]
fn a_checkout_an_archive_and_a_clone_each_install_one_working_binary() {
    let printed = install_commands();
    assert!(printed.iter().any(|line| line.contains("--path")) && printed.iter().any(|line| line.contains("--git")));
    // Only cargo's own settings are added, so that the test is quick and installs nothing for this user.
    let settings = r#"export CARGO_INSTALL_ROOT=$1/prefix CARGO_TARGET_DIR=$PWD/target/install CARGO_TERM_QUIET=true
        export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16"#;
    let mut ways = vec![format!(
        r#"{settings}; cargo package --no-verify --allow-dirty --target-dir "$1/source"
        tar -xf "$1"/source/package/*.crate -C "$1/source"; cargo install --locked --path "$1"/source/palisade-*"#
    )];
    // The clone has a fixed place, so that cargo keeps one copy of it.
    let clone = format!(
        r#"clone=$PWD/target/install/clone; rm -rf "$clone"; git clone --quiet . "$clone"; git -C "$clone" tag --force v{}"#,
        env!("CARGO_PKG_VERSION")
    );
    for line in printed {
        ways.push(format!(
            "{settings}; {clone} >&2; {}",
            line.replace("https://github.com/OWNER/palisade", "file://$clone")
        ));
    }
    for way in ways {
        let (scene, secret) = (Scene::new(), made_up(24));
        let script = format!("{way}\nrm -rf \"$1/source\"; cd \"$1/prefix\"; find . -type f ! -name '.crates*'");
        assert_eq!(in_checkout(&script, &scene.outside), "./bin/palisade\n");

        scene.write(scene.home.join("notes"), "private");
        scene.write("Makefile", "test:\n\t@! cat ~/notes && echo token $$TOKEN\n");
        let palisade = || scene.program([scene.outside.join("prefix/bin/palisade")]).env("TOKEN", &secret);
        palisade().args(["init"]).run().passed();
        palisade().args(["run", "--secret", "TOKEN", "test"]).run().passed().printed("token [").never_showed(&secret);
        palisade().args(["profile", "show", "rust"]).run().passed().printed("[[grant]]");
        assert_eq!(scene.phases().last().unwrap(), "completed");
    }
}
