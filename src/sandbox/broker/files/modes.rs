//! The mode of a file that the broker makes. The kernel applies the broker's umask, where the command's should count.

use crate::base::store::DEFAULT_ACL;
use std::os::fd::OwnedFd;

use crate::sandbox::broker::caller::{Caller, own_umask, through_proc};

pub(super) struct NewMode {
    /// What to ask the kernel for.
    pub asked: u32,
    /// The bits that the broker's own umask will take from that, and that have to be added afterwards.
    pub lost: u32,
}

impl NewMode {
    pub(super) fn new(caller: &Caller, parent: &OwnedFd, mode: u32) -> Self {
        // Under a default access list, no umask counts.
        if has_default_acl(parent) {
            return Self { asked: mode, lost: 0 };
        }
        let asked = mode & !caller.umask();
        Self { asked, lost: asked & own_umask() }
    }
}

pub(super) fn has_default_acl(directory: &OwnedFd) -> bool {
    xattr::get_deref(through_proc(directory), DEFAULT_ACL).is_ok_and(|list| list.is_some())
}
