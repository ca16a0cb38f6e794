//! A network of the test's own, and servers in it.

use std::{
    cell::RefCell,
    fs::Permissions,
    io::Write,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket},
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::mpsc::{self, Receiver},
};

use nix::sched::{CloneFlags, unshare};

/// Stands for a host on the internet. It exists only inside [`in_own_network`].
pub const REMOTE: &str = "203.0.113.7";

/// Runs `test` in new network, IPC and mount namespaces, where `hosts` is `/etc/hosts`.
pub fn in_own_network(hosts: &str, test: impl FnOnce() + Send) {
    let isolated = || {
        if let Err(errno) = unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWNS) {
            return super::cannot_run(&format!("making a network namespace needs root ({errno})"));
        }
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile().unwrap();
        writeln!(file, "127.0.0.1 localhost\n::1 localhost\n{hosts}").unwrap();
        let script = r#"mount --make-rprivate / && mount --bind "$0" /etc/hosts && ip link set lo up && ip address add "$1" dev lo"#;
        assert!(Command::new("sh").args(["-c", script]).arg(file.path()).arg(REMOTE).status().unwrap().success());
        test();
    };
    super::on_own_thread(isolated);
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

/// Becomes the name server of the test's own network, at `address`. A record's name may start with `*`.
/// Returns the names that it is asked for.
pub fn serve_names(address: &str, search: &str, records: &[(&'static str, &str)]) -> Receiver<String> {
    let address: IpAddr = address.parse().unwrap();
    if !address.is_loopback() {
        add_address(&address.to_string());
    }
    let settings = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile().unwrap();
    std::fs::write(&settings, format!("nameserver {address}\n{search}\n")).unwrap();
    assert!(
        Command::new("mount").arg("--bind").arg(settings.path()).arg("/etc/resolv.conf").status().unwrap().success()
    );
    let records: Vec<(_, Ipv4Addr)> = records.iter().map(|(name, address)| (*name, address.parse().unwrap())).collect();
    let (socket, (asked, names)) = (UdpSocket::bind((address, 53)).unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((_, client)) = socket.recv_from(&mut query) {
            let (mut labels, mut end) = (Vec::new(), 12);
            while let length @ 1.. = usize::from(query[end]) {
                labels.push(String::from_utf8_lossy(&query[end + 1..][..length]));
                end += 1 + length;
            }
            let name = labels.join(".");
            let is_for = |known: &str| known.strip_prefix('*').map_or(name == known, |rest| name.ends_with(rest));
            let record = records.iter().find(|(known, _)| is_for(known));
            let mut reply = query[..end + 5].to_vec();
            reply[2..12].copy_from_slice(&[0x81, if record.is_some() { 0x80 } else { 0x83 }, 0, 1, 0, 0, 0, 0, 0, 0]);
            if let Some((_, address)) = record.filter(|_| query[end + 2] == 1) {
                reply[7] = 1;
                reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4].iter().chain(&address.octets()));
            }
            let _ = asked.send(name);
            socket.send_to(&reply, client).unwrap();
        }
    });
    // A file that is removed while it is mounted cannot be mounted again, as a view does.
    KEPT.with_borrow_mut(|kept| kept.push(settings));
    names
}

thread_local!(static KEPT: RefCell<Vec<tempfile::NamedTempFile>> = const { RefCell::new(Vec::new()) });

/// Gives the test's own network another host.
pub fn add_address(address: &str) {
    assert!(
        Command::new("ip").args(["address", "add", address, "dev", "lo", "nodad"]).output().unwrap().status.success()
    );
}

/// Inside [`in_own_network`], gives the unprivileged user the name `tester`. Some programs refuse a user with none.
pub fn name_the_user() {
    let script = r#"for pair in "passwd tester:x:$0:$0::/:/bin/sh" "group tester:x:$0:"; do
        copy=$(mktemp); { cat "/etc/${pair% *}"; echo "${pair#* }"; } > "$copy"
        chmod 644 "$copy"; mount --bind "$copy" "/etc/${pair% *}"; rm "$copy"; done"#;
    let id = super::scene::UNPRIVILEGED_ID.to_string();
    assert!(Command::new("sh").args(["-ec", script, &id]).status().unwrap().success());
}
