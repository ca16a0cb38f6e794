//! The ids and capabilities of the calling thread alone. The C library's wrappers would change every thread's.

use nix::{Result, errno::Errno};

use super::raw::syscall;

/// An id that a call leaves as it is.
const UNCHANGED: u32 = u32::MAX;

/// The two ids of a user or a group that the kernel checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ids {
    pub effective: u32,
    pub files: u32,
}

/// The real and the saved id stay, so the permitted capabilities do too. The effective ones may change.
pub(crate) fn set_effective_user(id: u32) -> Result<()> {
    // SAFETY: the call takes no pointer.
    unsafe { syscall!(libc::SYS_setresuid, UNCHANGED, id, UNCHANGED) }.map(drop)
}

pub(crate) fn set_file_user(id: u32) -> Result<()> {
    set_file_id(libc::SYS_setfsuid, id)
}

pub(crate) fn set_group(ids: Ids) -> Result<()> {
    // SAFETY: the call takes no pointer.
    unsafe { syscall!(libc::SYS_setresgid, UNCHANGED, ids.effective, UNCHANGED) }?;
    set_file_id(libc::SYS_setfsgid, ids.files)
}

/// These calls report no failure: each returns the id from before.
fn set_file_id(call: libc::c_long, id: u32) -> Result<()> {
    // SAFETY: neither call takes a pointer.
    let now = unsafe { syscall!(call, id).and_then(|_| syscall!(call, UNCHANGED)) }?;
    if now as u32 == id { Ok(()) } else { Err(Errno::EPERM) }
}

pub(crate) fn set_groups(groups: &[u32]) -> Result<()> {
    // SAFETY: the kernel reads that many ids.
    unsafe { syscall!(libc::SYS_setgroups, groups.len(), groups.as_ptr()) }.map(drop)
}

/// Each set is given as bits. The inheritable one, and every capability above 31, is emptied.
pub(crate) fn set_capabilities(effective: u32, permitted: u32) -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for the low and then the high 32 bits.
    let sets = [effective, permitted, 0, 0, 0, 0];
    // SAFETY: the arrays have the layout of the header and of two `__user_cap_data_struct`s.
    unsafe { syscall!(libc::SYS_capset, header.as_ptr(), sets.as_ptr()) }.map(drop)
}
