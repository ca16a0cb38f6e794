//! Builds the private mount tree, and makes it this process's root.

use crate::{sandbox::boundary::MOUNT_POINT_MODE, sys::fs::move_mount};
use nix::{errno::Errno, fcntl::renameat, sys::stat::lstat};
use std::{
    ffi::CStr,
    os::fd::{AsFd, BorrowedFd},
};

use nix::{
    fcntl::AT_FDCWD,
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::stat::{Mode, SFlag, mknod},
    unistd::{UnlinkatFlags, chdir, mkdir, pivot_root, symlinkat, unlinkat},
};

use super::protocol::{Message, SetUp};
use crate::{
    sandbox::plan::{
        Failure, Stage,
        mounts::{HOST, MountStep, MountTree, READ_ONLY},
    },
    sys::{
        fork::Forked,
        fs::{clone_mount, mount_link_on_itself, restrict_mount},
    },
};

const NONE: Option<&CStr> = None;

pub(super) fn enter(_: &Forked, tree: &MountTree, palisade: BorrowedFd<'_>) -> Result<(), Failure> {
    for (index, step) in tree.steps.iter().enumerate() {
        Stage::MountTree.run_item(index, apply(&step.action, &step.path, palisade))?;
    }
    Ok(())
}

fn apply(action: &MountStep, path: &CStr, palisade: BorrowedFd<'_>) -> nix::Result<()> {
    match action {
        MountStep::MakePrivate => mount(NONE, path, NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE),
        MountStep::Pivot => {
            chdir(path)?;
            mkdir(&HOST[1..], Mode::S_IRWXU)?;
            pivot_root(c".", &HOST[1..])
        }
        MountStep::DetachHost => {
            umount2(HOST, MntFlags::MNT_DETACH)?;
            unlinkat(AT_FDCWD, HOST, UnlinkatFlags::RemoveDir)
        }
        MountStep::Directory => mkdir(path, Mode::from_bits_truncate(0o755)),
        MountStep::File => mknod(path, SFlag::S_IFREG, Mode::empty(), 0),
        MountStep::Socket => mknod(path, SFlag::S_IFSOCK, Mode::from_bits_truncate(0o666), 0),
        MountStep::Link { text } => symlinkat(text.as_c_str(), AT_FDCWD, path),
        MountStep::Bind { from, attributes } => bind(from, path, *attributes),
        MountStep::Pin { from, stack } => bind(from, stack, READ_ONLY),
        MountStep::FixLink => mount_link_on_itself(path),
        MountStep::Mount { kind, flags, options } => mount(Some(*kind), path, Some(*kind), *flags, Some(*options)),
        // Where a filter refuses this call alone, tools go without their state, and the mount tree is still whole.
        MountStep::Lend => clone_mount(path).map_or(Ok(()), |home| SetUp::Home.send(palisade, &[home.as_fd()])),
        MountStep::Graft { to, aside, is_dir } => graft(path, to, aside, *is_dir),
        MountStep::GraftLink { text } => match symlinkat(text.as_c_str(), AT_FDCWD, path) {
            Err(Errno::EEXIST) => Ok(()),
            made => made,
        },
        MountStep::MoveStore { from } => {
            move_mount(from, path)?;
            unlinkat(AT_FDCWD, from.as_c_str(), UnlinkatFlags::RemoveDir)
        }
        MountStep::Restrict(attributes) => restrict_mount(path, *attributes, false),
    }
}

pub(super) fn bind(from: &CStr, to: &CStr, attributes: u64) -> nix::Result<()> {
    mount(Some(from), to, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
    if attributes == 0 { Ok(()) } else { restrict_mount(to, attributes, true) }
}

fn graft(from: &CStr, to: &CStr, aside: &CStr, is_dir: bool) -> nix::Result<()> {
    let mode = Mode::from_bits_truncate(MOUNT_POINT_MODE);
    let make = || if is_dir { mkdir(to, mode) } else { mknod(to, SFlag::S_IFREG, mode, 0) };
    match make() {
        Err(Errno::EEXIST) if (lstat(to)?.st_mode & libc::S_IFMT == libc::S_IFDIR) == is_dir => {}
        Err(Errno::EEXIST) => renameat(AT_FDCWD, to, AT_FDCWD, aside).and_then(|()| make())?,
        made => made?,
    }
    move_mount(from, to)
}
