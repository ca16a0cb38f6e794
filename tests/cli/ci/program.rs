//! How the action comes by its program, and by namespaces.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
};

use super::{action, runner_file, source};
use crate::support::{Host, Launch, Scene, User, installed};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Serves the files below `root` on loopback for as long as the tests run. Returns its URL.
fn serve(root: PathBuf) -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let body = std::fs::read(root.join(&head[0].split(' ').nth(1).unwrap()[1..]));
            let status = if body.is_ok() { "200 OK" } else { "404 Not Found" };
            let body = body.unwrap_or_default();
            write!(client, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            client.write_all(&body).unwrap();
        }
    });
    url
}

/// A program that notes its arguments in `../outside/NAME.log`, and then runs `script`.
fn stub(scene: &Scene, name: &str, script: &str) {
    let log = scene.outside.join(format!("{name}.log"));
    scene.script(scene.outside.join("bin").join(name), &format!("#!/bin/sh\necho \"$*\" >> {log:?}\n{script}\n"));
}

fn with_stubs<'a>(scene: &Scene, launch: Launch<'a>) -> Launch<'a> {
    launch.env("PATH", format!("{}/bin:/usr/bin:/bin", scene.outside.display()))
}

#[test]
fn it_downloads_and_verifies_its_own_release_or_builds_once() {
    if !installed("curl") {
        return;
    }
    let scene = Scene::new();
    let name = format!("palisade-{VERSION}-{}-linux", std::env::consts::ARCH);
    for file in ["Cargo.toml", "Cargo.lock", "build.rs", "src/lib.rs", "sandbox-profiles/base.toml"] {
        scene.write(scene.outside.join("action").join(file), source(file));
    }
    stub(&scene, "cargo", "for last; do :; done; mkdir -p $last/release; cp ../built $last/release/palisade");
    scene.script("../outside/built", "#!/bin/sh\necho the build ran\n");
    scene.script(format!("../outside/stage/{name}/bin/palisade"), "#!/bin/sh\necho the release ran\n");
    let server = serve(scene.outside.join("served"));
    let job = |inputs: &[(&str, &str)]| {
        let launch = action(&scene, &[&[("binary", ""), ("token", "job-token")], inputs].concat());
        let launch = launch.env("GITHUB_SERVER_URL", &server).env("ACTION_REPOSITORY", "owner/palisade");
        with_stubs(&scene, launch).env("RUNNER_TOOL_CACHE", scene.outside.join("cache"))
    };
    drop(job(&[]));
    let publish = format!(
        "cd ../outside; rm -rf cache palisade-* *.log; to=$PWD/served/owner/palisade/releases/download/v{VERSION}
         id=stage/{name}/share/doc/palisade/source-id; mkdir -p $to ${{id%/*}}
         bash action/integrations/github-action.sh source-id > $id
         tar -C stage -czf $to/{name}.tar.gz {name}; cd $to; sha256sum *.gz > SHA256SUMS"
    );

    stub(&scene, "gh", "test $GH_TOKEN = job-token");
    scene.set_up(&publish);
    job(&[]).run().passed().printed("the release ran");
    assert!(
        scene.read("../outside/gh.log").starts_with(&format!("attestation verify {name}.tar.gz --repo owner/palisade"))
    );
    scene.set_up(&format!("{publish}; mv $to ${{to%%/owner/*}}"));
    job(&[("releases", &server)]).run().passed().printed("the release ran");

    for (spoil, cause) in [
        (format!("echo >> {name}.tar.gz"), "does not match its checksum"),
        (": > SHA256SUMS".into(), "does not match its checksum"),
        ("rm *.gz".into(), "no release to download"),
        (format!("echo >> {}/action/src/lib.rs", scene.outside.display()), "is no release"),
        (format!("echo false >> {}/bin/gh", scene.outside.display()), "provenance cannot be verified"),
    ] {
        scene.set_up(&format!("{publish}; {spoil}"));
        job(&[]).run().passed().printed("the build ran").said(cause);
        job(&[]).run().passed().printed("the build ran").never_showed(cause);
        assert_eq!(scene.read("../outside/cargo.log").lines().count(), 1);
    }

    // The step before the cache: it names one only if a build is needed.
    let locate = || {
        let launch = job(&[]);
        let mut first = scene.program(["bash", "../outside/action/integrations/github-action.sh", "locate"]);
        first.command.envs(launch.command.get_envs().map(|(name, value)| (name, value.unwrap())));
        first.run().passed();
        runner_file(&scene, "GITHUB_OUTPUT")
    };
    assert_eq!(locate(), "");
    let built =
        scene.set_up("dirname $(realpath ../outside/cache/palisade/*/*/palisade); rm -r ../outside/cache").stdout;
    assert!(locate().starts_with(&format!("cache-path={built}cache-key=palisade-")));
}

#[test]
fn on_a_hosted_runner_a_root_owned_copy_gets_the_apparmor_profile() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Root) else { return };
    stub(&scene, "sysctl", "echo 1");
    stub(&scene, "apparmor_parser", "cat > ../outside/profile");
    // The copy goes into a layer over /usr/lib that only this script sees.
    let script = "mkdir -p ../outside/layer; mount -t tmpfs tmpfs ../outside/layer; mkdir ../outside/layer/u ../outside/layer/w
        mount -t overlay -o lowerdir=/usr/lib,upperdir=$PWD/../outside/layer/u,workdir=$PWD/../outside/layer/w overlay /usr/lib
        bash $GITHUB_ACTION_PATH/integrations/github-action.sh; stat -c '%U %a' /usr/lib/palisade/palisade || true";
    let job = |inputs: &[(&str, &str)], environment| {
        let launch = with_stubs(&scene, action(&scene, &[&[("run", "echo ran")], inputs].concat()));
        let mut private = scene.program(["unshare", "-m", "sh", "-ec", script]).env("RUNNER_ENVIRONMENT", environment);
        private.command.envs(launch.command.get_envs().map(|(name, value)| (name, value.unwrap())));
        private.run().passed().printed("ran")
    };
    stub(&scene, "sudo", "test $1 = -n && shift && exec \"$@\"");
    job(&[("apparmor", "false")], "github-hosted");
    job(&[], "self-hosted");
    assert!(!scene.outside.join("sudo.log").exists());
    job(&[], "github-hosted").printed("root 755");
    assert!(scene.read("../outside/profile").contains("profile palisade \"/usr/lib/palisade/palisade\""));

    stub(&scene, "sudo", "echo a password is required >&2; exit 1");
    job(&[], "github-hosted").never_showed("password").never_showed("root 755");
}
