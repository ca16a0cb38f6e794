//! What this host offers. Each feature is presumed to work until using it fails.

use nix::errno::Errno;

use super::failure::{Fault, Stage};
use crate::sys;

/// The first ABI that can allow a rename between directories.
pub(super) const ABI_RENAME: i32 = 2;
pub(super) const ABI_TRUNCATE: i32 = 3;
pub(super) const ABI_UNIX: i32 = 9;

/// `Err` holds the reason why not.
pub(crate) type Available<T = ()> = Result<T, String>;

#[derive(Debug, Clone)]
pub(crate) struct Kernel {
    pub namespaces: Available,
    /// The Landlock ABI.
    pub landlock: Available<i32>,
    /// Landlock's scopes for signals and abstract sockets.
    pub scopes: Available,
    pub seccomp: Available,
    /// Seccomp user notification.
    pub broker: Available,
    pub cgroup: Available,
    /// Room for the [preallocated entries](super::preallocated), which another sandbox may refuse.
    pub preallocated: Available,
}

impl Kernel {
    pub(crate) fn presumed() -> Self {
        let landlock = sys::security::landlock_abi().map_err(|errno| match errno {
            Errno::ENOSYS => "this kernel has no Landlock".to_owned(),
            Errno::EOPNOTSUPP => "Landlock is switched off in this kernel".to_owned(),
            other => format!("Landlock is refused here ({})", other.desc()),
        });
        let scopes = landlock.clone().and_then(|abi| match abi {
            6.. => Ok(()),
            _ => Err(format!("Landlock ABI {abi} has no scopes (they need Linux 6.12)")),
        });
        let broker = match std::fs::read("/proc/sys/kernel/yama/ptrace_scope").as_deref() {
            Ok([b'2', ..]) if nix::unistd::geteuid().is_root() => Ok(()),
            Ok([b'2' | b'3', ..]) => Err("kernel.yama.ptrace_scope keeps the broker from reading arguments".to_owned()),
            _ => Ok(()),
        };
        // This only saves planning twice in the commonest case.
        let namespaces = sys::process::check_for_namespace_filter()
            .map_err(|_| "no user namespaces: a container or sandbox refuses them".to_owned());
        Self { namespaces, landlock, scopes, seccomp: Ok(()), broker, cgroup: Ok(()), preallocated: Ok(()) }
    }

    pub(super) fn lose_landlock(&mut self, reason: String) {
        self.scopes = Err(reason.clone());
        self.landlock = Err(reason);
    }

    /// The Landlock ABI, or 0.
    pub(crate) fn abi(&self) -> i32 {
        *self.landlock.as_ref().unwrap_or(&0)
    }

    /// The cause of a gap: why there are no namespaces, and why `stand_in` does not do their work.
    pub(super) fn why_neither<T>(&self, stand_in: &Available<T>) -> String {
        match (&self.namespaces, stand_in) {
            (Err(first), Err(second)) => format!("{first} and {second}"),
            (Err(only), Ok(_)) | (Ok(()), Err(only)) => only.clone(),
            (Ok(()), Ok(_)) => String::new(),
        }
    }

    /// Gives up the feature that `fault` shows to be lacking. False if it shows no such thing.
    pub(crate) fn give_up(&mut self, fault: &Fault) -> bool {
        let Fault { stage, text, may_be_the_hosts: true } = fault else { return false };
        let lose =
            |feature: &mut Available, what: &str| std::mem::replace(feature, Err(format!("{what}: {text}"))).is_ok();
        match stage {
            Stage::Namespaces | Stage::Identity | Stage::MountTree | Stage::Network => {
                lose(&mut self.namespaces, "no user namespaces")
            }
            Stage::Preallocation => lose(&mut self.preallocated, "no preallocated entries"),
            Stage::Cgroup => lose(&mut self.cgroup, "no usable cgroup"),
            Stage::Broker => lose(&mut self.broker, "no seccomp listener"),
            Stage::Seccomp => {
                lose(&mut self.broker, "no seccomp");
                lose(&mut self.seccomp, "no seccomp")
            }
            Stage::Landlock if self.landlock.is_ok() => {
                self.lose_landlock(format!("Landlock is refused here ({text})"));
                true
            }
            _ => false,
        }
    }
}
