//! Meson, CMake, autotools and make, which build a whole tree whatever its languages.

use super::project::{Project, Suite, word};

/// The build system that has been set up already. Many projects offer several.
pub(super) fn configured(project: &Project) -> Option<Suite> {
    if let Some(dir) = build_directory(project, "meson.build", "meson-private/coredata.dat") {
        return Some(Suite::new("meson", meson_test(&dir)));
    }
    if let Some(dir) = build_directory(project, "CMakeLists.txt", "CTestTestfile.cmake") {
        return Some(Suite::new("cmake", cmake_test(&dir)));
    }
    let dir = build_directory(project, "Makefile.am", "config.status")?;
    Some(Suite::new("make", if dir == "." { "make check".into() } else { format!("make -C {dir} check") }))
}

/// A Makefile's own target, or else a build system that declares tests.
pub(super) fn fresh(project: &Project) -> Option<Suite> {
    if let Some(suite) = make(project) {
        return Some(suite);
    }
    let declares = |name: &str, words: &[&str]| {
        project.has(name) && project.files().iter().any(|file| file.ends_with(name) && project.mentions(file, words))
    };
    if declares("meson.build", &["test("]) {
        Some(Suite::new("meson", format!("meson setup build && {}", meson_test("build"))))
    } else if declares("CMakeLists.txt", &["enable_testing", "ENABLE_TESTING", "CTest"]) {
        Some(Suite::new("cmake", format!("cmake -B build && {}", cmake_test("build"))))
    } else if declares("Makefile.am", &["TESTS", "check-local"]) {
        let generate = if project.has("configure") { "" } else { "autoreconf --install && " };
        Some(Suite::new("make", format!("{generate}./configure && make check")))
    } else {
        let target = ["check", "test"].into_iter().find(|name| has_target(project, "Makefile.in", name))?;
        project.has("configure").then(|| Suite::new("make", format!("./configure && make {target}")))
    }
}

fn meson_test(dir: &str) -> String {
    format!("meson test -C {dir} --print-errorlogs")
}

fn cmake_test(dir: &str) -> String {
    format!("cmake --build {dir} && ctest --test-dir {dir} --output-on-failure --no-tests=error")
}

/// Where `source` was configured, leaving `marker`, such as `build` or a preset's `build/debug`.
fn build_directory(project: &Project, source: &str, marker: &str) -> Option<String> {
    if !project.has(source) {
        return None;
    }
    let mut candidates = vec![".".to_owned()];
    candidates.extend(project.names(""));
    for parent in ["build", "out/build"] {
        candidates.extend(project.names(parent).iter().map(|name| format!("{parent}/{name}")));
    }
    candidates.iter().find(|dir| project.has(&format!("{dir}/{marker}"))).map(|dir| word(dir))
}

fn make(project: &Project) -> Option<Suite> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| project.has(name))?;
    let first = |names: &[&str]| {
        names.iter().find(|name| has_target(project, makefile, name)).map(|name| format!("make {name}"))
    };
    Some(Suite {
        tool: "make",
        test: first(&["test", "check", "tests"])?,
        coverage: first(&["coverage", "cover", "cov"]),
    })
}

fn has_target(project: &Project, makefile: &str, target: &str) -> bool {
    for line in project.text(makefile).unwrap_or_default().lines() {
        let Some((left, right)) = line.split_once(':') else { continue };
        let is_assignment = left.contains('=') || right.trim_start_matches(':').starts_with('=');
        if !line.starts_with(['\t', '#']) && !is_assignment && left.split_whitespace().any(|name| name == target) {
            return true;
        }
    }
    false
}
