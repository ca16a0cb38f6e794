//! Applies a plan. Read [`surround`] and then [`restrict`] to know what a command can do.

use nix::unistd::geteuid;
use std::{
    ffi::CStr,
    os::fd::{BorrowedFd, OwnedFd},
};

use nix::{
    fcntl::{OFlag, open},
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        stat::{Mode, SFlag, futimens, mknod, umask},
    },
    unistd::{fchown, mkdir, write},
};

use super::mounts;
use crate::{
    sandbox::{
        boundary::FileCopy,
        plan::{Confinement, Failure, Limits, Namespaces, Plan, Preallocated, Ruleset, Stage},
    },
    sys::{fork::Forked, net, security},
};

/// Builds the run's surroundings, in the monitor. It shares them, but is not restricted, so the command cannot touch it.
pub(super) fn surround(forked: &Forked, plan: &Plan, palisade: BorrowedFd<'_>) -> Result<(), Failure> {
    // Until its ids are mapped, a process in a new user namespace can create no file.
    if let Confinement::Namespaces(namespaces, _) = &plan.confinement {
        map_ids(namespaces)?;
        // Not every kernel has the setting, and a container may keep it read-only.
        let setting = open(c"/proc/sys/kernel/ns_last_pid", OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty());
        let _ = setting.and_then(|file| write(file, namespaces.last_pid.as_bytes()));
    }
    // This process is a copy of the caller's memory, secrets included: nobody may read it.
    // An unconfined command can read the original, and the broker has to read what the launcher opens.
    if !matches!(plan.confinement, Confinement::DryRun(_)) {
        Stage::Monitor.run(prctl::set_dumpable(false))?;
    }
    // The caller's umask must not close these directories to a user that the command becomes.
    let callers_umask = umask(Mode::empty());
    // Made here, by the process that removes them, so that no kill can leave them behind.
    Stage::Temp.run(mkdir(plan.temp.as_c_str(), plan.temp_mode))?;
    for (index, entry) in plan.preallocated.iter().enumerate() {
        let made = match entry {
            Preallocated::Directory(path, mode) => mkdir(path.as_c_str(), *mode),
            Preallocated::File(path) => mknod(path.as_c_str(), SFlag::S_IFREG, Mode::S_IRUSR | Mode::S_IWUSR, 0),
            Preallocated::Copy(path, copy) => write_copy(path, copy),
        };
        Stage::Preallocation.run_item(index, made)?;
    }
    if let Confinement::Namespaces(namespaces, _) = &plan.confinement {
        mounts::enter(forked, &namespaces.tree, palisade)?;
        if namespaces.has_loopback {
            Stage::Network.run(net::bring_up_loopback())?;
        }
    }
    umask(callers_umask);
    Ok(())
}

/// Restricts the launcher and its descendants for good. Returns the broker's listener, if the filter has one.
pub(super) fn restrict(_: &Forked, plan: &Plan) -> Result<Option<OwnedFd>, Failure> {
    apply_limits(&plan.limits)?;
    if plan.leaves_apparmor {
        let label = open(c"/proc/self/attr/current", OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty());
        Stage::Privileges.run(label.and_then(|file| write(file, b"changeprofile unconfined")))?;
    }
    if let Confinement::DryRun(dry_run) = &plan.confinement {
        if dry_run.needs_no_new_privs {
            Stage::Broker.run(prctl::set_no_new_privs())?;
        }
        return Stage::Broker.run(security::install_notifying_filter(&dry_run.filter.program)).map(Some);
    }
    let Some(restrictions) = plan.confinement.restrictions() else { return Ok(None) };
    // The bounding set goes first: changing it takes a capability. It is what root alone gets at an exec.
    if geteuid().is_root() {
        security::limit_bounding_set(restrictions.kept_capabilities);
    }
    Stage::Privileges.run(security::limit_capabilities(restrictions.kept_capabilities))?;
    // Landlock and seccomp both need this, and it stops root from regaining capabilities at exec.
    Stage::Privileges.run(prctl::set_no_new_privs())?;
    if let Some(ruleset) = &restrictions.ruleset {
        apply_landlock(ruleset)?;
    }
    // Last, because it refuses calls that the steps above make.
    let Some(filter) = &restrictions.filter else { return Ok(None) };
    if filter.notifies {
        return Stage::Broker.run(security::install_notifying_filter(&filter.program)).map(Some);
    }
    Stage::Seccomp.run(security::install_filter(&filter.program))?;
    Ok(None)
}

fn write_copy(path: &CStr, copy: &FileCopy) -> nix::Result<()> {
    let file = open(path, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC, copy.mode)?;
    let mut rest = &copy.content[..];
    while !rest.is_empty() {
        rest = &rest[write(&file, rest)?..];
    }
    futimens(&file, &copy.modified, &copy.modified)?;
    // Only root can give a file away, and anyone else can read the copy as its owner.
    let _ = fchown(&file, Some(copy.owner.0.into()), Some(copy.owner.1.into()));
    Ok(())
}

fn map_ids(namespaces: &Namespaces) -> Result<(), Failure> {
    for (index, (path, text)) in namespaces.id_maps.iter().enumerate() {
        let file = Stage::Identity.run_item(index, open(*path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty()))?;
        Stage::Identity.run_item(index, write(file, text.as_bytes()))?;
    }
    Ok(())
}

fn apply_limits(limits: &Limits) -> Result<(), Failure> {
    for (index, cgroup) in limits.cgroups.iter().enumerate() {
        Stage::Cgroup.run_item(index, write(&cgroup.members, b"0"))?;
    }
    for &(resource, value) in &limits.rlimits {
        let (_, ceiling) = Stage::Limits.run(getrlimit(resource))?;
        Stage::Limits.run(setrlimit(resource, value.min(ceiling), value.min(ceiling)))?;
    }
    if let Some((soft, hard)) = limits.descriptors {
        Stage::Limits.run(setrlimit(Resource::RLIMIT_NOFILE, soft, hard))?;
    }
    Ok(())
}

fn apply_landlock(ruleset: &Ruleset) -> Result<(), Failure> {
    for (index, (path, rights)) in ruleset.late.iter().enumerate() {
        let opened = open(path.as_c_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
        let directory = Stage::LandlockRule.run_item(index, opened)?;
        Stage::LandlockRule.run_item(index, security::landlock_allow(&ruleset.fd, directory, rights.bits()))?;
    }
    Stage::Landlock.run(security::landlock_restrict(&ruleset.fd))
}
