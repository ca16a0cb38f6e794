//! A network of the test's own, and servers in it.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::process::Command;

use nix::sched::{CloneFlags, unshare};

/// Stands for a host on the internet. It exists only inside [`in_own_network`].
pub const REMOTE: &str = "203.0.113.7";

/// Runs `test` in new network, IPC and mount namespaces, where `hosts` is `/etc/hosts`.
pub fn in_own_network(hosts: &str, test: impl FnOnce() + Send) {
    let isolated = || {
        if let Err(errno) = unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWNS) {
            return super::cannot_run(&format!("making a network namespace needs root ({errno})"));
        }
        let mut file = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .tempfile()
            .unwrap();
        writeln!(file, "127.0.0.1 localhost\n::1 localhost\n{hosts}").unwrap();
        let script = r#"mount --make-rprivate / && mount --bind "$0" /etc/hosts && ip link set lo up && ip address add "$1" dev lo"#;
        assert!(Command::new("sh").args(["-c", script]).arg(file.path()).arg(REMOTE).status().unwrap().success());
        test();
    };
    std::thread::scope(|scope| scope.spawn(isolated).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
}

/// Sends `greeting` to every client (an HTTP reply, once asked), then waits for it to leave.
pub fn greet_on(address: impl ToSocketAddrs, greeting: &'static str) -> SocketAddr {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                if greeting.starts_with("HTTP") {
                    client.peek(&mut [0])?;
                }
                client.write_all(greeting.as_bytes()).and_then(|()| std::io::copy(&mut client, &mut std::io::sink()))
            });
        }
    });
    address
}
