//! A Docker engine that the test starts.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Stdio},
};

use nix::sys::signal::Signal;

use super::{Launch, Scene, eventually, network::in_own_network, send, tool};

pub struct Engine {
    pub scene: Scene,
    pub tools: PathBuf,
    daemon: Child,
}

impl Engine {
    /// In the test's own network and mounts. Its image `skeleton` borrows the machine's `/usr`.
    pub fn start() -> Option<Self> {
        let (tools, scene) = (tool("docker")?.join("usr"), Scene::new());
        // Otherwise it would leave files in the machine's `/opt` and `/etc`.
        scene.set_up("mount -t tmpfs run /run; mount -t tmpfs opt /opt");
        scene.write("daemon.json", serde_json::json!({ "deprecated-key-path": scene.outside.join("key") }).to_string());
        let path = format!("{0}/bin:{0}/sbin:/usr/sbin:/usr/bin", tools.display());
        let options = "--config-file daemon.json --storage-driver vfs";
        let launch = scene.program([tools.join("sbin/dockerd")]).args(options.split(' ')).env("PATH", path);
        let launch = launch.args(["--data-root".into(), scene.outside.join("data")]).args(["--cgroup-parent"]);
        let log = fs::File::create(scene.outside.join("log")).unwrap();
        let daemon =
            launch.args([scene.root.file_name().unwrap()]).with(|it| it.stdout(Stdio::null()).stderr(log)).spawn();
        let engine = Self { scene, tools, daemon };
        eventually("the engine answers", || engine.docker(&["version"]).run().code == 0);
        engine.scene.set_up(
            "mkdir image; cd image; mkdir usr etc root tmp; chmod 1777 tmp; for d in bin sbin lib lib64; do ln -s usr/$d; done
            echo root:x:0:0::/root:/bin/sh > etc/passwd; cp -a /etc/alternatives /etc/ld.so.cache etc; tar cf ../image.tar .",
        );
        engine.docker(&["import", "image.tar", "skeleton"]).run().passed();
        Some(engine)
    }

    pub fn docker(&self, words: &[&str]) -> Launch<'_> {
        self.scene.program([self.tools.join("bin/docker")]).args(words).env("DOCKER_HOST", "unix:///run/docker.sock")
    }

    /// A container that has `scene` at its own path, and Palisade. The command's words follow.
    pub fn container(&self, scene: &Scene, options: &[&str]) -> Launch<'_> {
        let (root, binary) = (scene.root.display(), scene.binary());
        let volumes =
            ["/usr:/usr:ro".into(), format!("{root}:{root}"), format!("{}:/opt/bin/palisade:ro", binary.display())];
        let launch = self.docker(&["run", "--rm", "--pull=never", "--workdir", scene.workspace.to_str().unwrap()]);
        launch.args(volumes.map(|volume| format!("--volume={volume}"))).args(options).args(["skeleton"])
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        send(&self.daemon, Signal::SIGTERM);
        let _ = self.daemon.wait();
        if std::thread::panicking() {
            let log = self.scene.read("../outside/log");
            log.lines().filter(|line| !line.contains("level=info")).for_each(|line| eprintln!("{line}"));
        }
        let name = self.scene.root.file_name().unwrap().to_str().unwrap();
        self.scene.program(["find", "/sys/fs/cgroup", "-maxdepth", "2", "-name", name, "-delete"]).run();
    }
}

/// The image `redis:7` has the machine's own server, and a few tools.
const IMAGE: &str = r#"mkdir redis; cd redis; mkdir data tmp
    programs=$(which redis-server redis-cli sh bash cat sleep grep ls)
    cp -L --parents $programs $(ldd $programs | grep -o '/[^ ]* (' | tr -d '(' | sort -u) .; mkdir -p bin; cp usr/bin/sh usr/bin/bash bin
    printf '#!/bin/sh\n[ "$1" != redis-server ] || set -- "$@" --protected-mode no\nexec "$@"\n' > start; chmod +x start
    tar cf ../redis.tar .; chmod 666 /run/docker.sock"#;

/// The engine has the image `redis:7`, and loopback is its whole network.
pub fn with_an_engine(test: impl FnOnce(&Engine) + Send) {
    in_own_network("", || {
        let Some(engine) = Engine::start() else { return };
        engine.scene.set_up(IMAGE);
        let settings =
            ["ENTRYPOINT [\"/start\"]", "CMD [\"redis-server\"]", "EXPOSE 6379", "VOLUME /data", "ENV PATH=/usr/bin"];
        engine
            .docker(&["import"])
            .args(settings.map(|it| format!("--change={it}")))
            .args(["redis.tar", "redis:7"])
            .run()
            .passed();
        test(&engine);
    });
}
