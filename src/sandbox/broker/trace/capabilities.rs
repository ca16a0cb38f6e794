//! Notes the calls that need a capability which the caller has and a confined command lacks.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use caps::Capability::{self, *};
use nix::unistd::{AccessFlags, Gid, getegid, geteuid, getgroups};

use crate::{
    policy::names::Network,
    sandbox::{
        boundary::enforcement::Tier,
        broker::{
            caller::Caller,
            listeners::Address,
            metadata::{self, Change},
            supervised::Supervised,
        },
        plan::syscalls::SOCKET_KIND,
        trace::Target,
    },
};

/// An id that a call leaves as it is.
const UNCHANGED: u32 = u32::MAX;
/// In a new network namespace, the ports below this one need a capability.
const FIRST_FREE_PORT: u16 = 1024;

pub(in crate::sandbox::broker) fn note(caller: &Caller, run: &Supervised) {
    if let Some((operation, capability, purpose)) = needed(caller, run)
        && (run.dropped.contains(&capability) || operation == "bind")
    {
        run.saw(caller, operation, Target::Capability(capability.to_string(), purpose));
    }
}

/// Whether only `CAP_DAC_OVERRIDE`, which the command lacks, lets root do this to another user's file.
pub(super) fn needs_override(run: &Supervised, path: &Path, needed: AccessFlags) -> bool {
    if !run.dropped.contains(&CAP_DAC_OVERRIDE) {
        return false;
    }
    let Ok(found) = fs::metadata(path) else { return false };
    let shift = match (found.uid() == geteuid().as_raw(), is_own_group(found.gid())) {
        (true, _) => 6,
        (false, true) => 3,
        (false, false) => 0,
    };
    let wanted = needed.bits() as u32;
    (found.mode() >> shift) & wanted != wanted
}

fn needed(caller: &Caller, run: &Supervised) -> Option<(&'static str, Capability, String)> {
    let other_id = |count: usize, own: u32| {
        (0..count).map(|index| caller.int(index) as u32).find(|id| *id != own && *id != UNCHANGED)
    };
    let user = |count| Some(("setuid", CAP_SETUID, format!("to user {}", other_id(count, geteuid().as_raw())?)));
    let group = |count| Some(("setgid", CAP_SETGID, format!("to group {}", other_id(count, getegid().as_raw())?)));
    let device = |index| {
        let is_device = matches!(caller.int(index) as u32 & libc::S_IFMT, libc::S_IFCHR | libc::S_IFBLK);
        is_device.then(|| ("mknod", CAP_MKNOD, "a device file".to_owned()))
    };
    match caller.call {
        libc::SYS_setuid => user(1),
        libc::SYS_setreuid => user(2),
        libc::SYS_setresuid => user(3),
        libc::SYS_setgid => group(1),
        libc::SYS_setregid => group(2),
        libc::SYS_setresgid => group(3),
        libc::SYS_setgroups => Some(("setgid", CAP_SETGID, "the list of groups".into())),
        libc::SYS_mknodat => device(2),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mknod => device(1),
        libc::SYS_chroot => Some(("chroot", CAP_SYS_CHROOT, caller.path(0).ok()?.display().to_string())),
        libc::SYS_sethostname => Some(("set", CAP_SYS_ADMIN, "the host's name".into())),
        libc::SYS_settimeofday | libc::SYS_clock_settime => Some(("set", CAP_SYS_TIME, "the clock".into())),
        libc::SYS_setpriority if caller.int(2) < 0 => Some(("set", CAP_SYS_NICE, "a higher priority".into())),
        libc::SYS_unshare if caller.int(0) & !(libc::CLONE_FILES | libc::CLONE_FS | libc::CLONE_SYSVSEM) != 0 => {
            Some(("unshare", CAP_SYS_ADMIN, "a namespace".into()))
        }
        libc::SYS_socket
            if caller.int(1) & SOCKET_KIND == libc::SOCK_RAW
                && matches!(caller.int(0), libc::AF_INET | libc::AF_INET6) =>
        {
            Some(("open", CAP_NET_RAW, "a raw socket".into()))
        }
        libc::SYS_bind => Some(("bind", CAP_NET_BIND_SERVICE, format!("port {}", low_port(caller, run)?))),
        _ => Some(("chown", CAP_CHOWN, new_owner(caller)?)),
    }
}

/// The port of a `bind` that works outside, and needs a capability inside.
fn low_port(caller: &Caller, run: &Supervised) -> Option<u16> {
    let Address::Ip(address) = Address::parse(&caller.address().ok()?) else { return None };
    let port = Some(address.port()).filter(|port| (1..FIRST_FREE_PORT).contains(port))?;
    let setting = fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap_or_default();
    let is_free_outside = port >= setting.trim().parse().unwrap_or(FIRST_FREE_PORT);
    let has_own_network = run.tier == Tier::Namespaces && run.boundary.network.mode != Network::Open;
    let differs = if is_free_outside { has_own_network } else { run.dropped.contains(&CAP_NET_BIND_SERVICE) };
    differs.then_some(port)
}

/// Whom a `chown` gives a file to, if that is someone else.
fn new_owner(caller: &Caller) -> Option<String> {
    let (place, Change::Owner) = metadata::classify(caller)? else { return None };
    let first = place.first_argument();
    let (user, group) = (caller.int(first) as u32, caller.int(first + 1) as u32);
    if user != UNCHANGED && user != geteuid().as_raw() {
        return Some(format!("to user {user}"));
    }
    (group != UNCHANGED && !is_own_group(group)).then(|| format!("to group {group}"))
}

fn is_own_group(id: u32) -> bool {
    getegid().as_raw() == id || getgroups().is_ok_and(|groups| groups.contains(&Gid::from_raw(id)))
}
