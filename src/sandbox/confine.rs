//! Applies a plan. Read [`confine`] to know what a command can do.
//!
//! All of this runs between fork and exec, so it neither allocates nor locks.

use std::convert::Infallible;
use std::ffi::CStr;
use std::fmt;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::prctl;
use nix::sys::stat::Mode;
use nix::unistd::{mkdir, write};

use super::landlock::Ruleset;
use super::plan::{Identity, Plan};
use super::view::View;
use crate::policy::names::{Network, vocabulary};
use crate::sys;

vocabulary! {
    /// The step of the set-up that failed.
    pub(crate) enum Stage as "stage" {
        Namespaces = "creating the namespaces",
        Identity = "mapping the user id",
        Temp = "creating the private temp directory",
        View = "mounting the private view",
        Network = "setting up the private network",
        Keeper = "starting the keeper process",
        Terminal = "opening a pty",
        Cgroup = "joining the cgroup",
        Limits = "setting resource limits",
        Privileges = "dropping privileges",
        Landlock = "applying the Landlock rules",
        Broker = "installing the notifying filter",
        Seccomp = "installing the seccomp filter",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Failure {
    pub stage: Stage,
    pub errno: Errno,
}

impl Stage {
    pub(crate) fn run<T>(self, result: nix::Result<T>) -> Result<T, Failure> {
        result.map_err(|errno| Failure { stage: self, errno })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed with `{}`", self.stage, self.errno.desc())
    }
}

/// Binds the process that calls it, and returns the broker's listener.
pub(crate) type Bind<'a> = &'a dyn Fn() -> Result<Option<OwnedFd>, Failure>;

/// Builds the sandbox around this process, which was forked into `plan.namespaces()`. Returns only on a failure.
///
/// `split` starts a child, which binds itself, and goes on as the keeper. The keeper shares the surroundings but is
/// not bound, so the command cannot touch it.
pub(crate) fn confine(
    plan: &Plan,
    split: impl FnOnce(Bind<'_>) -> Result<Infallible, Failure>,
) -> Result<Infallible, Failure> {
    let build_files = || {
        // Until its ids are mapped, a process in a new user namespace can create no file.
        Stage::Identity.run(plan.identity.as_ref().map_or(Ok(()), map_ids))?;
        // This process is a copy of the caller's memory, secrets included: nobody may read it.
        Stage::Keeper.run(prctl::set_dumpable(false))?;
        // Made here, by the process that removes it, so that no kill can leave it behind.
        Stage::Temp.run(mkdir(plan.temp.as_c_str(), Mode::S_IRWXU))?;
        Stage::View.run(plan.view.as_ref().map_or(Ok(()), View::enter))
    };
    match plan.private_network {
        Some(network) => {
            let (files, network) = sys::net::enter_new_network(network != Network::None, build_files);
            files.and(Stage::Network.run(network))?;
        }
        None => build_files()?,
    }

    split(&|| {
        plan.limits.apply()?;
        if !plan.confines {
            return Ok(None);
        }
        // The bounding set goes first: changing it takes a capability.
        sys::security::limit_bounding_set(plan.kept_capabilities);
        Stage::Privileges.run(sys::security::limit_capabilities(plan.kept_capabilities))?;
        // Landlock and seccomp both need this, and it stops root from regaining capabilities at exec.
        Stage::Privileges.run(prctl::set_no_new_privs())?;
        Stage::Landlock.run(plan.ruleset.as_ref().map_or(Ok(()), Ruleset::restrict))?;
        // Last, because it refuses calls that the steps above make.
        match &plan.filter {
            Some(filter) if filter.notifies => {
                Stage::Broker.run(sys::security::install_notifying_filter(&filter.program)).map(Some)
            }
            Some(filter) => Stage::Seccomp.run(sys::security::install_filter(&filter.program)).map(|()| None),
            None => Ok(None),
        }
    })
}

fn map_ids(identity: &Identity) -> nix::Result<()> {
    let set = |file: &CStr, text: &str| {
        write(open(file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, text.as_bytes())
    };
    set(c"/proc/self/uid_map", &identity.uid_map)?;
    set(c"/proc/self/setgroups", "deny")?;
    set(c"/proc/self/gid_map", &identity.gid_map).map(drop)
}
