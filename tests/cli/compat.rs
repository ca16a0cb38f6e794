//! CPython's own tests of the operating system, outside against inside. `make compat` runs them.

use std::collections::BTreeMap;

use crate::support::{
    Host, Scene, User,
    toolchains::{offline, path_from},
};

const DOCUMENT: &str = include_str!("../../docs/compatibility.md");

/// Each test's verdict, and what it said.
type Outcomes = BTreeMap<String, (String, String)>;

/// With no host, the module runs unconfined.
fn outcomes(module: &str, only: &[&str], host: Option<Host>) -> Option<Outcomes> {
    let scene = Scene::on(host.unwrap_or(Host::NATIVE), User::Unprivileged)?;
    let prefix = path_from("python3", &["-c", &format!("import sys, test.{module}; print(sys.base_prefix)")]);
    let prefix = if prefix.ends_with("usr") { prefix } else { scene.reachable(&prefix) };
    let python = prefix.join("bin/python3");
    let launch = match host {
        Some(_) => scene.palisade(["run", "--"]).args([python]),
        None => scene.program([python]),
    };
    scene.write("outcomes.py", include_str!("../compat/outcomes.py"));
    let running = launch.env("LD_LIBRARY_PATH", prefix.join("lib")).args(["outcomes.py", module]).args(only).spawn();
    let output = running.wait_with_output().unwrap();
    assert!(output.status.success(), "{module} on {host:?}: {}", String::from_utf8_lossy(&output.stderr));
    Some(serde_json::from_str(&scene.read("outcomes.json")).unwrap())
}

/// Whether a table in the document names this test or its class. A final `*` matches anything.
fn is_listed(test: &str, host: Host) -> bool {
    let (with, without) = DOCUMENT.split_once("### Without namespaces").unwrap();
    let text = if host.has_namespaces() { with } else { without };
    let cells = text.lines().filter_map(|row| row.strip_suffix(" |")?.rsplit('|').next());
    let test = format!(".{test}.");
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .any(|name| test.contains(&name.strip_suffix('*').map_or(format!(".{name}."), |start| format!(".{start}"))))
}

fn compare(module: &str) {
    // They mostly sleep, so all three run at once.
    let [outside, native, docker] = std::thread::scope(|scope| {
        [None, Some(Host::NATIVE), Some(Host::DOCKER)]
            .map(|host| scope.spawn(move || offline(|| outcomes(module, &[], host)).flatten()))
            .map(|thread| thread.join().unwrap().expect("this machine cannot run the comparison"))
    });
    let mut unlisted = String::new();
    for (host, inside) in [(Host::NATIVE, native), (Host::DOCKER, docker)] {
        let mut differences = 0;
        let fixtures = inside.keys().filter(|test| !outside.contains_key(*test));
        for test in outside.keys().chain(fixtures) {
            let absent = ("absent".to_owned(), String::new());
            let [(expected, _), (verdict, said)] = [&outside, &inside].map(|run| run.get(test).unwrap_or(&absent));
            // Some of them measure time, and fail when the machine is busy.
            let agrees_alone = || {
                let [outside, inside] =
                    [None, Some(host)].map(|host| Some(offline(|| outcomes(module, &[test], host))??.remove(test)?.0));
                outside.is_some() && outside == inside
            };
            if verdict != expected && (is_listed(test, host) || !agrees_alone()) {
                differences += 1;
                if !is_listed(test, host) {
                    unlisted +=
                        &format!("{:?}: {test}: {expected} outside, {verdict} inside\n{said}\n", host.namespaces);
                }
            }
        }
        let passed = outside.values().filter(|(verdict, _)| *verdict == "passed").count();
        assert!(passed > 0, "nothing passes unconfined: {outside:?}");
        println!("{module}: {} tests, {passed} pass outside, {differences} differ on {host:?}", outside.len());
    }
    assert!(unlisted.is_empty(), "not listed in docs/compatibility.md:\n{unlisted}");
}

macro_rules! modules {
    ($($module:ident),*) => {$(
        #[test]
        #[ignore = "slow: `make compat` runs it"]
        fn $module() {
            compare(stringify!($module));
        }
    )*};
}

modules!(test_os, test_subprocess, test_socket, test_shutil, test_asyncio, test_multiprocessing_spawn);
