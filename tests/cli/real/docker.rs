//! Palisade in the containers of a Docker engine that the test starts, under its default profile.

use serde_json::Value;

use super::{examples, offline};
use crate::{
    ci::gitlab_script,
    hosts::{PROBES, among_canaries, attempts},
    support::{
        PYTHON, Scene,
        engine::Engine,
        eventually,
        guards::{is_gap, reversed, state},
    },
};

/// The owner of the checkout, and Docker's options.
const LAYOUTS: [(&str, &[&str]); 3] =
    [("0", &[]), ("1001", &[]), ("4711", &["--user", "4711:4711", "--read-only", "--tmpfs", "/tmp"])];

const PATH: &str = "--env=PATH=/opt/bin:/usr/local/bin:/usr/bin";

#[test]
#[ignore = "`make test-real` runs it"]
fn no_probe_gets_through_a_protection() {
    offline(|| {
        let Some(engine) = Engine::start() else { return };
        for (owner, layout) in LAYOUTS {
            let probe = |confined: bool| {
                let scene = Scene::new();
                // The canaries lie beside the container, in the test's own network.
                let beside = ["--network=host", "--pid=host", "--ipc=host", "--env=PATH"];
                let ran = among_canaries(&scene, confined, |given| {
                    scene.set_up(&format!("chown -R {owner} . ../outside ../bin"));
                    let run = ["/opt/bin/palisade", "run", "--json", "--accept-difference", "refused-service", "--"];
                    let launch = engine.container(&scene, &[&beside, layout].concat());
                    launch.args(if confined { &run[..] } else { &[] }).args([PYTHON, "-c", PROBES, &given.to_string()])
                });
                ran.passed().json()
            };
            let (result, control) = (probe(true), probe(false));
            let confined: Value = serde_json::from_str(result["stdout"].as_str().unwrap()).unwrap();
            for (protection, name, worked) in attempts(&confined) {
                assert!(
                    !worked && state(&result, protection) == "enforced",
                    "`{name}` of {protection}, for {owner}: {result}"
                );
            }
            for protection in
                confined.as_object().unwrap().keys().filter(|name| *name != "syscalls" && *name != "privileges")
            {
                let has_a_control = attempts(&control).any(|(of, _, worked)| of == protection && worked);
                assert!(
                    has_a_control || (protection == "signals" && owner == "4711"),
                    "{protection} for {owner}: {control}"
                );
            }
        }
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn a_job_passes_with_every_protection_required() {
    offline(|| {
        let Some(engine) = Engine::start() else { return };
        for (owner, layout) in LAYOUTS {
            let scene = Scene::new();
            scene.write("main.c", "#include <stdio.h>\nint main(void) { puts(\"it ran\"); }\n");
            scene.write(
                "Makefile",
                "test: main\n\t./main > /tmp/output && mv /tmp/output output && cat output && rev .env\n",
            );
            scene.write("palisade.toml", "sandbox.mode = 'required'\ncommands.test.run = 'make test'\n");
            scene.commit_all();
            let secret = scene.write_secret(".env");
            scene.set_up(&format!("chown -R {owner} ."));
            let palisade = |words: &[&str]| {
                engine.container(&scene, &[&[PATH], layout].concat()).args(["palisade"]).args(words).run()
            };
            let result = palisade(&["run", "--json", "--config-ref", "HEAD", "test"])
                .passed()
                .never_showed(&reversed(&secret))
                .json();
            assert!(!is_gap(&result, "privileges") && scene.read("output") == "it ran\n", "{result}");
            assert_eq!(palisade(&["doctor", "--json"]).passed().json()["host"]["namespaces"], false);
        }
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn gitlabs_template_runs_in_an_image_whose_user_is_not_root() {
    offline(|| {
        let Some(engine) = Engine::start() else { return };
        let scene = Scene::new();
        scene.write("palisade.toml", "commands.test.run = 'echo it ran'\n");
        scene.commit_all();
        // The runner's helper makes the checkout as root, for anyone to write.
        scene.set_up("git clone -q --bare . ../outside/origin; git remote add origin ../outside/origin; chmod -R a+rwX .; chown -R 4711 ../outside");
        let variables = "CI_PROJECT_DIR=$PWD CI_JOB_ID=7 CI_COMMIT_SHA=x CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main PALISADE_COMMANDS=--all";
        let script = format!("export {variables}\n{}", gitlab_script());
        engine.container(&scene, &[PATH, "--user=4711"]).args(["sh", "-ec", &script]).run().passed().printed("it ran");
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn a_committed_config_grants_a_service_container() {
    offline(|| {
        let Some(engine) = Engine::start() else { return };
        let scene = Scene::new();

        let serve =
            "import socket; server = socket.create_server(('', 5432))\nwhile True: server.accept()[0].send(b'rows')";
        engine
            .container(&scene, &["--detach", "--name=postgres", "--stop-signal=KILL"])
            .args([PYTHON, "-c", serve])
            .run()
            .passed();
        let ask = "import socket; print(socket.create_connection(('postgres', 5432)).recv(4))";
        let job = |words: &[&str]| {
            engine.container(&scene, &[PATH, "--link=postgres"]).args(words).args([PYTHON, "-c", ask]).run()
        };
        eventually("the service listens", || job(&[]).code == 0);
        job(&["palisade", "run", "--"]).failed();
        scene.write("palisade.toml", examples("ci.md", "toml").iter().find(|it| it.contains("postgres:5432")).unwrap());
        scene.commit_all();
        job(&["palisade", "run", "--config-ref", "HEAD", "--"]).passed().printed("rows");
    });
}
