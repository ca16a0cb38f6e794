//! Tests are counted from what the real runners print and write.

use serde_json::{Value, json};

use crate::support::{PYTHON, Scene, installed, on_both_hosts, tool, toolchains::offline};

/// Runs `words` as a check, and gives its verdict and its counts.
fn counted(scene: &Scene, path: &str, words: &str) -> (Value, Value) {
    scene.write(".gitignore", "*\n");
    scene.set_up("git init -q");
    scene.typed("evidence --clear").passed();
    let ran = scene
        .palisade(["run", "--evidence", "--"])
        .args(words.split(' '))
        .env("PATH", path)
        .env("GOTELEMETRY", "off")
        .run();
    eprintln!("{words}:\n{}{}", ran.stdout, ran.stderr);
    let mut report = scene.typed("evidence --json").json();
    let tests = report["checks"][0]["tests"].take();
    let counts = if tests.is_null() { tests } else { json!([tests["passed"], tests["failed"], tests["skipped"]]) };
    (report["verdict"].take(), counts)
}

/// `all` has two tests that pass, one that fails and one that is skipped. `none` runs no test, and exits 0.
fn check_runner(scene: &Scene, path: &str, all: &[&str], none: &[&str]) {
    for words in all {
        assert_eq!(counted(scene, path, words), (json!("Checks failed"), json!([2, 1, 1])), "{words}");
    }
    for words in none {
        let (verdict, counts) = counted(scene, path, words);
        assert_eq!((verdict, &counts[0]), (json!("Unverified"), &json!(0)), "{words}");
    }
}

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[test]
fn pytest_unittest_and_junit() {
    let scene = Scene::new();
    let Some(path) = scene.install_python(".venv", "pytest") else { return };
    scene.write(
        "test_a.py",
        "import unittest\nclass A(unittest.TestCase):\n def test_a(s): pass\n def test_b(s): pass\n \
         def test_c(s): s.fail()\n @unittest.skip('')\n def test_d(s): pass\n",
    );
    let all = ["", " -q", " --color=yes -v", " -qq --junitxml=out.xml"].map(|more| format!(".venv/bin/pytest{more}"));
    check_runner(
        &scene,
        &path,
        &all.each_ref().map(String::as_str),
        &[".venv/bin/pytest --co", ".venv/bin/pytest -k test_d"],
    );
    check_runner(&scene, &path, &[&format!("{PYTHON} -m unittest")], &[&format!("{PYTHON} -m unittest -k test_d")]);
}

#[test]
fn cargo_and_nextest() {
    let scene = Scene::new();
    let Some(path) = scene.install_rust() else { return };
    scene.write(
        "Cargo.toml",
        "[package]\nname = 'a'\nedition = '2021'\nlib.doctest = false\n".replace("lib.", "[lib]\n"),
    );
    scene.write(
        "src/lib.rs",
        "#[test] fn a() {} #[test] fn b() {} #[test] fn c() { panic!() } #[test] #[ignore] fn d() {}",
    );
    check_runner(&scene, &path, &["cargo test", "cargo test -q -- --color always"], &["cargo test nothing"]);
    if let Some(nextest) = tool("nextest/bin/cargo-nextest") {
        scene.install(&nextest, ".cargo/bin/cargo-nextest");
        check_runner(
            &scene,
            &path,
            &["cargo nextest run --no-fail-fast"],
            &["cargo nextest run --no-tests pass nothing"],
        );
    }
}

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn go_is_counted_only_where_it_names_its_tests() {
    let Some(root) = tool("conda/go") else { return };
    let scene = Scene::new();
    scene.install(&root, "toolchains/go");
    scene.write("go.mod", "module a\ngo 1.20\n");
    let tests = [("A", ""), ("B", ""), ("C", "t.Fail()"), ("D", "t.Skip()")]
        .map(|(name, body)| format!("func Test{name}(t *testing.T) {{ {body} }}\n"));
    scene.write("a_test.go", format!("package a\nimport \"testing\"\n{}", tests.concat()));
    let path = scene.path_with("toolchains/go/bin");
    offline(|| {
        check_runner(
            &scene,
            &path,
            &["go test -vet=off -v", "go test -vet=off -json ."],
            &["go test -vet=off -run Nothing ."],
        );
        assert_eq!(counted(&scene, &path, "go test -vet=off -run TestA ."), (json!(super::MATCHED), json!(null)));
    });
    scene.typed("evidence").printed("tests: uncounted");
}

#[test]
fn node_jest_and_vitest() {
    let Some(runners) = tool("test-runners/node_modules") else { return };
    let scene = Scene::new();
    scene.copy(&runners, "node_modules");
    scene.write("package.json", "{}");
    let tests =
        "test('a', () => {}); test('b', () => {}); test('c', () => { throw Error() }); test.skip('d', () => {})";
    scene.write("a.test.js", tests);
    scene.write("plain.js", format!("const {{ test }} = require('node:test'); {tests}"));
    offline(|| {
        check_runner(&scene, PATH, &["node plain.js", "node --test-reporter=spec plain.js"], &[]);
        let [jest, vitest] = ["node_modules/.bin/jest", "node_modules/.bin/vitest run --globals"];
        check_runner(&scene, PATH, &[&format!("{jest} --colors")], &[&format!("{jest} --passWithNoTests nothing")]);
        check_runner(&scene, PATH, &[vitest], &[&format!("{vitest} --passWithNoTests nothing")]);
    });
}

#[test]
fn rspec() {
    if installed("rspec") {
        let scene = Scene::new();
        scene.write("spec/a_spec.rb", "describe('a') { it('a') {}; it('b') {}; it('c') { raise }; xit('d') {} }");
        check_runner(&scene, PATH, &["rspec --force-color"], &["rspec -e nothing"]);
    }
}

const JAVA_TESTS: &str = "import org.junit.*; public class ATest { @Test public void a() {} @Test public void b() {}
    @Test public void c() { Assert.fail(); } @Ignore @Test public void d() {} }";

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn gradle() {
    let Some(gradle) = tool("gradle") else { return };
    on_both_hosts(|scene| {
        let path = format!("{}/bin:{PATH}", scene.install(&gradle, "gradle").display());
        scene.write("settings.gradle", "");
        scene.write(
            "build.gradle",
            "plugins { id 'java' }
            dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }",
        );
        let test = "gradle --offline --no-scan test";
        offline(|| {
            check_runner(scene, &path, &[], &[test]);
            scene.write("src/test/java/ATest.java", JAVA_TESTS);
            check_runner(scene, &path, &[test], &[]);
            let one = counted(scene, &path, &format!("{test} --tests ATest.a"));
            assert_eq!(one, (json!("Checks matched final snapshot"), json!([1, 0, 0])));
        });
    });
}

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn maven() {
    if !installed("mvn") {
        return;
    }
    let scene = Scene::new();
    scene.set_up("cp -rL /usr/share/maven-repo repository 2> /dev/null || true");
    let plugin = |name: &str| {
        let version =
            scene.set_up(&format!("ls repository/org/apache/maven/plugins/maven-{name}-plugin | tail -1")).stdout;
        format!("<plugin><artifactId>maven-{name}-plugin</artifactId><version>{}</version></plugin>", version.trim())
    };
    scene.write(
        "pom.xml",
        format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>\
             <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>\
             <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>\
             <build><plugins>{}</plugins></build></project>",
            ["resources", "compiler", "surefire"].map(plugin).concat()
        ),
    );
    scene.write("src/test/java/ATest.java", JAVA_TESTS);
    let mvn = "mvn --offline -Dmaven.repo.local=repository test";
    offline(|| check_runner(&scene, PATH, &[mvn], &[&format!("{mvn} -DskipTests")]));
}

#[test]
fn more_skips_than_last_time_are_named() {
    let scene = Scene::new();
    scene.write("palisade.toml", "commands.test = { run = 'cat summary', evidence = true }");
    scene.write("summary", "5 passed, 1 skipped in 0.10s\n");
    scene.commit_all();
    scene.typed("run test").passed().never_showed("last time");
    scene.write("summary", "2 passed, 4 skipped in 0.10s\n");
    scene.typed("run test").passed().said("3 more skipped than last time");
    scene.typed("evidence").passed().printed("2 passed, 0 failed, 4 skipped (3 more skipped than last time)");
}
