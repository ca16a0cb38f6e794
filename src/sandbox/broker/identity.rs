//! Who the broker is while it acts. Under `--multi-user` it takes on each caller's ids, groups and capabilities, so
//! that the kernel checks and owns what it does as the caller's. In any other run, nothing here makes a system call.
//!
//! Credentials belong to a thread, and so does the record of them. The real user stays root, which keeps the way back.

use std::{cell::RefCell, fs, path::Path};

use caps::Capability::CAP_SYS_PTRACE;
use nix::{Result, errno::Errno};

use crate::sys::credentials::{self, Ids};

#[derive(Clone, PartialEq)]
struct Identity {
    user: Ids,
    group: Ids,
    groups: Vec<u32>,
    effective: u32,
    /// The broker's own, whoever it acts for.
    permitted: u32,
}

thread_local! {
    /// `None` before the first change, and after one that failed halfway.
    static CURRENT: RefCell<Option<Identity>> = const { RefCell::new(None) };
}

/// Makes this thread act as the one whose `status` file this is, until it is next called.
pub(super) fn assume(status: &Path, permitted: u32) -> Result<()> {
    // The thread's name is in it, and need not be text.
    let status = fs::read(status).map_err(|_| Errno::EPERM)?;
    let identity = Identity::parse(&String::from_utf8_lossy(&status), permitted).ok_or(Errno::EPERM)?;
    identity.take_on()
}

/// Runs `look` with all of the broker's capabilities. It is for opening a process's entries in `/proc`, which become
/// root's when it changes its user, and for moving spares. Never resolve a path that the command chose in it.
pub(super) fn inspecting<T>(look: impl FnOnce() -> T) -> T {
    let sets = CURRENT.with_borrow(|current| current.as_ref().map(|it| (it.effective, it.permitted)));
    let Some((effective, permitted)) = sets.filter(|(effective, permitted)| effective != permitted) else {
        return look();
    };
    // If this fails, so does the look.
    let _ = credentials::set_capabilities(permitted, permitted);
    // Taken out meanwhile, so that a look inside this one does not end it.
    let current = CURRENT.take();
    let seen = look();
    CURRENT.set(current);
    credentials::set_capabilities(effective, permitted).expect("a thread can always lower its capabilities");
    seen
}

/// Whom the broker acted for at one moment, for work that is done later or on another thread.
pub(super) struct Actor(Option<Identity>);

impl Actor {
    pub(super) fn current() -> Self {
        Self(CURRENT.with_borrow(Clone::clone))
    }

    /// Makes this thread act for the same caller.
    pub(super) fn resume(&self) -> Result<()> {
        match &self.0 {
            Some(identity) => identity.take_on(),
            None => Ok(()),
        }
    }
}

impl Identity {
    fn parse(status: &str, permitted: u32) -> Option<Self> {
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
        let numbers = |name| field(name)?.split_whitespace().map(|id| id.parse().ok()).collect::<Option<Vec<u32>>>();
        let ids = |name| match numbers(name)?[..] {
            [_real, effective, _saved, files] => Some(Ids { effective, files }),
            _ => None,
        };
        let callers = u64::from_str_radix(field("CapEff:")?.trim(), 16).ok()?;
        // The broker has to read the caller's memory.
        let effective = (callers | CAP_SYS_PTRACE.bitmask()) as u32 & permitted;
        Some(Self { user: ids("Uid:")?, group: ids("Gid:")?, groups: numbers("Groups:")?, effective, permitted })
    }

    fn take_on(&self) -> Result<()> {
        if CURRENT.with_borrow(|current| current.as_ref() == Some(self)) {
            return Ok(());
        }
        CURRENT.set(None);
        let raise = || credentials::set_capabilities(self.permitted, self.permitted);
        raise()?;
        // A user namespace may forbid the call, and then nobody's groups can have changed.
        if !has_groups(&self.groups) {
            credentials::set_groups(&self.groups)?;
        }
        credentials::set_group(self.group)?;
        // The effective user is whom a Unix socket's peer sees, and who owns a System V object.
        credentials::set_effective_user(self.user.effective)?;
        raise()?;
        credentials::set_file_user(self.user.files)?;
        credentials::set_capabilities(self.effective, self.permitted)?;
        CURRENT.set(Some(self.clone()));
        Ok(())
    }
}

fn has_groups(wanted: &[u32]) -> bool {
    nix::unistd::getgroups().is_ok_and(|groups| groups.iter().map(|group| group.as_raw()).eq(wanted.iter().copied()))
}
