//! Sockets whose family and address are only known as numbers and bytes.

use std::{
    mem,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    os::fd::{AsFd, AsRawFd, OwnedFd},
};

use nix::{Result, errno::Errno};

use super::raw::syscall;

pub(crate) const LOOPBACK_INDEX: u32 = 1;

pub(crate) fn family(address: SocketAddr) -> i32 {
    if address.is_ipv6() { libc::AF_INET6 } else { libc::AF_INET }
}

pub(crate) fn socket(family: i32, kind: i32, protocol: i32) -> Result<OwnedFd> {
    // SAFETY: `socket` returns a new descriptor.
    unsafe { super::raw::own(libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol)) }
}

pub(crate) fn bind(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads `address.len()` bytes.
    unsafe { syscall!(libc::SYS_bind, socket.as_fd().as_raw_fd(), address.as_ptr(), address.len()) }.map(drop)
}

pub(crate) fn connect(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads `address.len()` bytes.
    unsafe { syscall!(libc::SYS_connect, socket.as_fd().as_raw_fd(), address.as_ptr(), address.len()) }.map(drop)
}

/// Sends one datagram, with control messages in the kernel's own layout.
pub(crate) fn send(socket: impl AsFd, address: &[u8], data: &[u8], control: &[u8]) -> Result<usize> {
    let mut part = libc::iovec { iov_base: data.as_ptr().cast_mut().cast(), iov_len: data.len() };
    // SAFETY: all zeros is a valid, empty `msghdr`.
    let mut header: libc::msghdr = unsafe { mem::zeroed() };
    (header.msg_name, header.msg_namelen) = (address.as_ptr().cast_mut().cast(), address.len() as _);
    (header.msg_control, header.msg_controllen) = (control.as_ptr().cast_mut().cast(), control.len() as _);
    (header.msg_iov, header.msg_iovlen) = (&raw mut part, 1);
    // SAFETY: the kernel only reads the three buffers, which are as long as the header says.
    let sent = unsafe { syscall!(libc::SYS_sendmsg, socket.as_fd().as_raw_fd(), &raw const header, 0) }?;
    Ok(sent as usize)
}

/// Makes the socket drop, for good, whatever arrives on another interface.
pub(crate) fn receive_only_from(socket: impl AsFd, interface: u32) -> Result<()> {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, (libc::SKF_AD_OFF + libc::SKF_AD_IFINDEX) as u32, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, interface, 1),
        step(libc::BPF_RET, u32::MAX, 0),
        step(libc::BPF_RET, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (fd, level, on) = (socket.as_fd().as_raw_fd(), libc::SOL_SOCKET, 1_i32);
    // SAFETY: the kernel reads one `sock_fprog` with the steps that it points to, and then one `int`.
    unsafe {
        syscall!(libc::SYS_setsockopt, fd, level, libc::SO_ATTACH_FILTER, &raw const program, size_of_val(&program))?;
        syscall!(libc::SYS_setsockopt, fd, level, libc::SO_LOCK_FILTER, &raw const on, size_of_val(&on)).map(drop)
    }
}

/// Makes a TCP socket drop each segment that has less than the highest TTL. Unlike a filter, it takes no capability.
pub(crate) fn require_highest_ttl(socket: impl AsFd) -> Result<()> {
    let (fd, ttl) = (socket.as_fd().as_raw_fd(), i32::from(u8::MAX));
    // SAFETY: the kernel reads one `int`.
    unsafe { syscall!(libc::SYS_setsockopt, fd, libc::IPPROTO_IP, libc::IP_MINTTL, &raw const ttl, size_of_val(&ttl)) }
        .map(drop)
}

/// Takes any backlog, as the kernel does; nix refuses large ones.
pub(crate) fn listen(socket: impl AsFd, backlog: i32) -> Result<()> {
    // SAFETY: `listen` takes no pointer.
    Errno::result(unsafe { libc::listen(socket.as_fd().as_raw_fd(), backlog) }).map(drop)
}

/// Brings up `lo`, and gives each of its two addresses a peer.
///
/// With `AI_ADDRCONFIG`, glibc resolves no name of a family in which it sees only the loopback address. It looks at
/// an address's peer, while programs that list the interfaces still find one address for each family.
pub(crate) fn bring_up_loopback() -> Result<()> {
    let socket = socket(libc::AF_INET, libc::SOCK_DGRAM, 0)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: `SIOCSIFFLAGS` reads one `ifreq`.
    unsafe { syscall!(libc::SYS_ioctl, socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) }?;

    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&[127, 0, 0, 2]);
    request.ifr_ifru.ifru_dstaddr = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data };
    // A kernel without IPv6, or one that emulates Linux, may refuse either. Loopback itself works all the same.
    // SAFETY: `SIOCSIFDSTADDR` reads one `ifreq`.
    let _ = unsafe { syscall!(libc::SYS_ioctl, socket.as_raw_fd(), libc::SIOCSIFDSTADDR, &raw const request) };
    let _ = set_ipv6_peer();
    Ok(())
}

fn set_ipv6_peer() -> Result<()> {
    const ATTRIBUTE_BYTES: u16 = 20;
    let (own, peer) = (Ipv6Addr::LOCALHOST, Ipv6Addr::from(2));
    // An `ifaddrmsg`, and two addresses.
    let parts: [&[u8]; 8] = [
        &[libc::AF_INET6 as u8, 128, 0, libc::RT_SCOPE_HOST],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &ATTRIBUTE_BYTES.to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &own.octets(),
        &ATTRIBUTE_BYTES.to_ne_bytes(),
        &libc::IFA_ADDRESS.to_ne_bytes(),
        &peer.octets(),
    ];
    change_routing(libc::RTM_NEWADDR, libc::NLM_F_REPLACE, &parts)
}

/// Delivers what is sent to `address` on `lo`. Being a route, it shows in no list of the interfaces.
pub(crate) fn route_to_loopback(address: IpAddr) -> Result<()> {
    let (family, octets): (i32, &[u8]) = match address {
        IpAddr::V4(address) => (libc::AF_INET, &address.octets()),
        IpAddr::V6(address) => (libc::AF_INET6, &address.octets()),
    };
    // An `rtmsg`, the destination and the interface.
    let parts: [&[u8]; 9] = [
        &[family as u8, 8 * octets.len() as u8, 0, 0],
        &[libc::RT_TABLE_LOCAL, libc::RTPROT_STATIC, libc::RT_SCOPE_HOST, libc::RTN_LOCAL],
        &[0; 4],
        &(4 + octets.len() as u16).to_ne_bytes(),
        &libc::RTA_DST.to_ne_bytes(),
        octets,
        &8_u16.to_ne_bytes(),
        &libc::RTA_OIF.to_ne_bytes(),
        &LOOPBACK_INDEX.to_ne_bytes(),
    ];
    change_routing(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &parts)
}

/// Sends one netlink request, without allocating.
fn change_routing(kind: u16, flags: i32, parts: &[&[u8]]) -> Result<()> {
    const HEADER_BYTES: usize = 16;
    let length = HEADER_BYTES + parts.iter().map(|part| part.len()).sum::<usize>();
    let header: [&[u8]; 4] = [
        &(length as u32).to_ne_bytes(),
        &kind.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes(),
        &[0; 8],
    ];
    let mut room = [0; 64];
    let message = room.get_mut(..length).ok_or(Errno::EMSGSIZE)?;
    for (slot, byte) in message.iter_mut().zip(header.iter().chain(parts).copied().flatten()) {
        *slot = *byte;
    }
    nix::unistd::write(socket(libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_ROUTE)?, message).map(drop)
}
