//! The last step of Landlock, seccomp and capabilities, whose crates allocate where we must not.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::{Result, errno::Errno};
use seccompiler::sock_filter;

use super::raw::syscall;

/// The Landlock ABI that the kernel claims.
pub(crate) fn landlock_abi() -> Result<i32> {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { syscall!(libc::SYS_landlock_create_ruleset, 0, 0, VERSION) }.map(|abi| abi as i32)
}

pub(crate) fn landlock_allow(ruleset: impl AsFd, beneath: impl AsFd, access: u64) -> Result<()> {
    #[repr(C, packed)]
    struct PathBeneath(u64, i32);
    const PATH_BENEATH: i32 = 1;
    let rule = PathBeneath(access, beneath.as_fd().as_raw_fd());
    // SAFETY: `rule` has the layout of `struct landlock_path_beneath_attr`.
    unsafe { syscall!(libc::SYS_landlock_add_rule, ruleset.as_fd().as_raw_fd(), PATH_BENEATH, &raw const rule, 0) }
        .map(drop)
}

pub(crate) fn landlock_restrict(ruleset: impl AsFd) -> Result<()> {
    // SAFETY: the call takes no pointer.
    unsafe { syscall!(libc::SYS_landlock_restrict_self, ruleset.as_fd().as_raw_fd(), 0) }.map(drop)
}

fn install(filter: &[sock_filter], flags: libc::c_ulong) -> Result<libc::c_long> {
    let length = u16::try_from(filter.len()).map_err(|_| Errno::E2BIG)?;
    let program = libc::sock_fprog { len: length, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: seccompiler's `sock_filter` is the kernel's, and the kernel only reads the program.
    unsafe { syscall!(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) }
}

pub(crate) fn install_filter(filter: &[sock_filter]) -> Result<()> {
    install(filter, 0).map(drop)
}

/// Installs a filter that notifies, and returns its listener.
pub(crate) fn install_notifying_filter(filter: &[sock_filter]) -> Result<OwnedFd> {
    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19, a signal no longer interrupts a call that the supervisor has begun to perform.
    let listener = match install(filter, listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => install(filter, listen),
        result => result,
    };
    // SAFETY: with `NEW_LISTENER` the call returns a new descriptor.
    unsafe { super::raw::own(listener?) }
}

/// Leaves the calling thread only the capabilities whose bits are in `keep`, all of them ones it has.
pub(crate) fn limit_capabilities(keep: u32) -> Result<()> {
    super::credentials::set_capabilities(keep, keep)
}

/// Empties the bounding set but for `keep`, as far as this process may.
pub(crate) fn limit_bounding_set(keep: u32) {
    for capability in (0..64).filter(|bit| u64::from(keep) & (1 << bit) == 0) {
        // SAFETY: the call takes no pointer.
        if unsafe { syscall!(libc::SYS_prctl, libc::PR_CAPBSET_DROP, capability, 0, 0, 0) }.is_err() {
            break;
        }
    }
}
