//! The seccomp rules, each with its reason, and which of them a run gets. Any other call is allowed, unless
//! it is newer than this table.

use libc::*;
use nix::errno::Errno;

use self::{
    Test::{Is, IsNot, Masked, NotNull},
    Verdict::{Notify, Refuse},
};
use super::{
    broker_features::BrokerFeatures,
    kernel::{ABI_TRUNCATE, ABI_UNIX, Kernel},
};
use crate::{
    policy::names::Network,
    sandbox::boundary::{Boundary, enforcement::Tier},
};

// Newer than the libc crate, and numbered alike on every architecture.
pub(crate) const SYS_FCHMODAT2: i64 = 452;
const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;
const SYS_OPEN_TREE_ATTR: i64 = 467;
const SYS_FILE_SETATTR: i64 = 469;
const FS_IOC_FSSETXATTR: i32 = 0x401c_5820;
const FS_IOC_ENABLE_VERITY: i32 = 0x4080_6685;
const F_SETSIG: i32 = 10;
pub(crate) const SOCKET_KIND: i32 = 0xf;
/// The descriptor numbers for UDP sockets: the last ones that `select` and the usual limit allow.
pub(crate) const FIRST_UDP_NUMBER: i32 = 1024 - UDP_NUMBERS;
pub(crate) const UDP_NUMBERS: i32 = 128;

/// Refusals sort first, so they win over a notification.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Refuse(i32),
    Notify,
}

/// A test of the argument with this index.
#[derive(Debug, Clone, Copy)]
pub(super) enum Test {
    Is(u8, i32),
    IsNot(u8, i32),
    /// The bits of the mask have this value.
    Masked(u8, i32, i32),
    NotNull(u8),
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub calls: &'static [i64],
    /// All must hold.
    pub(super) when: &'static [Test],
    pub(super) action: Verdict,
    pub why: &'static str,
}

impl Rule {
    /// Whether a run that is observed names this refusal. The C library tries `clone3` and `openat2` all the time.
    pub(crate) fn is_explained(&self) -> bool {
        matches!(self.action, Refuse(EPERM | ENOSYS | EAFNOSUPPORT | EPROTONOSUPPORT | EOPNOTSUPP | ENODEV))
            && self.calls != [SYS_clone3]
            && self.calls != [SYS_openat2]
    }

    pub(crate) fn errno(&self) -> Errno {
        Errno::from_raw(if let Refuse(errno) = self.action { errno } else { EPERM })
    }

    pub(crate) fn matches(&self, call: i64, arguments: &[u64; 6]) -> bool {
        let int = |index: u8| arguments[usize::from(index)] as i32;
        self.calls.contains(&call)
            && self.when.iter().all(|test| match *test {
                Is(index, value) => int(index) == value,
                IsNot(index, value) => int(index) != value,
                Masked(index, mask, value) => int(index) & mask == value,
                NotNull(index) => arguments[usize::from(index)] != 0,
            })
    }
}

/// Each rule reads `action, "why": [calls] x86 [older calls that aarch64 lacks] if [tests];`
macro_rules! rules {
    ($($action:expr, $why:literal: [$($call:expr),*] $(x86 [$($older:expr),*])? $(if [$($test:expr),*])?;)*) => {
        &[$(Rule {
            calls: &[$($call,)* $($(#[cfg(target_arch = "x86_64")] $older,)*)?],
            when: &[$($($test),*)?],
            action: $action,
            why: $why,
        }),*]
    };
}

const fn has(index: u8, bits: i32) -> Test {
    Masked(index, bits, bits)
}

const ALWAYS: &[Rule] = rules! {
    Refuse(EPERM), "changing the running kernel":
        [SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon, SYS_swapoff,
         SYS_acct]
        x86 [SYS_kexec_file_load, SYS_iopl, SYS_ioperm];
    Refuse(EPERM), "kernel interfaces with a record of exploits":
        [SYS_bpf, SYS_perf_event_open, SYS_userfaultfd] x86 [SYS_modify_ldt, SYS_uselib];
    Refuse(EPERM), "the user's kernel keyring": [SYS_keyctl, SYS_add_key, SYS_request_key];
    Refuse(EPERM), "watching or opening files without a path": [SYS_open_by_handle_at, SYS_fanotify_init];
    Refuse(EPERM), "the kernel's log": [SYS_syslog];
    Refuse(EPERM), "typing into a terminal": [SYS_ioctl] if [Is(1, TIOCSTI as i32)];
    Refuse(EPERM), "pasting into a console": [SYS_ioctl] if [Is(1, TIOCLINUX as i32)];
    Refuse(ENOSYS), "io_uring, whose requests no filter sees":
        [SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];
};

const FAMILIES: &[Rule] = rules! {
    Refuse(EAFNOSUPPORT), "socket families that no namespace holds":
        [SYS_socket, SYS_socketpair]
        if [IsNot(0, AF_UNIX), IsNot(0, AF_INET), IsNot(0, AF_INET6), IsNot(0, AF_NETLINK)];
};

/// The same, but so that the broker sees an attempt at a packet socket.
const OBSERVED_FAMILIES: &[Rule] = rules! {
    Refuse(EPERM), "packet sockets, which need the capability CAP_NET_RAW":
        [SYS_socket, SYS_socketpair] if [Is(0, AF_PACKET)];
    Refuse(EAFNOSUPPORT), "other socket families that no namespace holds":
        [SYS_socket, SYS_socketpair]
        if [IsNot(0, AF_UNIX), IsNot(0, AF_INET), IsNot(0, AF_INET6), IsNot(0, AF_NETLINK), IsNot(0, AF_PACKET)];
};

const UNLESS_NESTING: &[Rule] = rules! {
    Refuse(EPERM), "changing mounts or entering a namespace":
        [SYS_mount, SYS_umount2, SYS_pivot_root, SYS_setns, SYS_fsopen, SYS_fspick, SYS_open_tree, SYS_OPEN_TREE_ATTR,
         SYS_move_mount, SYS_mount_setattr];
    Refuse(EPERM), "a user namespace, which gives capabilities": [SYS_unshare, SYS_clone] if [has(0, CLONE_NEWUSER)];
    Refuse(ENOSYS), "clone3, whose flags no filter sees": [SYS_clone3];
};

const WITH_NAMESPACES: &[Rule] = rules! {
    Refuse(EPERM), "starving the monitor": [SYS_prlimit64] if [Is(0, 1), NotNull(2)];
};

const WITHOUT_NAMESPACES: &[Rule] = rules! {
    Refuse(ENOSYS), "the host's message queues": [SYS_mq_open, SYS_mq_unlink];
    Refuse(EPROTONOSUPPORT), "netlink beyond routes and socket lists":
        [SYS_socket] if [Is(0, AF_NETLINK), IsNot(2, NETLINK_ROUTE), IsNot(2, NETLINK_SOCK_DIAG)];
};

const WITHOUT_LANDLOCK: &[Rule] = rules! {
    Refuse(EPERM), "taking over another process":
        [SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd];
};

const NO_IP: &[Rule] = rules! {
    Refuse(EACCES), "IPv4": [SYS_socket] if [Is(0, AF_INET)];
    Refuse(EACCES), "IPv6": [SYS_socket] if [Is(0, AF_INET6)];
};

/// The broker always refuses, and says why.
const SECOND_LISTENER: &[Rule] = rules! {
    Notify, "a second listener, which would outrank the broker's":
        [SYS_seccomp] if [Is(0, SECCOMP_SET_MODE_FILTER as i32), has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)];
};

const BROKERED: &[Rule] = rules! {
    Notify, "limits may be set only inside the run": [SYS_prlimit64] if [IsNot(0, 0), NotNull(2)];
};

const UNBROKERED: &[Rule] = rules! {
    Refuse(EPERM), "setting another process's limits": [SYS_prlimit64] if [IsNot(0, 0), NotNull(2)];
    Refuse(ENOSYS), "the host's System V objects":
        [SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd,
         SYS_msgrcv, SYS_msgctl];
};

const SOCKETS: &[Rule] = rules! {
    Notify, "the broker makes each socket, so that it can connect it": [SYS_socket] if [Is(0, AF_INET)];
    Notify, "the same for IPv6": [SYS_socket] if [Is(0, AF_INET6)];
    Notify, "only the run's own and the granted servers can be reached": [SYS_bind, SYS_listen, SYS_connect];
};

const TCP: &[Rule] = rules! {
    Refuse(EOPNOTSUPP), "TCP Fast Open, which connects without connect":
        [SYS_sendto, SYS_sendmmsg] if [has(3, MSG_FASTOPEN)];
    Refuse(EOPNOTSUPP), "the same through sendmsg": [SYS_sendmsg] if [has(2, MSG_FASTOPEN)];
    Refuse(EPERM), "source routes, which change where a packet goes":
        [SYS_setsockopt] if [Is(1, IPPROTO_IP), Is(2, IP_OPTIONS)];
    Refuse(EPERM), "IPv6 routing headers": [SYS_setsockopt] if [Is(1, IPPROTO_IPV6), Is(2, IPV6_RTHDR)];
};

const ON_A_UDP_NUMBER: Test = Masked(0, -UDP_NUMBERS, FIRST_UDP_NUMBER);

const UDP: &[Rule] = rules! {
    Notify, "the broker sends for a UDP socket": [SYS_sendto] if [NotNull(4)];
    Notify, "also without an address": [SYS_write, SYS_writev, SYS_sendto, SYS_sendmmsg] if [ON_A_UDP_NUMBER];
    // The launcher sets this flag: it sends the listener before there is a broker to answer.
    Notify, "and through sendmsg": [SYS_sendmsg] if [ON_A_UDP_NUMBER, Masked(2, MSG_EOR, 0)];
    Notify, "no UDP socket may share an address": [SYS_setsockopt] if [Is(1, SOL_SOCKET), Is(2, SO_REUSEADDR)];
    Notify, "nor a port": [SYS_setsockopt] if [Is(1, SOL_SOCKET), Is(2, SO_REUSEPORT)];
    Refuse(ENOPROTOOPT), "corking and offloads, which the broker's sends would ignore":
        [SYS_setsockopt] if [Is(1, IPPROTO_UDP)];
    Refuse(ENODEV), "joining a multicast group, which is announced on the network":
        [SYS_setsockopt] if [Is(1, IPPROTO_IP), Is(2, IP_ADD_MEMBERSHIP)];
    Refuse(ENODEV), "joining for one source": [SYS_setsockopt] if [Is(1, IPPROTO_IP), Is(2, IP_ADD_SOURCE_MEMBERSHIP)];
    Refuse(ENODEV), "joining an IPv6 group": [SYS_setsockopt] if [Is(1, IPPROTO_IPV6), Is(2, IPV6_ADD_MEMBERSHIP)];
    // The mask takes in MCAST_JOIN_SOURCE_GROUP.
    Refuse(ENODEV), "the newer ways to join": [SYS_setsockopt] if [Is(1, IPPROTO_IP), Masked(2, !4, MCAST_JOIN_GROUP)];
    Refuse(ENODEV), "the same for IPv6": [SYS_setsockopt] if [Is(1, IPPROTO_IPV6), Masked(2, !4, MCAST_JOIN_GROUP)];
};

const LOOKUPS: &[Rule] = rules! {
    Notify, "a reply has to come from the name server's address": [SYS_recvfrom] if [ON_A_UDP_NUMBER, NotNull(4)];
    Notify, "also through recvmsg": [SYS_recvmsg] if [ON_A_UDP_NUMBER];
    Notify, "glibc's queries, from a process that has no such number left": [SYS_sendmmsg];
};

const REDIRECTS: &[Rule] = rules! {
    Notify, "a connection that would leave the run goes to the proxy": [SYS_connect];
    Notify, "and still has the peer that was asked for": [SYS_getpeername];
};

const UNIX: &[Rule] = rules! {
    Notify, "the broker makes Unix sockets where Landlock cannot guard them": [SYS_socket] if [Is(0, AF_UNIX)];
};

const NO_UNIX_DATAGRAMS: &[Rule] = rules! {
    // Raw, the neighbouring number, means datagram too.
    Refuse(EACCES), "Unix datagrams, which can be sent to any path":
        [SYS_socket, SYS_socketpair] if [Is(0, AF_UNIX), Masked(1, SOCKET_KIND & !1, SOCK_DGRAM)];
};

const NO_UNIX: &[Rule] = rules! {
    Refuse(EACCES), "Unix sockets other than pairs": [SYS_socket] if [Is(0, AF_UNIX)];
};

const METADATA: &[Rule] = rules! {
    Notify, "modes change only inside the write grants": [SYS_fchmod, SYS_fchmodat, SYS_FCHMODAT2] x86 [SYS_chmod];
    Notify, "so do owners": [SYS_fchown, SYS_fchownat] x86 [SYS_chown, SYS_lchown];
    Notify, "and times": [SYS_utimensat] x86 [SYS_utime, SYS_utimes, SYS_futimesat];
    Notify, "and attributes":
        [SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr];
};

const OTHER_METADATA: &[Rule] = rules! {
    Refuse(ENOSYS), "newer spellings of the attribute calls": [SYS_SETXATTRAT, SYS_REMOVEXATTRAT, SYS_FILE_SETATTR];
    Refuse(EOPNOTSUPP), "inode flags, which a read-only descriptor can set":
        [SYS_ioctl] if [Is(1, FS_IOC_SETFLAGS as i32)];
    Refuse(EOPNOTSUPP), "extended inode flags": [SYS_ioctl] if [Is(1, FS_IOC_FSSETXATTR)];
    Refuse(EOPNOTSUPP), "the inode's generation": [SYS_ioctl] if [Is(1, FS_IOC_SETVERSION as i32)];
    Refuse(EOPNOTSUPP), "fs-verity, which freezes a file": [SYS_ioctl] if [Is(1, FS_IOC_ENABLE_VERITY)];
};

const BLIND_TRUNCATION: &[Rule] = rules! {
    Refuse(EACCES), "truncating a file that is not opened for writing":
        [SYS_openat] if [Masked(2, O_TRUNC | O_ACCMODE, O_TRUNC)];
    Refuse(EACCES), "the same with no access at all": [SYS_openat] if [has(2, O_TRUNC | O_ACCMODE)];
    Refuse(EACCES), "the same through open": [] x86 [SYS_open] if [Masked(1, O_TRUNC | O_ACCMODE, O_TRUNC)];
    Refuse(EACCES), "and with no access at all": [] x86 [SYS_open] if [has(1, O_TRUNC | O_ACCMODE)];
    Refuse(ENOSYS), "openat2, whose flags no filter sees": [SYS_openat2];
};

const TRUNCATE: &[Rule] = rules! {
    Notify, "truncate, which Landlock may not see, or may have no rule for": [SYS_truncate];
};

const NO_TRUNCATE: &[Rule] = rules! {
    Refuse(EACCES), "truncate, which this Landlock does not see": [SYS_truncate];
};

/// Plain reading raises no notification.
const SHARED: &[Rule] = rules! {
    Notify, "opening to write": [SYS_openat] if [has(2, O_WRONLY)];
    Notify, "opening to read and write": [SYS_openat] if [has(2, O_RDWR)];
    Notify, "creating": [SYS_openat] if [has(2, O_CREAT)];
    Notify, "the same three through open, as musl does": [] x86 [SYS_open] if [has(1, O_WRONLY)];
    Notify, "to read and write": [] x86 [SYS_open] if [has(1, O_RDWR)];
    Notify, "to create": [] x86 [SYS_open] if [has(1, O_CREAT)];
    Notify, "other ways to open": [SYS_openat2] x86 [SYS_creat];
    Notify, "changing the names in a directory":
        [SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_symlinkat, SYS_linkat, SYS_RENAMEAT, SYS_renameat2]
        x86 [SYS_mkdir, SYS_mknod, SYS_unlink, SYS_rmdir, SYS_symlink, SYS_link, SYS_rename];
    Notify, "socket files there": [SYS_bind, SYS_connect];
    Notify, "a file that is not granted looks absent": [SYS_faccessat, SYS_faccessat2] x86 [SYS_access];
    Notify, "a pty through its master": [SYS_ioctl] if [Is(1, TIOCGPTPEER as i32)];
    Notify, "whether a session still gets its terminal": [SYS_ioctl] if [Is(1, TIOCSCTTY as i32)];
    Notify, "System V objects are the run's own":
        [SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd,
         SYS_msgrcv, SYS_msgctl];
};

const READS: &[Rule] = rules! {
    Notify, "reading or listing what has no rule": [SYS_openat] if [Masked(2, O_PATH, 0)];
    Notify, "the same through open": [] x86 [SYS_open] if [Masked(1, O_PATH, 0)];
    Notify, "running what is new": [SYS_execve, SYS_execveat];
};

const LOOKS: &[Rule] = rules! {
    Notify, "the hidden file looks absent": [SYS_newfstatat] if [Is(0, AT_FDCWD), Masked(3, AT_SYMLINK_NOFOLLOW, 0)];
    Notify, "to statx too": [SYS_statx] if [Is(0, AT_FDCWD), Masked(2, AT_SYMLINK_NOFOLLOW, 0)];
    Notify, "and to stat": [] x86 [SYS_stat];
};

const COPIES: &[Rule] = rules! {
    Notify, "a copy answers for its file": [SYS_newfstatat] if [Masked(3, AT_EMPTY_PATH, 0)];
    Notify, "to statx too": [SYS_statx] if [Masked(2, AT_EMPTY_PATH, 0)];
    Notify, "and to the older calls": [] x86 [SYS_stat, SYS_lstat];
    Notify, "and its descriptor has the file's name": [SYS_readlinkat] x86 [SYS_readlink];
};

/// Without namespaces, the broker sees these anyway.
const EFFECTS: &[Rule] = rules! {
    Notify, "which files the run writes": [SYS_openat] if [has(2, O_WRONLY)];
    Notify, "or reads and writes": [SYS_openat] if [has(2, O_RDWR)];
    Notify, "the same through open": [] x86 [SYS_open] if [has(1, O_WRONLY)];
    Notify, "to read and write": [] x86 [SYS_open] if [has(1, O_RDWR)];
    Notify, "or empties": [SYS_openat] if [has(2, O_TRUNC)];
    Notify, "also by its path": [SYS_truncate];
    Notify, "the names that it gives them":
        [SYS_openat2, SYS_symlinkat, SYS_linkat, SYS_RENAMEAT, SYS_renameat2] x86 [SYS_creat, SYS_symlink, SYS_link, SYS_rename];
    Notify, "which services it tries, and which it starts itself": [SYS_connect, SYS_bind];
};

const SIGNALS: &[Rule] = rules! {
    Notify, "signals stay inside the run": [SYS_kill, SYS_tkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];
    Notify, "the same, but for the harmless one that Go sends all the time": [SYS_tgkill] if [IsNot(2, SIGURG)];
    Refuse(ENOSYS), "signals through a descriptor": [SYS_pidfd_send_signal];
    Refuse(EINVAL), "choosing the signal that I/O sends": [SYS_fcntl] if [Is(1, F_SETSIG), IsNot(2, 0)];
};

/// The flags of an `open` that takes a directory, and no link to one.
pub(crate) const ENTERING: i32 = O_DIRECTORY | O_NOFOLLOW;

const HOME: &[Rule] = rules! {
    Notify, "a tool makes its directory in the home": [SYS_mkdirat] x86 [SYS_mkdir];
    Notify, "and enters it, though it is a link": [SYS_openat] if [Is(0, AT_FDCWD), has(2, ENTERING)];
    Notify, "the same through open": [] x86 [SYS_open] if [has(1, ENTERING)];
};

const RENAMES: &[Rule] = rules! {
    Notify, "renaming between mounts": [SYS_RENAMEAT, SYS_renameat2] x86 [SYS_rename];
};

const OBSERVED: &[Rule] = rules! {
    Notify, "opening and running": [SYS_openat, SYS_openat2, SYS_execve, SYS_truncate] x86 [SYS_open, SYS_creat];
    Notify, "changing a directory":
        [SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_symlinkat, SYS_linkat]
        x86 [SYS_mkdir, SYS_mknod, SYS_unlink, SYS_rmdir, SYS_symlink, SYS_link];
    Notify, "making a socket file": [SYS_bind];
};

const OBSERVED_CAPABILITIES: &[Rule] = rules! {
    Notify, "becoming another user":
        [SYS_setuid, SYS_setreuid, SYS_setresuid, SYS_setgid, SYS_setregid, SYS_setresgid, SYS_setgroups];
    Notify, "other things that only root may do":
        [SYS_chroot, SYS_sethostname, SYS_settimeofday, SYS_clock_settime, SYS_setpriority, SYS_unshare];
    Notify, "raw sockets": [SYS_socket] if [Masked(1, SOCKET_KIND, SOCK_RAW), IsNot(0, AF_NETLINK)];
};

/// Git makes its own files with `O_EXCL`, which cannot touch one that exists.
const OBSERVED_PROTECTED: &[Rule] = rules! {
    Notify, "removing a protected file": [SYS_unlinkat] x86 [SYS_unlink];
    Notify, "writing one": [SYS_openat] if [Masked(2, O_EXCL | O_ACCMODE, O_WRONLY)];
};

const DRY_RUN: &[Rule] = rules! {
    Notify, "telling the run's own servers from the host's": [SYS_listen];
    Notify, "datagrams that need no connect": [SYS_sendto] if [NotNull(4)];
    Notify, "the names that glibc looks up": [SYS_sendto, SYS_sendmmsg] if [Is(3, MSG_NOSIGNAL)];
};

const OBSERVED_CONNECTIONS: &[Rule] = rules! {
    Notify, "naming the destinations that cannot be reached": [SYS_connect];
};

const OBSERVED_IN_MOUNTS: &[Rule] = rules! {
    Notify, "looking for a file, which the mount tree or the private home makes look absent":
        [SYS_statx, SYS_newfstatat, SYS_faccessat, SYS_faccessat2, SYS_chdir] x86 [SYS_stat, SYS_lstat, SYS_access];
};

/// The libc crate names it on x86-64 alone.
pub(crate) const SYS_RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// Only where the run has namespaces of its own can it be allowed to make more.
pub(super) fn allows_nesting(boundary: &Boundary, tier: Tier) -> bool {
    boundary.options.nests && tier == Tier::Namespaces
}

/// The rules of `--sandbox observe`. The refusals among them are only reported to the broker.
pub(super) fn select_for_dry_run(imitated: Tier) -> Vec<&'static Rule> {
    let refusals = [ALWAYS, OBSERVED_FAMILIES, UNLESS_NESTING].into_iter().flatten();
    let mut rules: Vec<_> = refusals.filter(|rule| rule.action == Refuse(EPERM)).collect();
    for group in [OBSERVED, OBSERVED_CONNECTIONS, OBSERVED_CAPABILITIES, METADATA, RENAMES, DRY_RUN] {
        rules.extend(group);
    }
    if imitated == Tier::Namespaces {
        rules.extend(OBSERVED_IN_MOUNTS);
    }
    rules
}

pub(super) fn select(boundary: &Boundary, host: &Kernel, tier: Tier, features: BrokerFeatures) -> Vec<&'static Rule> {
    let mut groups = vec![(ALWAYS, true), (UNLESS_NESTING, !allows_nesting(boundary, tier))];
    match tier {
        Tier::Off => return Vec::new(),
        Tier::Namespaces => groups.push((WITH_NAMESPACES, true)),
        Tier::Shared => {
            let brokered = host.broker.is_ok();
            let unguarded_unix = host.abi() < ABI_UNIX || host.scopes.is_err();
            let unguarded_truncation = (1..ABI_TRUNCATE).contains(&host.abi());
            groups.extend([
                (WITHOUT_NAMESPACES, true),
                (WITHOUT_LANDLOCK, host.landlock.is_err()),
                (NO_IP, boundary.network.mode != Network::Open && !features.tcp),
                (BROKERED, brokered),
                (UNBROKERED, !brokered),
                (NO_UNIX_DATAGRAMS, unguarded_unix),
                (NO_UNIX, unguarded_unix && !brokered),
                (BLIND_TRUNCATION, unguarded_truncation),
                (NO_TRUNCATE, unguarded_truncation && !brokered),
            ]);
        }
    }
    groups.extend([
        (SECOND_LISTENER, features.traces_effects || (tier == Tier::Shared && host.broker.is_ok())),
        (SOCKETS, features.tcp || features.unix),
        (TCP, features.tcp),
        (UDP, features.tcp),
        (LOOKUPS, features.tcp && features.lookups),
        (REDIRECTS, features.redirects),
        (UNIX, features.unix),
        (METADATA, features.metadata || features.observe || features.traces_effects),
        (OTHER_METADATA, features.metadata),
        (TRUNCATE, features.truncate),
        (SHARED, features.shared),
        (READS, features.reads),
        (LOOKS, features.looks && !features.copies),
        (COPIES, features.copies),
        (EFFECTS, features.traces_effects && !features.shared),
        (SIGNALS, features.signals),
        (HOME, features.home),
        (FAMILIES, !features.observe),
        (OBSERVED_FAMILIES, features.observe),
        (RENAMES, features.renames || features.observe || features.protected),
        (OBSERVED_PROTECTED, features.protected && !features.observe),
        (OBSERVED_CAPABILITIES, features.observe),
        (OBSERVED, features.observe),
        (OBSERVED_IN_MOUNTS, features.observe && (tier == Tier::Namespaces || features.home)),
        (OBSERVED_CONNECTIONS, features.observe),
    ]);
    groups.into_iter().filter(|(_, applies)| *applies).flat_map(|(rules, _)| rules).collect()
}
