//! Memory and process limits: a cgroup for the whole tree where we may make one, else an rlimit.

use std::{
    ffi::CString,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use nix::{
    sched::CloneFlags,
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd::{Uid, getuid},
};

use super::{
    claims::{Claims, Mechanism},
    failure::is_io_shortage,
    kernel::Kernel,
    scratch::Scratch,
};
use crate::{
    base::error::{Result, bail},
    policy::names::Protection,
    sandbox::boundary::Boundary,
    sys::fs::c_path,
};

const CGROUPS: &str = "/sys/fs/cgroup";
const LIMITS: &[Protection] = &[Protection::Limits];
/// The limits of a cgroup that its sibling would escape. Each is empty, or starts with `max`, when it is not set.
const ESCAPABLE: [&str; 9] = [
    "memory.max",
    "memory.high",
    "memory.swap.max",
    "memory.swap.high",
    "memory.zswap.max",
    "cpu.max",
    "cpuset.cpus",
    "cpuset.mems",
    "io.max",
];

/// The soft and the hard limit on descriptors that this process was started with, if it has raised them since.
static CALLERS_DESCRIPTORS: OnceLock<(u64, u64)> = OnceLock::new();

/// The broker holds sockets for every process of a run, so it needs more descriptors than any one of them.
/// Only the binary calls this: the library changes nothing in its process.
pub(crate) fn raise_descriptor_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && soft < hard
        && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok()
    {
        CALLERS_DESCRIPTORS.get_or_init(|| (soft, hard));
    }
}

#[derive(Default)]
pub(crate) struct Limits {
    pub cgroups: Vec<Cgroup>,
    pub rlimits: Vec<(Resource, u64)>,
    /// The soft and the hard limit on descriptors to give back to the command.
    pub descriptors: Option<(u64, u64)>,
}

pub(crate) struct Cgroup {
    pub path: CString,
    /// Its `cgroup.procs`.
    pub members: File,
}

/// Where the run's cgroup can be made.
#[derive(Debug)]
enum Position {
    /// Beneath our own, in a hierarchy of cgroup v1.
    Legacy(PathBuf),
    Beneath(PathBuf),
    /// Beside our own, whose process limit it must then repeat.
    Beside {
        parent: PathBuf,
        most_procs: Option<u64>,
    },
}

impl Limits {
    pub(super) fn new(
        boundary: &Boundary,
        host: &mut Kernel,
        namespaces: CloneFlags,
        scratch: &mut Vec<Scratch>,
        claims: &mut Claims,
    ) -> Result<Self> {
        let mut limits = Self { descriptors: CALLERS_DESCRIPTORS.get().copied(), ..Self::default() };
        let name = Path::new(boundary.files.temp.file_name().unwrap_or_default());
        for (controller, wanted) in [("memory", boundary.limits.max_memory), ("pids", boundary.limits.max_procs)] {
            let Some(value) = wanted else { continue };
            if host.cgroup.is_ok() {
                match find_place(controller).and_then(|place| make_cgroup(&place, name, controller, value, scratch)) {
                    Ok(cgroup) => limits.cgroups.push(cgroup),
                    Err(cause) if is_io_shortage(&cause) => bail!("cannot make a cgroup under {CGROUPS}: {cause}"),
                    Err(cause) => host.cgroup = Err(format!("no delegated cgroup ({cause})")),
                }
            }
            let Err(cause) = &host.cgroup else { continue };
            claims.gap(LIMITS, &format!("{cause}, and an rlimit does not bind the tree as a whole"));
            if controller == "memory" {
                // Not the address space, of which runtimes reserve far more than they use.
                limits.rlimits.push((Resource::RLIMIT_DATA, value));
                claims.hold(LIMITS, Mechanism::Rlimit);
                continue;
            }
            // This one counts all of the user's tasks: in a user namespace, the monitor alone.
            let others = if namespaces.contains(CloneFlags::CLONE_NEWUSER) { 1 } else { tasks_of_user() + 2 };
            limits.rlimits.push((Resource::RLIMIT_NPROC, value.saturating_add(others)));
            if getuid().is_root() && limits.cgroups.is_empty() {
                claims.lack(LIMITS, &format!("{cause}, and root ignores the process rlimit"));
            } else {
                claims.hold(LIMITS, Mechanism::Rlimit);
            }
        }
        if !limits.cgroups.is_empty() {
            claims.hold(LIMITS, Mechanism::Cgroup);
            if !claims.is_held(Protection::FsWrite) {
                claims.gap(LIMITS, "the command can leave its cgroup, whose files are writable");
            } else if boundary.options.nests && namespaces.contains(CloneFlags::CLONE_NEWNS) {
                claims.gap(LIMITS, "the command can mount its cgroup, and raise the limits there");
            }
        }
        Ok(limits)
    }
}

fn make_cgroup(
    place: &Position,
    name: &Path,
    controller: &str,
    value: u64,
    scratch: &mut Vec<Scratch>,
) -> io::Result<Cgroup> {
    let (Position::Legacy(parent) | Position::Beneath(parent) | Position::Beside { parent, .. }) = place;
    let group = parent.join(name);
    // In the unified hierarchy, the other controller may have made it.
    if !group.exists() {
        scratch.push(Scratch::new(&group)?);
        fs::create_dir(&group)?;
    }
    let set = |file: &str, value: u64| fs::write(group.join(file), value.to_string());
    if controller == "memory" {
        let (limit, swap, most_swap) = match place {
            Position::Legacy(_) => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", value),
            _ => ("memory.max", "memory.swap.max", 0),
        };
        set(limit, value)?;
        if group.join(swap).exists() {
            set(swap, most_swap)?;
        }
    }
    match (controller, place) {
        ("pids", Position::Beside { most_procs: Some(most), .. }) => set("pids.max", value.min(*most))?,
        (_, Position::Beside { most_procs: Some(most), .. }) => set("pids.max", *most)?,
        ("pids", _) => set("pids.max", value)?,
        _ => {}
    }
    Ok(Cgroup { path: c_path(&group), members: File::options().write(true).open(group.join("cgroup.procs"))? })
}

fn find_place(controller: &str) -> io::Result<Position> {
    let memberships = fs::read_to_string("/proc/self/cgroup")?;
    let own = |wanted: &str| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|each| each == wanted).then_some(path)
        })
    };
    match own(controller) {
        Some(path) => Ok(Position::Legacy(Path::new(CGROUPS).join(controller).join(path))),
        None => find_unified_place(&Path::new(CGROUPS).join(own("").unwrap_or_default()), controller, getuid()),
    }
}

fn find_unified_place(own: &Path, controller: &str, user: Uid) -> io::Result<Position> {
    let offers = |group: &Path| -> io::Result<bool> {
        Ok(setting(group, "cgroup.subtree_control")?.split_whitespace().any(|each| each == controller))
    };
    if offers(own)? {
        return Ok(Position::Beneath(own.to_owned()));
    }
    // A cgroup with processes cannot have limited children, so the run becomes its sibling, but only inside a
    // subtree that was handed to this user. Root could go anywhere.
    let parent = own.parent().unwrap_or(own);
    let is_handed_over = !user.is_root() && fs::metadata(parent).is_ok_and(|found| found.uid() == user.as_raw());
    if !is_handed_over || !offers(parent)? {
        return Err(io::Error::other(format!("none offers the {controller} controller")));
    }
    for file in ESCAPABLE {
        if !matches!(setting(own, file)?.split_whitespace().next(), None | Some("max")) {
            return Err(io::Error::other(format!("a new one would escape {}", own.join(file).display())));
        }
    }
    // systemd gives every unit a process limit, so that one is carried over.
    Ok(Position::Beside { parent: parent.to_owned(), most_procs: setting(own, "pids.max")?.trim().parse().ok() })
}

/// Empty if the cgroup lacks the controller that the file belongs to.
fn setting(group: &Path, file: &str) -> io::Result<String> {
    match fs::read_to_string(group.join(file)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        text => text,
    }
}

fn tasks_of_user() -> u64 {
    let tasks = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|process| fs::metadata(process.path().join("task")).ok());
    // Each thread is a subdirectory, which adds one link.
    tasks.filter(|task| task.uid() == getuid().as_raw()).map(|task| task.nlink().saturating_sub(2)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A user's delegated subtree, with a unit in it that has systemd's defaults.
    fn delegated_tree() -> (tempfile::TempDir, PathBuf, Uid) {
        let parent = tempfile::tempdir().unwrap();
        let user = if getuid().is_root() { Uid::from_raw(54_321) } else { getuid() };
        std::os::unix::fs::chown(&parent, Some(user.as_raw()), None).unwrap();
        fs::write(parent.path().join("cgroup.subtree_control"), "cpu memory pids\n").unwrap();
        let own = parent.path().join("run.scope");
        fs::create_dir(&own).unwrap();
        for (file, text) in
            [("pids.max", "100\n"), ("memory.max", "max\n"), ("cpu.max", "max 100000\n"), ("io.max", "")]
        {
            fs::write(own.join(file), text).unwrap();
        }
        (parent, own, user)
    }

    #[test]
    fn a_unit_with_limits_of_its_own_is_not_left() {
        for (file, limit) in [
            ("memory.max", "1048576\n"),
            ("memory.high", "1048576\n"),
            ("memory.swap.max", "0\n"),
            ("cpu.max", "50000 100000\n"),
            ("cpuset.cpus", "0-1\n"),
            ("io.max", "8:0 rbps=1024 wbps=max\n"),
        ] {
            let (_parent, own, user) = delegated_tree();
            assert!(find_unified_place(&own, "pids", user).is_ok());
            fs::write(own.join(file), limit).unwrap();
            let reason = find_unified_place(&own, "pids", user).unwrap_err().to_string();
            assert!(reason.ends_with(file), "{reason}");
        }
    }

    #[test]
    fn a_sibling_never_gets_more_processes_than_the_unit() {
        for (controller, wanted, expected) in [("pids", 5000, "100"), ("pids", 10, "10"), ("memory", 1 << 30, "100")] {
            let (parent, own, user) = delegated_tree();
            let group = parent.path().join("run");
            // The kernel would fill it as it is made.
            fs::create_dir(&group).unwrap();
            fs::write(group.join("cgroup.procs"), "").unwrap();
            let place = find_unified_place(&own, controller, user).unwrap();
            make_cgroup(&place, "run".as_ref(), controller, wanted, &mut Vec::new()).unwrap();
            assert_eq!(setting(&group, "pids.max").unwrap(), expected);
        }
    }
}
