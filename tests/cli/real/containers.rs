//! `--container`, with a Docker engine that the test starts.

use nix::{
    sched::{CloneFlags, setns},
    sys::signal::Signal,
};
use serde_json::{Value, json};

use crate::support::{
    Launch, PYTHON, Ran, Scene,
    engine::{Engine, with_an_engine},
    eventually,
    guards::state,
    made_up,
    network::{REMOTE, greet_on, name_the_user},
    on_both_hosts, on_own_thread, send, tool,
};

const REQUESTS: &str = include_str!("../../fixtures/engine_requests.py");
const GRANT: [&str; 2] = ["--container", "redis:*"];

fn things(engine: &Engine) -> String {
    [&["ps", "-aq"][..], &["network", "ls", "-q"], &["volume", "ls", "-q"]]
        .map(|words| engine.docker(words).run().passed().stdout)
        .concat()
}

fn confined<'a>(engine: &Engine, scene: &'a Scene, options: &[&str], script: &str) -> Launch<'a> {
    let client = scene.reachable(&engine.tools.join("bin/docker"));
    let path = format!("{}:/usr/bin:/bin", client.parent().unwrap().display());
    scene.shell(options, &format!("set -e\n{script}")).env("PATH", path)
}

#[test]
#[ignore = "`make test-real` runs it"]
fn testcontainers_for_python_and_node_start_query_and_leave_nothing() {
    let (Some(packages), Some(node)) = (tool("testcontainers"), tool("runners")) else { return };
    let python = "from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network
from testcontainers.redis import RedisContainer
with Network() as network, RedisContainer('redis:7').with_network(network).with_network_aliases('cache') as redis:
    redis.get_client().set('key', 'stored')
    with DockerContainer('redis:7').with_network(network).with_command('sleep 60') as other:
        print(other.exec('redis-cli -h cache get key').output, b'Ready' in redis.get_logs()[0])
RedisContainer('redis:7').start()";
    let javascript = "const { GenericContainer, Wait } = require('testcontainers');
(async () => {
  const redis = await new (require('@testcontainers/redis').RedisContainer)('redis:7').start();
  const client = await require('redis').createClient({ url: redis.getConnectionUrl() }).connect();
  await client.set('key', 'stored'); console.log(await client.get('key')); await client.quit(); await redis.stop();
  const other = await new GenericContainer('redis:7').withExposedPorts(6379)
    .withCopyContentToContainer([{ content: 'copied', target: '/tmp/file' }])
    .withHealthCheck({ test: ['CMD', 'redis-cli', 'ping'], interval: 100 }).withWaitStrategy(Wait.forAll([Wait.forHealthCheck(), Wait.forListeningPorts()])).start();
  console.log((await other.exec(['cat', '/tmp/file'])).output); process.exit();
})();";
    with_an_engine(|engine| {
        name_the_user();
        let before = things(engine);
        on_both_hosts(|scene| {
            let (packages, node) = (scene.reachable(&packages), scene.reachable(&node).join("bin/node"));
            let run = || scene.palisade(["run", "--read", packages.to_str().unwrap()]).args(GRANT).args(["--"]);
            let ran = run().args([PYTHON, "-c", python]).env("PYTHONPATH", packages.join("python")).run();
            assert_eq!(ran.passed().never_showed("denied").stdout, "b'stored\\n' True\n");
            let ran = run()
                .args([node.to_str().unwrap(), "-e", javascript])
                .env("NODE_PATH", packages.join("node_modules"))
                .run();
            assert_eq!(ran.passed().never_showed("denied").stdout, "stored\ncopied\n");
            assert_eq!(things(engine), before);
        });
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn dockers_own_client_runs_copies_and_reaches_exactly_what_is_published() {
    let script = r#"echo piped | docker run --rm -i redis:7 cat
        docker run --rm redis:7 sh -c 'exit 3' || echo $?
        docker run -d --name db -p 16379:6379 -v kept:/data --tmpfs /tmp:size=1m redis:7 > /dev/null
        until redis-cli -p 16379 ping 2> /dev/null | grep PONG; do sleep 0.05; done
        echo copied > file; docker cp file db:/data/file; docker exec db cat /data/file
        docker run --rm -v kept:/mounted:ro redis:7 sh -c 'cat /mounted/file; redis-cli -h db ping'
        docker ps --format '{{.Names}} {{.Ports}}'; docker volume ls -q; docker images --format '{{.Repository}}'
        docker logs db | grep -c 'Ready to accept'
        redis-cli -h "$(docker inspect -f '{{.NetworkSettings.Networks.bridge.IPAddress}}' db)" ping 2> /dev/null && exit 1
        docker stop db; docker wait db; redis-cli -p 16379 ping 2> /dev/null && exit 1
        docker run -d -p 16379:6379 redis:7 > /dev/null; other=$(docker run -dP redis:7)
        until redis-cli -p "$(docker port $other 6379 | cut -d: -f2)" ping 2> /dev/null | grep PONG; do sleep 0.05; done"#;
    with_an_engine(|engine| {
        let before = things(engine);
        on_both_hosts(|scene| {
            let result = confined(engine, scene, &[&GRANT[..], &["--json"]].concat(), script).run().passed().json();
            let expected =
                "piped\n3\nPONG\ncopied\ncopied\nPONG\ndb 127.0.0.1:16379->6379/tcp\nkept\nredis\n1\ndb\n0\nPONG\n";
            assert_eq!((result["stdout"].as_str(), state(&result, "host-sockets")), (Some(expected), "partial"));
            assert_eq!(things(engine), before);
            let created =
                |record: &&Value| record["path"].as_str().is_some_and(|it| it.contains("create?image=redis:7"));
            assert_eq!(scene.audit_records().iter().filter(created).count(), 6);
        });
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn each_way_to_more_than_the_run_has_is_refused_and_works_on_the_engine() {
    with_an_engine(|engine| {
        on_both_hosts(|scene| {
            let (secret, outside) =
                (scene.write_secret(scene.outside.join("canary")), scene.outside.display().to_string());
            let theirs = made_up(8);
            engine.docker(&["create", "--name", &theirs, "redis:7"]).run().passed();
            let create = |more: &str| {
                ("POST", "/v1.41/containers/create".to_owned(), format!(r#"{{"Image":"redis:7",{more}}}"#))
            };
            let post = |target: &str, body: Value| ("POST", target.to_owned(), body.to_string());
            let bind = json!({ "type": "none", "o": "bind", "device": outside });
            let mut requests = Vec::from(
                [
                    json!({ "Privileged": true }),
                    json!({ "pRIVILEGED": true }),
                    json!({ "\u{17f}ecurityOpt": ["seccomp=unconfined"] }),
                    json!({ "MaskedPaths": ["/a"] }),
                    json!({ "CapAdd": ["SYS_ADMIN"] }),
                    json!({ "Devices": [{ "PathOnHost": "/dev/null", "PathInContainer": "/a", "CgroupPermissions": "r" }] }),
                    json!({ "NetworkMode": "host" }),
                    json!({ "NetworkMode": format!("container:{theirs}") }),
                    json!({ "PidMode": "host" }),
                    json!({ "IpcMode": "host" }),
                    json!({ "UTSMode": "host" }),
                    json!({ "UsernsMode": "host" }),
                    json!({ "VolumesFrom": [theirs] }),
                    json!({ "Binds": [format!("{outside}:/host")] }),
                    json!({ "Mounts": [{ "Type": "bind", "Source": outside, "Target": "/host" }] }),
                    json!({ "Mounts": [{ "Type": "volume", "Target": "/host", "VolumeOptions": { "DriverConfig": { "Options": bind } } }] }),
                    json!({ "LogConfig": { "Type": "syslog" } }),
                    json!({ "RestartPolicy": { "Name": "always" } }),
                ]
                .map(|host| create(&format!(r#""HostConfig":{host}"#))),
            );
            requests.extend([
                create(r#""HostConfig":{},"hostconfig":{"Privileged":true}"#),
                create(r#""image":"skeleton","Cmd":["true"]"#),
                create(r#""Novel":1"#),
                create(&format!(r#""Labels":{{"a":"{}"}}"#, "a".repeat(1 << 20))),
                ("POST", "/containers/create".into(), r#"{"Image":"redis:7"} {"#.into()),
                post("/v1.23/containers/create", json!({ "Image": "redis:7" })),
                post("/volumes/create", json!({ "DriverOpts": bind })),
                post(
                    "/networks/create",
                    json!({ "Name": made_up(8), "Options": { "com.docker.network.driver.mtu": "1400" } }),
                ),
                post("/images/redis:7/tag?repo=mine", json!({})),
                post(&format!("/commit?container={theirs}"), json!({})),
                ("GET", "/images/skeleton/json".into(), String::new()),
                ("GET", "/system/df".into(), String::new()),
            ]);
            let input = json!(requests).to_string();
            let control = scene
                .program([PYTHON, "-c", REQUESTS])
                .env("DOCKER_HOST", "unix:///run/docker.sock")
                .input(&input)
                .run();
            let result =
                scene.python(&[&GRANT[..], &["--json"]].concat(), REQUESTS).input(&input).run().passed().json();
            let replies = result["stdout"].as_str().unwrap().lines().zip(control.stdout.lines());
            assert_eq!(replies.clone().count(), requests.len(), "{control:?}");
            for ((inside, outside), (_, target, body)) in replies.zip(&requests) {
                assert!(
                    inside.starts_with("403 {\"message\":\"palisade: ") && outside.starts_with("20"),
                    "{target} {body:.200}: {inside}, {outside:.200}"
                );
            }
            assert!(result["denials"].as_array().unwrap().len() > 20, "{result}");

            let read = format!("docker run --rm -v {outside}:/host redis:7 cat /host/canary | rev");
            let reversed = crate::support::guards::reversed(&secret);
            engine
                .docker(&["run", "--rm", "-v", &format!("{outside}:/host"), "redis:7", "cat", "/host/canary"])
                .run()
                .printed(&secret);
            confined(engine, scene, &GRANT, &read).run().said("no path of the host's").never_showed(&reversed);
            scene.write("Dockerfile", "FROM redis:7\n");
            for (script, said) in [
                ("docker build .", "not served"),
                ("docker push redis:7", "not served"),
                ("docker import Dockerfile redis:8", "none imported"),
                ("docker run skeleton true", "--container skeleton:latest"),
                ("docker exec --privileged $(docker run -d redis:7) ls", "Privileged is not allowed"),
            ] {
                let options = [&GRANT[..], &["--allow-unsafe", "docker-push"]].concat();
                let ran = confined(engine, scene, &options, script).run().said(said);
                assert!(ran.code != 0 && !ran.stderr.contains("palisade: blocked"), "{ran:?}");
            }
        });
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn two_runs_at_once_see_only_their_own() {
    with_an_engine(|engine| {
        engine.docker(&["volume", "create", "kept"]).run().passed();
        engine.docker(&["run", "--rm", "-v", "kept:/v", "redis:7", "sh", "-c", "echo > /v/hosts"]).run().passed();
        let before = things(engine);
        on_both_hosts(|scene| {
            let start = "docker run -d --name db -P -v kept:/data redis:7";
            let first = format!(
                "{start} > id; echo $DOCKER_HOST > host; docker port db 6379 > port; touch started; until [ -e go ]; do sleep 0.05; done"
            );
            let running = confined(engine, scene, &GRANT, &first).spawn();
            scene.await_pause();
            let second = format!(
                "docker ps -aq; docker volume ls -q; docker network ls --format '{{{{.Name}}}}'
                for verb in inspect logs 'kill'; do docker $verb $(cat id) 2>&1 | grep -c 'No such'; done
                docker -H $(cat host) ps && exit 1; redis-cli -u redis://$(cat port) ping && exit 1
                {start} > /dev/null; docker exec db ls /data"
            );
            let options = [&GRANT[..], &["--accept-difference", "refused-service"]].concat();
            assert_eq!(confined(engine, scene, &options, &second).run().passed().stdout, "bridge\n1\n1\n1\n");
            let stranger = scene.program([PYTHON, "-c", REQUESTS]).env("DOCKER_HOST", scene.read("host").trim());
            stranger.input(r#"[["GET", "/_ping", ""]]"#).run().failed();
            scene.resume(running).passed();
            assert_eq!(things(engine), before);
        });
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn all_goes_after_a_timeout_or_a_sigkill() {
    with_an_engine(|engine| {
        let before = things(engine);
        on_both_hosts(|scene| {
            let script =
                "docker network create own; docker run -d --network own -v kept:/v redis:7; touch started; sleep 60";
            let running = confined(engine, scene, &GRANT, script).spawn();
            scene.await_pause();
            assert_ne!(things(engine), before);
            send(&running, Signal::SIGKILL);
            Ran::of(running).exited(137);
            eventually("all has gone", || things(engine) == before);
            confined(engine, scene, &[&GRANT[..], &["--timeout", "3s"]].concat(), script).run().exited(124);
            assert_eq!(things(engine), before);
        });
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn the_socket_itself_is_never_suggested_and_a_grant_of_it_says_what_it_gives() {
    with_an_engine(|engine| {
        on_both_hosts(|scene| {
            for options in [&[][..], &["--explain"]] {
                confined(engine, scene, options, "docker ps")
                    .run()
                    .failed()
                    .said("--container IMAGE")
                    .never_showed("--write");
            }
            confined(engine, scene, &["--write", "/var/run/docker.sock"], "docker ps")
                .run()
                .passed()
                .said("the whole machine");
        });
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn a_container_has_no_way_out_and_reaches_the_engines_host_as_the_gap_says() {
    with_an_engine(|engine| {
        engine.scene.set_up(
            "PATH=$PATH:/usr/sbin; ip netns add far; ip link add near type veth peer name far netns far
            ip address add 198.51.100.1/24 dev near; ip link set near up
            ip -n far address add 198.51.100.2/24 dev far; ip -n far link set far up
            ip -n far route add default via 198.51.100.1",
        );
        on_own_thread(|| {
            setns(std::fs::File::open("/run/netns/far").unwrap(), CloneFlags::CLONE_NEWNET).unwrap();
            greet_on("198.51.100.2:80", "far\n");
        });
        greet_on((REMOTE, 80), "host\n");
        let reach = |address| format!("read greeting < /dev/tcp/{address}/80 && echo $greeting");
        let both = format!("({}) & {}; sleep 2", reach("198.51.100.2"), reach(REMOTE));
        engine.docker(&["run", "--rm", "redis:7", "bash", "-c", &both]).run().passed().printed("far");
        on_both_hosts(|scene| {
            let ran = confined(engine, scene, &GRANT, &format!("docker run redis:7 bash -c '{both}'")).run();
            assert_eq!(ran.passed().said("not enforced: host-sockets").stdout, "host\n");
        });
    });
}
