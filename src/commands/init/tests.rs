//! What `init` proposes for each kind of project.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::{
    compat::formats::parse,
    config::{Located, trust},
    policy::{command::Run, syntax},
};

/// Each file is `NAME` or `NAME=content`. `.sys/bin` is the only directory on the PATH.
fn commands(files: &[&str]) -> Vec<String> {
    commands_in("", files)
}

fn commands_in(directory: &str, files: &[&str]) -> Vec<String> {
    let temp = tempfile::tempdir().unwrap();
    for file in files {
        let (name, content) = file.split_once('=').unwrap_or((file, ""));
        let path = temp.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let origin = temp.path().join(directory);
    let around = Surroundings { origin: &origin, workspace: temp.path() };
    let (text, _) = propose(&around, &[temp.path().join(".sys/bin")]).unwrap();
    let located = Located { path: "palisade.toml".into(), workspace: temp.path().into() };
    let config = parse(&located, text.as_bytes()).unwrap();
    assert_eq!(trust::all_widenings(&config, temp.path()), []);
    let line = |command: &crate::policy::command::Command| {
        let [Run::Text(run)] = &command.runs[..] else { panic!("{command:?}") };
        syntax::parse(run).unwrap();
        format!("{}: {run}", command.name)
    };
    config.commands.iter().map(line).collect()
}

#[test]
fn each_toolchain_gets_its_commands() {
    let jest = r#"package.json={"scripts":{"test":"jest"}}"#;
    let vitest = r#"package.json={"packageManager":"yarn@4.1.0","scripts":{"test":"vitest"}}"#;
    let table: &[(&[&str], &[&str])] = &[
        (&[], &[]),
        (&["Cargo.toml", "pyproject.toml", "Makefile=test:"], &["test: cargo test --offline"]),
        (
            &["Cargo.toml=[workspace]", "member/Cargo.toml", ".sys/bin/cargo-tarpaulin"],
            &["test: cargo test --offline --workspace", "coverage: cargo tarpaulin --offline --workspace"],
        ),
        (&[jest], &["test: npm test", "coverage: npm test -- --coverage"]),
        (&[jest, "pnpm-lock.yaml"], &["test: pnpm test", "coverage: pnpm test --coverage"]),
        (&[vitest], &["test: CI=1 yarn test"]),
        (
            &[r#"package.json={"scripts":{"test":"node --test t/*.js"}}"#],
            &["test: npm test", "coverage: node --experimental-test-coverage --test t/*.js"],
        ),
        (&[r#"package.json={"scripts":{"test":"echo no test specified"}}"#], &[]),
        (&["pytest.ini"], &["test: python3 -m pytest"]),
        (&["test_a.py", ".sys/bin/pytest"], &["test: pytest"]),
        (&["tests/test_a.py=class A(TestCase)"], &["test: python3 -m unittest discover -s tests"]),
        (
            &["pytest.ini", ".venv/bin/python", ".venv/lib/python3.12/site-packages/pytest_cov/a"],
            &["test: .venv/bin/python -m pytest", "coverage: .venv/bin/python -m pytest --cov"],
        ),
        (
            &["uv.lock", "test_a.py", ".venv/bin/python", ".sys/bin/uv"],
            &["test: uv run --offline --no-sync python -m pytest"],
        ),
        (&["go.mod"], &["test: go test ./...", "coverage: go test -cover ./..."]),
        (&["pom.xml"], &["test: mvn --offline --batch-mode test"]),
        (
            &["build.gradle.kts=plugins { jacoco }", "gradlew"],
            &[
                "test: ./gradlew --offline --no-daemon test",
                "coverage: ./gradlew --offline --no-daemon test jacocoTestReport",
            ],
        ),
        (&["Makefile=test := 1\n.PHONY: coverage\nall check: x\n"], &["test: make check"]),
        (
            &["api/Cargo.toml", &format!("web/{vitest}"), "examples/go.mod"],
            &[
                "test: cd api && cargo test --offline && cd .. && cd web && CI=1 yarn test",
                "test-api-cargo: cd api && cargo test --offline",
                "test-web-yarn: cd web && CI=1 yarn test",
            ],
        ),
    ];
    for (files, expected) in table {
        assert_eq!(commands(files), *expected, "{files:?}");
    }
}

#[track_caller]
fn assert_tests(table: &[(&[&str], &str)]) {
    for (files, expected) in table {
        let found = commands(files).into_iter().next().unwrap_or_default();
        assert_eq!(found.trim_start_matches("test: "), *expected, "{files:?}");
    }
}

#[test]
fn python_tests_run_where_their_packages_are() {
    let (test, pytest) = ("tests/unit/test_a.py", ".venv/lib/python3.12/site-packages/pytest/a");
    let (tox, made) = ("tox.ini=[testenv]\ncommands = pytest", ".tox/py312/pyvenv.cfg");
    let hatch = "pyproject.toml=[tool.hatch.envs.default.scripts]\ntest = 'pytest'";
    assert_tests(&[
        (&["pyproject.toml"], ""),
        (&[test, "pyproject.toml=[tool.poetry]", ".sys/bin/poetry"], "poetry run python -m pytest"),
        (&[test, "pyproject.toml=[tool.poetry]"], "python3 -m pytest"),
        (&[test, "pyproject.toml", "pdm.lock", ".sys/bin/pdm"], "pdm run python -m pytest"),
        (&["Pipfile", "manage.py=import django", ".sys/bin/pipenv"], "pipenv run python manage.py test"),
        (&["manage.py=import django", "env/bin/python"], "env/bin/python manage.py test"),
        (
            &["manage.py=django", "pytest.ini", "venv/bin/python", "venv/lib/python3/site-packages/pytest_django/a"],
            "venv/bin/python -m pytest",
        ),
        (&[tox, ".sys/bin/tox"], "tox -e py --override testenv.package=wheel"),
        (&[tox, made, ".tox/lint/pyvenv.cfg", ".sys/bin/tox"], "tox -e py312 --override testenv.package=wheel"),
        (&[tox, made, ".tox/py312/.tox-config1", ".sys/bin/tox"], "tox -e py312"),
        (&["tox.toml=[env_run_base]\npackage = 'editable'", made, ".sys/bin/tox"], "tox -e py312"),
        (&[tox, made, ".sys/bin/tox", ".venv/bin/python", pytest], ".venv/bin/python -m pytest"),
        (&["noxfile.py=def tests(session):", ".sys/bin/nox"], "nox -R -s tests"),
        (&["noxfile.py", ".nox/tests-3-12/pyvenv.cfg", ".sys/bin/nox"], "nox -R -s tests-3.12"),
        (&[test, "pyproject.toml=[tool.hatch.version]", ".sys/bin/hatch"], "hatch test"),
        (&[hatch, ".sys/bin/hatch"], "hatch run default:test"),
        (&["test/test.py=import unittest", "test/__init__.py"], "python3 -m unittest discover -s test -t ."),
    ]);
}

#[test]
fn javascript_tests_run_under_the_projects_manager() {
    let member = r#"packages/a/package.json={"scripts":{"test":"jest"}}"#;
    let root = r#"package.json={"workspaces":["packages/*"]}"#;
    let linted = r#"package.json={"scripts":{"pretest":"npm run lint","lint":"eslint .","test":"tap","unit":"tap"}}"#;
    let audited = r#"package.json={"scripts":{"test":"tap","posttest":"npm audit","tests-only":"tap"}}"#;
    let looped = r#"package.json={"scripts":{"test":"npm test && npm test"}}"#;
    let tap = "node_modules/.bin/tap";
    assert_tests(&[
        (&["package.json={}", "pnpm-workspace.yaml", member], "CI=1 pnpm --recursive test"),
        (&[root, member], "CI=1 npm test --workspaces --if-present"),
        (&[root, member, "yarn.lock=__metadata:"], "CI=1 yarn workspaces foreach --all run test"),
        (&[linted, "bun.lock"], "bun run test"),
        (&[linted, "yarn.lock", "package-lock.json", ".sys/bin/npm"], "npm test"),
        (&["package.json={}", "bun.lock", "src/a.test.ts"], "bun test"),
        (&["deno.json={}"], "deno test --allow-all"),
        (&[r#"deno.jsonc={"tasks": {"test": "deno test"}} // a comment"#], "deno task test"),
        (&[linted, tap], "npm run unit"),
        (&[linted, tap, "node_modules/.bin/eslint"], "npm test"),
        (&[audited, tap], "npm run tests-only"),
        (&[looped, tap], "npm test"),
        (&[linted, "node_modules/a", "test/a.js=require('node:test')"], "node --test"),
        (&[linted, "node_modules/a", "test/a.js=require('tap')"], "npm test"),
        (&[r#"package.json={"devDependencies":{"tap":"1"}}"#, "test/a.js", tap], "CI=1 node_modules/.bin/tap"),
    ]);
}

#[test]
fn other_languages_get_their_usual_runners() {
    let cmake = "cmake --build build && ctest --test-dir build --output-on-failure --no-tests=error";
    assert_tests(&[
        (&["Cargo.toml", ".config/nextest.toml", ".sys/bin/cargo-nextest"], "cargo nextest run --offline"),
        (&["Cargo.toml", ".config/nextest.toml"], "cargo test --offline"),
        (&[".rspec", "Gemfile.lock"], "bundle exec rspec"),
        (&["Rakefile=Rake::TestTask.new", "Gemfile", ".sys/bin/rake"], "rake test"),
        (&["Rakefile=TestTask", "Gemfile.lock=  rake (13.0)"], "bundle exec rake test"),
        (&["Rakefile=TestTask", "Gemfile.lock", "test/runner.rb"], "bundle exec ruby test/runner.rb"),
        (&["bin/rails", "test/a_test.rb"], "bin/rails test"),
        (&[r#"composer.json={"scripts":{"test":["phpunit"]}}"#], "composer test"),
        (&["phpunit.xml.dist"], "vendor/bin/phpunit"),
        (&["phpunit.xml", ".sys/bin/phpunit"], "phpunit"),
        (&["Makefile.PL", "lib/A.pm", "t/a.t"], "prove -l t"),
        (&["Makefile.PL", "lib/A.xs", "t/a.t"], "PERL_MM_USE_DEFAULT=1 perl Makefile.PL && make test"),
        (&["Build.PL", "t/a.t"], "PERL_MM_USE_DEFAULT=1 perl Build.PL && perl Build && perl Build test"),
        (&["My App.sln", "a/a.csproj"], "dotnet test 'My App.sln'"),
        (&["src/a/a.csproj", "tests/b/b.csproj=xunit"], "dotnet test tests/b/b.csproj"),
        (&["mix.exs"], "mix test"),
        (&["meson.build", "t/meson.build=test('a', a)"], "meson setup build && meson test -C build --print-errorlogs"),
        (&["meson.build", "out/meson-private/coredata.dat"], "meson test -C out --print-errorlogs"),
        (&["CMakeLists.txt=project(a)"], ""),
        (&["CMakeLists.txt=include(CTest)"], &format!("cmake -B build && {cmake}")),
        (&["CMakeLists.txt", "meson.build=test()", "build/CTestTestfile.cmake"], cmake),
        (&["Makefile.am=TESTS = a"], "autoreconf --install && ./configure && make check"),
        (&["Makefile.am", "build/config.status"], "make -C build check"),
    ]);
}

#[test]
fn a_member_of_a_monorepo_uses_what_its_root_has() {
    let member = r#"packages/a b/package.json={"scripts":{"test":"mocha"}}"#;
    assert_eq!(commands_in("packages/a b", &[member, "pnpm-lock.yaml"]), ["test: cd 'packages/a b' && pnpm test"]);
    assert_eq!(
        commands_in("a", &["a/pytest.ini", ".venv/bin/python"]),
        ["test: cd a && ../.venv/bin/python -m pytest"]
    );
    assert_eq!(commands_in("src", &["src/lib.rs", "Cargo.toml"]), ["test: cargo test --offline"]);
}
