//! Other people's hosts, simulated from outside the product.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Namespaces {
    Work,
    /// As under Docker's default filter, which also refuses `pidfd_getfd` and `clone3`.
    Refused,
    /// As under AppArmor: they can be created, and then nothing can be mounted.
    Useless,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landlock {
    Real,
    /// Every call fails with this error.
    Refused(i32),
    /// The kernel claims this older ABI.
    Abi(u8),
    /// It claims ABI 6 and rejects scopes, as RHEL 9.7 does.
    WithoutScopes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Host {
    pub namespaces: Namespaces,
    pub landlock: Landlock,
}

impl Host {
    pub const NATIVE: Self = Self { namespaces: Namespaces::Work, landlock: Landlock::Real };
    pub const DOCKER: Self = Self { namespaces: Namespaces::Refused, landlock: Landlock::Real };
    /// It cannot hide or protect a file in a writable tree.
    pub const UNGUARDED: Self = Self { namespaces: Namespaces::Refused, landlock: Landlock::Abi(1) };

    pub fn guards_writable_trees(self) -> bool {
        self.has_namespaces() || !matches!(self.landlock, Landlock::Abi(1) | Landlock::Refused(_))
    }

    pub fn has_namespaces(self) -> bool {
        self.namespaces == Namespaces::Work
    }

    /// A filter belongs to a thread and its children, so a throwaway thread takes it.
    pub(super) fn spawn(self, command: &mut Command, scratch: &Path) -> Child {
        let claims = match self.landlock {
            Landlock::Abi(abi) => Some((abi, 0)),
            Landlock::WithoutScopes => Some((6, 1)),
            _ => None,
        };
        if let Some((abi, rejects_scopes)) = claims {
            command.env("LD_PRELOAD", older_landlock(abi, rejects_scopes, scratch));
        }
        let filtered = || {
            self.filters().iter().for_each(|filter| seccompiler::apply_filter(filter).unwrap());
            command.spawn().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"))
        };
        std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
    }

    fn filters(self) -> Vec<BpfProgram> {
        let always = |calls: &[i64]| calls.iter().map(|call| (*call, Vec::new())).collect::<BTreeMap<_, _>>();
        let mut refusals = Vec::new();
        let mounts =
            [libc::SYS_mount, libc::SYS_pivot_root, libc::SYS_mount_setattr, libc::SYS_open_tree, libc::SYS_fsopen];
        match self.namespaces {
            Namespaces::Work => {}
            Namespaces::Useless => refusals.push((always(&mounts), libc::EACCES)),
            Namespaces::Refused => {
                let mut calls =
                    always(&[&mounts[..], &[libc::SYS_unshare, libc::SYS_setns, libc::SYS_pidfd_getfd]].concat());
                let with_flag = |flag: i32| {
                    let test = SeccompCondition::new(
                        0,
                        SeccompCmpArgLen::Dword,
                        SeccompCmpOp::MaskedEq(flag as u64),
                        flag as u64,
                    );
                    SeccompRule::new(vec![test.unwrap()]).unwrap()
                };
                calls.insert(
                    libc::SYS_clone,
                    [libc::CLONE_NEWUSER, libc::CLONE_NEWNS, libc::CLONE_NEWPID, libc::CLONE_NEWNET]
                        .map(with_flag)
                        .into(),
                );
                refusals.extend([(calls, libc::EPERM), (always(&[libc::SYS_clone3]), libc::ENOSYS)]);
            }
        }
        if let Landlock::Refused(errno) = self.landlock {
            refusals.push((
                always(&[
                    libc::SYS_landlock_create_ruleset,
                    libc::SYS_landlock_add_rule,
                    libc::SYS_landlock_restrict_self,
                ]),
                errno,
            ));
        }
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let compile = |(calls, errno)| {
            SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)
                .unwrap()
                .try_into()
                .unwrap()
        };
        refusals.into_iter().map(compile).collect()
    }
}

/// A filter cannot make a call return a positive number, so this stands in for libc's `syscall`.
fn older_landlock(abi: u8, rejects_scopes: u8, scratch: &Path) -> PathBuf {
    let library = scratch.join("older-landlock.so");
    if !library.exists() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/older_landlock.c");
        let settings = [format!("-DABI={abi}"), format!("-DREJECTS_SCOPES={rejects_scopes}")];
        let built = Command::new("cc")
            .args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"])
            .arg(&library)
            .args(settings)
            .arg(source)
            .status();
        assert!(built.unwrap().success());
    }
    library
}
