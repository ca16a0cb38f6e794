//! Published packages' own suites give the same counts inside as outside, and their logs need no masking.

use crate::support::{Host, Ran, Scene, User, tool, toolchains::offline};

/// `set_up` returns the `PATH`; `counts` picks the part of a line that holds counts, if there is one.
fn compare(set_up: fn(&Scene) -> Option<String>, argv: &[&str], counts: fn(&str) -> Option<&str>) {
    offline(|| {
        let mut scene = Scene::on(Host::NATIVE, User::Unprivileged)?;
        let path = set_up(&scene)?;
        let summary = |ran: &Ran| ran.stdout.lines().filter_map(counts).collect::<Vec<_>>().join("\n");
        // Some suites use fixed names in the temp directory, which another user may have taken.
        let outside = scene.program(argv).env("PATH", &path).env("TMPDIR", &scene.outside).run().passed();
        let expected = summary(&outside);
        assert!(expected.contains("pass"), "{outside:?}");
        println!("{argv:?}\n{expected}");

        let log = outside.stdout + &outside.stderr;
        let masked = scene.palisade(["redact"]).input(&log).run().passed().stdout;
        assert_eq!(log.lines().zip(masked.lines()).find(|(before, after)| before != after), None);
        assert_eq!(log.len(), masked.len());

        scene.on_each_host(|scene| {
            let inside = scene.palisade(["run", "--"]).args(argv).env("PATH", &path).run();
            assert_eq!(summary(&inside.passed().never_showed("palisade:")), expected);
        });
        Some(())
    });
}

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn the_crate_tempfile() {
    let set_up = |scene: &Scene| {
        scene.copy(&tool("rust/tempfile")?, ".");
        scene.install_rust()
    };
    compare(set_up, &["cargo", "test", "--tests"], |line| {
        line.strip_prefix("test result: ")?.split("; finished").next()
    });
}

/// click signals its pager and then flushes to it, so whether it covers its `except BrokenPipeError` is a race.
const WAIT_AFTER_TERMINATE: &str = "import subprocess
terminate = subprocess.Popen.terminate
subprocess.Popen.terminate = lambda self: (terminate(self), self.wait())";

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn the_python_package_click_with_coverage() {
    let set_up = |scene: &Scene| {
        scene.copy(&tool("python/click")?, ".");
        scene.write("conftest.py", WAIT_AFTER_TERMINATE);
        scene.install_python(".venv", "pytest-cov click")
    };
    compare(set_up, &[".venv/bin/pytest", "-v", "--cov=click"], |line| {
        let is_total = line.starts_with("TOTAL") || (line.starts_with('=') && line.contains(" passed"));
        line.trim_start_matches(['=', ' ']).split(" in ").next().filter(|_| is_total)
    });
}

#[test]
fn the_npm_package_minimist_with_coverage() {
    let set_up = |scene: &Scene| {
        scene.copy(&tool("node/node_modules/minimist")?, ".");
        scene.copy(&tool("node/node_modules")?, "node_modules");
        Some(scene.path_with("bin"))
    };
    compare(set_up, &["npm", "run", "tests-only"], |line| {
        ["# tests", "# pass", "# fail", "Lines"].iter().any(|start| line.starts_with(start)).then_some(line)
    });
}

/// `make corpus` runs them; this only keeps the list from getting easier.
#[test]
fn the_corpus_keeps_its_size_and_its_hard_cases() {
    let mut projects = Vec::new();
    for list in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus/projects")).unwrap() {
        let list: toml::Table = std::fs::read_to_string(list.unwrap().path()).unwrap().parse().unwrap();
        projects.extend(list["project"].as_array().unwrap().clone());
    }
    let with = |key| projects.iter().filter(|project| project.get(key).is_some()).count();
    assert!(projects.len() >= 50 && with("uses") >= 15, "{} {}", projects.len(), with("uses"));
    assert!(with("dotenv").min(with("root")) >= projects.len().div_ceil(3), "{} {}", with("dotenv"), with("root"));
}
