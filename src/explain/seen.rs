//! Gathers what was refused, from the broker, the proxy and the ends of the steps.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::listing::Listing;
use crate::{
    base::{paths, programs},
    facts::KnownPaths,
    policy::outcome::{Denial, Status},
    sandbox::{self, Attempt, Boundary, DenialEvent, End, Sandbox, StepOutcome, Target, Tier, Unstarted},
};

/// How a shell reports a program that SIGSYS killed.
const SHELLS_CODE: i32 = 128 + libc::SIGSYS;
const MOST_NAMED: usize = 5;

/// What was seen to be refused, in all of a run's sandboxes.
#[derive(Default)]
pub(crate) struct Seen {
    events: Vec<DenialEvent>,
    refused_hosts: Vec<Denial>,
    /// The tools' directories that were made in the private home.
    private: BTreeSet<PathBuf>,
    /// The broker saw more than it could keep.
    pub is_incomplete: bool,
}

impl Seen {
    pub(crate) fn add(&mut self, sandbox: &Sandbox, boundary: &Boundary, steps: &[StepOutcome]) {
        self.refused_hosts.extend(sandbox.trace.take_refusals());
        self.is_incomplete |= sandbox.trace.is_full();
        self.private.extend(sandbox.trace.take_private());
        self.events.extend(sandbox.trace.take());
        for (operation, path, attempt) in steps.iter().flat_map(attempts_of) {
            let real = paths::real(&path);
            if sandbox::refuses(boundary, sandbox.judged_enforcement(), &real, attempt) {
                self.push(operation, Target::File(real, attempt));
            }
        }
        let is_named = self.events.iter().any(|event| matches!(event.target, Target::Foreign(_)));
        if is_named || sandbox.tier() == Tier::Off || sandbox.host().seccomp.is_err() {
            return;
        }
        for step in steps {
            let Some(name) = step.argv.first() else { continue };
            match step.end {
                End::Signalled(libc::SIGSYS) => self.push("system call", Target::Foreign(name.into())),
                End::Exited(SHELLS_CODE) => {
                    let child = format!("a program that {} started", name.display());
                    self.push("system call", Target::Foreign(child.into()));
                }
                _ => {}
            }
        }
    }

    fn push(&mut self, operation: &'static str, target: Target) {
        self.events.push(DenialEvent { target, operation, program: String::new() });
    }

    /// What will not be found in the real home, in one line. A profile's probes name what nobody would look for.
    pub(crate) fn private_directories(&self, known: impl FnOnce() -> KnownPaths) -> Option<String> {
        self.private.first()?;
        let known = known();
        let mut names = Vec::new();
        for path in self.private.iter().filter(|path| !known.probes.iter().any(|probe| probe.starts_with(path))) {
            names.push(Path::new("~").join(path.strip_prefix(known.home.as_ref()?).ok()?).display().to_string());
        }
        let (first, more) = (names.first()?.clone(), names.len().saturating_sub(MOST_NAMED));
        names.truncate(MOST_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        Some(format!(
            "this workspace's private home now has {}{more}; your own is unchanged, and a flag such as --write {first} \
             would use it",
            names.join(", ")
        ))
    }

    /// The files of the project that git tried to change, and could not. It goes on without them.
    pub(crate) fn refused_to_git(&self, boundary: &Boundary) -> BTreeSet<PathBuf> {
        let (files, mut refused) = (&boundary.files, BTreeSet::new());
        for DenialEvent { target, program, .. } in &self.events {
            if let Target::File(path, attempt) = target
                && *attempt >= Attempt::Change
                && (program == "git" || program.starts_with("git-"))
                && files.granted(path).is_some()
            {
                refused.insert(path.clone());
            }
        }
        refused
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.refused_hosts.is_empty()
    }

    pub(crate) fn list(self, boundary: &Boundary, known: &KnownPaths, status: Status) -> Listing {
        Listing::new(&self.events, self.refused_hosts, boundary, known, status)
    }
}

/// The broker cannot read a step's arguments before its exec, but the step itself says what failed.
fn attempts_of(step: &StepOutcome) -> Vec<(&'static str, PathBuf, Attempt)> {
    match &step.end {
        End::Unstarted(Unstarted::Program(path, _)) => {
            let mut attempts = vec![("exec", path.clone(), Attempt::Read)];
            if let Some(interpreter) = programs::interpreter_of(path).into_iter().next() {
                attempts.push(("exec", interpreter, Attempt::Read));
            }
            attempts
        }
        End::Unstarted(Unstarted::File { path, writing: false, .. }) => vec![("read", path.clone(), Attempt::Read)],
        End::Unstarted(Unstarted::File { path, .. }) if path.exists() => vec![("write", path.clone(), Attempt::Change)],
        End::Unstarted(Unstarted::File { path, .. }) => vec![("write", path.clone(), Attempt::Rename)],
        _ => Vec::new(),
    }
}
