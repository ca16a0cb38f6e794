//! How building a sandbox can fail.

use nix::errno::Errno;

use crate::policy::names::vocabulary;

vocabulary! {
    /// The step of the set-up that failed.
    pub(crate) enum Stage as "stage" {
        Namespaces = "creating the namespaces",
        Identity = "mapping the user id",
        Temp = "creating the private temp directory",
        Preallocation = "preparing the run's share of /tmp",
        MountTree = "building the mount tree",
        Network = "setting up the private network",
        Monitor = "starting the monitor process",
        Listening = "listening on the run's loopback",
        Terminal = "opening a pty",
        Launcher = "starting the launcher process",
        Cgroup = "joining the cgroup",
        Limits = "setting resource limits",
        Privileges = "dropping privileges",
        LandlockRule = "adding a Landlock rule",
        Landlock = "applying the Landlock rules",
        Broker = "installing the notifying filter",
        Seccomp = "installing the seccomp filter",
    }
}

/// A failure as a forked process can report it: in numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Failure {
    pub stage: Stage,
    /// Which of the stage's mounts, rules or files, where the plan lists several.
    pub item: usize,
    pub errno: Errno,
}

impl Stage {
    pub(crate) fn run<T>(self, result: nix::Result<T>) -> Result<T, Failure> {
        self.run_item(0, result)
    }

    pub(crate) fn run_item<T>(self, item: usize, result: nix::Result<T>) -> Result<T, Failure> {
        result.map_err(|errno| Failure { stage: self, item, errno })
    }
}

/// A [`Failure`], read against the plan that failed.
pub(crate) struct Fault {
    pub stage: Stage,
    /// Names the step and its path.
    pub text: String,
    /// Whether it may be the host that lacks something. If not, a weaker sandbox is no answer to it.
    pub may_be_the_hosts: bool,
}

/// Whether the system ran out of something. That says nothing about its features, and a command can bring it about.
pub(crate) fn is_shortage(errno: Errno) -> bool {
    matches!(errno, Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE)
}

pub(super) fn is_io_shortage(error: &std::io::Error) -> bool {
    error.raw_os_error().is_some_and(|number| is_shortage(Errno::from_raw(number)))
}
