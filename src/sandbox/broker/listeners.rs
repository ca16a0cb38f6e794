//! Socket addresses, and which listening socket a connection to one would reach.

use std::{
    ffi::OsStr,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    sync::LazyLock,
};

use nix::{
    errno::Errno,
    sys::socket::SockaddrStorage,
    unistd::{read, write},
};

use crate::sys;
pub(super) use crate::sys::net::LOOPBACK_INDEX;

// The layout of the kernel's answers about sockets.
const BY_FAMILY: u16 = 20;
const HEADER: usize = 16;
const SOURCE_AT: usize = HEADER + 8;
const USER_AT: usize = HEADER + 64;
const INODE_AT: usize = HEADER + 68;
const LISTENING: u8 = 10;

pub(super) enum Address<'a> {
    Ip(SocketAddr),
    Path(&'a Path),
    Abstract(&'a [u8]),
    Other,
}

pub(super) fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..at + N)?.try_into().ok()
}

impl<'a> Address<'a> {
    pub(super) fn parse(raw: &'a [u8]) -> Self {
        let ip = |ip: IpAddr| Some(Self::Ip(SocketAddr::new(ip, u16::from_be_bytes(array(raw, 2)?))));
        let parsed = || match i32::from(u16::from_ne_bytes(array(raw, 0)?)) {
            libc::AF_INET => ip(array::<4>(raw, 4)?.into()),
            libc::AF_INET6 => ip(array::<16>(raw, 8)?.into()),
            libc::AF_UNIX if *raw.get(2)? == 0 => Some(Self::Abstract(&raw[3..])),
            libc::AF_UNIX => Some(Self::Path(Path::new(OsStr::from_bytes(raw[2..].split(|byte| *byte == 0).next()?)))),
            _ => None,
        };
        parsed().unwrap_or(Self::Other)
    }
}

pub(super) fn ip_address(address: &SockaddrStorage) -> Option<SocketAddr> {
    let ipv4 = address.as_sockaddr_in().map(|address| SocketAddr::from(*address));
    ipv4.or(address.as_sockaddr_in6().map(|address| SocketAddr::from(*address)))
}

/// Where a connection to `address` really goes: the unspecified address means loopback.
pub(super) fn destination(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        other => other,
    };
    SocketAddr::new(ip, address.port())
}

/// The raw form of `address`, for a socket of the IPv6 family or not.
pub(super) fn encode(address: SocketAddr, ipv6: bool) -> Vec<u8> {
    let head = |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
    let long = |ip: Ipv6Addr| [&head(libc::AF_INET6)[..], &[0; 4], &ip.octets(), &[0; 4]].concat();
    match address.ip() {
        IpAddr::V4(ip) if ipv6 => long(ip.to_ipv6_mapped()),
        IpAddr::V4(ip) => [&head(libc::AF_INET)[..], &ip.octets(), &[0; 8]].concat(),
        IpAddr::V6(ip) => long(ip),
    }
}

/// A kernel without `tcp_diag` answers that nobody listens, so it is asked once about a listener of our own.
static KERNEL_ANSWERS: LazyLock<bool> = LazyLock::new(|| {
    let own = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    own.is_ok_and(|own| {
        own.local_addr().is_ok_and(|address| matches!(ask_kernel(address, anyone_at(address)), Ok(Some(_))))
    })
});

/// The inode of the listener that the kernel would pick for `destination`, over loopback.
pub(super) fn tcp_listener(destination: SocketAddr) -> nix::Result<Option<u64>> {
    if *KERNEL_ANSWERS {
        return Ok(ask_kernel(destination, anyone_at(destination))?.map(|row| row.inode));
    }
    Ok(listed_listener(Path::new("/proc/net"), destination))
}

/// The open socket at `client` that is connected to `server`.
pub(super) fn tcp_client(client: SocketAddr, server: SocketAddr) -> Option<Row> {
    let is_it = |row: &Row| row.local == client && row.peer == server && !row.is_listening && row.inode != 0;
    if *KERNEL_ANSWERS {
        return ask_kernel(client, server).ok()?.filter(is_it);
    }
    rows_on_port(Path::new("/proc/net"), ["tcp", "tcp6"], client.port()).into_iter().find(is_it)
}

/// A line of one of the kernel's tables of sockets.
pub(super) struct Row {
    local: SocketAddr,
    peer: SocketAddr,
    is_listening: bool,
    pub user: u32,
    pub inode: u64,
}

impl Row {
    fn parse(line: &str, port: u16) -> Option<Self> {
        const LISTENING: &str = "0A";
        let mut fields = line.split_whitespace();
        let local = fields.nth(1)?;
        if u16::from_str_radix(local.split_once(':')?.1, 16) != Ok(port) {
            return None;
        }
        let (local, peer) = (listed_address(local)?, listed_address(fields.next()?)?);
        let is_listening = fields.next()? == LISTENING;
        let (user, inode) = (fields.nth(3)?.parse().ok()?, fields.nth(1)?.parse().ok()?);
        Some(Self { local, peer, is_listening, user, inode })
    }
}

fn listed_address(field: &str) -> Option<SocketAddr> {
    let (ip, port) = field.split_once(':')?;
    let words = ip.as_bytes().chunks(8).filter_map(|word| u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
    let bytes: Vec<_> = words.flat_map(u32::to_ne_bytes).collect();
    let ip = array::<16>(&bytes, 0).map(IpAddr::from).or(array::<4>(&bytes, 0).map(IpAddr::from))?.to_canonical();
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

fn rows_on_port(directory: &Path, tables: [&str; 2], port: u16) -> Vec<Row> {
    let mut rows = Vec::new();
    for name in tables {
        let table = std::fs::read_to_string(directory.join(name)).unwrap_or_default();
        rows.extend(table.lines().filter_map(|line| Row::parse(line, port)));
    }
    rows
}

/// Whether a socket that is bound to `bound` may get what is sent to `ip`.
fn takes(bound: IpAddr, ip: IpAddr) -> bool {
    bound == ip || (bound.is_unspecified() && (bound.is_ipv6() || ip.is_ipv4()))
}

/// The same as [`tcp_listener`] from the tables in `directory`, which are far slower to read.
pub(crate) fn listed_listener(directory: &Path, destination: SocketAddr) -> Option<u64> {
    let mut rows = rows_on_port(directory, ["tcp", "tcp6"], destination.port());
    rows.retain(|row| row.is_listening && takes(row.local.ip(), destination.ip()));
    // The kernel prefers the exact address, and then IPv4.
    let best = rows.iter().min_by_key(|row| (row.local.ip().is_unspecified(), row.local.is_ipv6(), row.inode))?;
    Some(best.inode)
}

/// The inodes of the UDP sockets whose binding overlaps `address`.
pub(super) fn udp_sockets_around(address: SocketAddr) -> Vec<u64> {
    // A kernel without `udp_diag` lists none, not even ours. Reading its tables takes quadratic time.
    let asked = udp_sockets_on(address.port()).ok().filter(|sockets| !sockets.is_empty());
    let mut sockets = asked.unwrap_or_else(|| {
        let rows = rows_on_port(Path::new("/proc/net"), ["udp", "udp6"], address.port());
        rows.into_iter().map(|row| (row.local.ip(), row.inode)).collect()
    });
    sockets.retain(|(ip, _)| takes(*ip, address.ip()) || takes(address.ip(), *ip));
    sockets.into_iter().map(|(_, inode)| inode).collect()
}

/// The address and inode of each, as the kernel lists them.
fn udp_sockets_on(port: u16) -> nix::Result<Vec<(IpAddr, u64)>> {
    let mut sockets = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let start = [family as u8, libc::IPPROTO_UDP as u8, 0, 0, 0xff, 0xff, 0xff, 0xff];
        let socket = send_query(&[&start[..], &port.to_be_bytes(), &[0; 46]].concat(), libc::NLM_F_DUMP)?;
        let (mut buffer, mut unread) = ([0; 8192], 0..0);
        loop {
            if unread.is_empty() {
                unread = 0..read(&socket, &mut buffer)?;
            }
            let message = &buffer[unread.clone()];
            let number = |at| array(message, at).map(u32::from_ne_bytes).ok_or(Errno::EPROTO);
            match array(message, 4).map(u16::from_ne_bytes) {
                Some(BY_FAMILY) => {}
                Some(kind) if i32::from(kind) == libc::NLMSG_DONE && number(HEADER)? == 0 => break,
                _ => return Err(Errno::EPROTO),
            }
            let ip = match family {
                libc::AF_INET => array::<4>(message, SOURCE_AT).map(IpAddr::from),
                _ => array::<16>(message, SOURCE_AT).map(IpAddr::from),
            };
            sockets.push((ip.ok_or(Errno::EPROTO)?.to_canonical(), number(INODE_AT)?.into()));
            unread.start += (number(0)? as usize).max(HEADER).next_multiple_of(4);
        }
    }
    Ok(sockets)
}

/// Returns the socket on which the kernel answers this `inet_diag_req_v2`.
fn send_query(query: &[u8], flags: i32) -> nix::Result<OwnedFd> {
    let (length, flags) = ((HEADER + query.len()) as u32, (libc::NLM_F_REQUEST | flags) as u16);
    let request = [&length.to_ne_bytes()[..], &BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], query].concat();
    let socket = sys::net::socket(libc::AF_NETLINK, libc::SOCK_DGRAM | libc::SOCK_NONBLOCK, libc::NETLINK_SOCK_DIAG)?;
    write(&socket, &request)?;
    Ok(socket)
}

/// A peer that no socket is connected to, so that only a listener can match.
fn anyone_at(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip(), 0)
}

/// The socket that gets what `peer` sends to `destination`.
fn ask_kernel(destination: SocketAddr, peer: SocketAddr) -> nix::Result<Option<Row>> {
    let padded = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    // An `inet_diag_req_v2` for one socket: any state, both ports and addresses, no cookie.
    let query = [
        &[sys::net::family(destination) as u8, libc::IPPROTO_TCP as u8, 0, 0][..],
        &[0xff; 4],
        &destination.port().to_be_bytes(),
        &peer.port().to_be_bytes(),
        &padded(destination),
        &padded(peer),
        &LOOPBACK_INDEX.to_ne_bytes(),
        &[0xff; 8],
    ]
    .concat();
    let socket = send_query(&query, 0)?;
    let mut reply = [0; 1024];
    read(&socket, &mut reply)?;
    let number = |at| array(&reply, at).map(i32::from_ne_bytes).unwrap_or_default();
    if array(&reply, 4) == Some(BY_FAMILY.to_ne_bytes()) {
        let (user, inode) = (number(USER_AT) as u32, u64::from(number(INODE_AT) as u32));
        let is_listening = reply[HEADER + 1] == LISTENING;
        return Ok(Some(Row { local: destination, peer, is_listening, user, inode }));
    }
    match Errno::from_raw(-number(HEADER)) {
        Errno::ENOENT => Ok(None),
        other => Err(other),
    }
}

/// The inodes of the sockets that listen on this abstract name.
pub(super) fn abstract_listeners(name: &[u8]) -> Vec<u64> {
    const LISTENING: &[u8] = b"00010000";
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let shown: Vec<u8> = name.iter().map(|&byte| if byte == 0 { b'@' } else { byte }).collect();
    let needle = [b" @", &shown[..], b"\n"].concat();
    // Backwards from the name, a line has the inode, the state, the type and the flags.
    let listener_before = |at: usize| {
        let mut fields = table[..at].rsplit(|byte| *byte == b' ').filter(|field| !field.is_empty());
        let inode = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        (fields.nth(2)? == LISTENING).then_some(inode)
    };
    memchr::memmem::find_iter(&table, &needle).filter_map(listener_before).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_name_the_listener_that_the_kernel_picks() {
        for (bound, reached_at) in
            [("127.0.0.2", "127.0.0.2"), ("0.0.0.0", "127.0.0.9"), ("::1", "::1"), ("::", "127.0.0.1")]
        {
            let Ok(listener) = TcpListener::bind((bound, 0)) else { continue };
            let address = SocketAddr::new(reached_at.parse().unwrap(), listener.local_addr().unwrap().port());
            let inode = Some(nix::sys::stat::fstat(&listener).unwrap().st_ino);
            assert_eq!(
                (listed_listener(Path::new("/proc/net"), address), tcp_listener(address)),
                (inode, Ok(inode)),
                "{bound}"
            );
        }
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        let beside = SocketAddr::from(([127, 0, 0, 3], listener.local_addr().unwrap().port()));
        assert_eq!(listed_listener(Path::new("/proc/net"), beside), None);
    }

    #[test]
    fn the_tables_and_the_kernel_name_a_clients_socket_while_it_is_open() {
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = std::net::TcpStream::connect(server).unwrap();
        let client = stream.local_addr().unwrap();
        let expected = Some((nix::sys::stat::fstat(&stream).unwrap().st_ino, nix::unistd::geteuid().as_raw()));
        let rows = rows_on_port(Path::new("/proc/net"), ["tcp", "tcp6"], client.port());
        assert_eq!(rows.iter().find(|row| row.peer == server).map(|row| (row.inode, row.user)), expected);
        assert_eq!(tcp_client(client, server).map(|row| (row.inode, row.user)), expected);
        assert!(tcp_client(server, anyone_at(server)).is_none());
    }

    #[test]
    fn any_bytes_parse_and_an_ip_address_survives_encoding() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let family = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6][random.usize(..3)] as u16;
            let mut raw = family.to_ne_bytes().to_vec();
            raw.extend((0..random.usize(..30)).map(|_| random.u8(..) & random.u8(..)));
            if let Address::Ip(address) = Address::parse(&raw) {
                let again = encode(address, random.bool());
                assert!(
                    matches!(Address::parse(&again), Address::Ip(same) if destination(same) == destination(address))
                );
            }
        }
    }
}
