//! The guards of a boundary, for a program that opens files outside the sandbox and asks first.

use std::path::{Path, PathBuf};

use super::{boundary, policies, write::is_protected};
use crate::{
    base::error::Result,
    facts::{Facts, KnownPaths},
    policy::{Check, Refusal},
    redact::StandIns,
    sandbox::{Access, Boundary},
};

pub(crate) struct Guards<'a> {
    facts: &'a Facts,
    boundary: Boundary,
    logins: Vec<PathBuf>,
}

impl<'a> Guards<'a> {
    /// It refuses if no run of the same request could start.
    pub(crate) fn of(facts: &'a Facts) -> Result<Result<Self, Refusal>> {
        if let Err(refusal) = facts.vetting.trust.clone()?.and(policies::check(facts)) {
            return Ok(Err(refusal));
        }
        let mut boundary = boundary::build(facts, &mut StandIns::new(facts.project.scope()))?.boundary;
        let held = policies::hold(&mut boundary.files, facts);
        Ok(held.map(|()| Self { facts, boundary, logins: KnownPaths::new(facts).credentials }))
    }

    /// Refuses a hidden file, and the writing of a protected one. The rest of the home directory is both.
    pub(crate) fn check(&self, real: &Path, access: Access) -> Check {
        let Self { facts, boundary, logins } = self;
        let (files, granted) = (&boundary.files, boundary.files.granted(real));
        let is_personal = facts.project.home.as_ref().is_some_and(|home| real.starts_with(home));
        let is_secret = granted.is_none()
            && (logins.iter().any(|login| real.starts_with(login))
                || facts.scan.is_named_like_a_secret(real)
                || real.starts_with(&facts.project.state.path));
        // `/proc` shows the harness's own variables and descriptors.
        let is_a_process = real.strip_prefix("/proc").is_ok_and(|inside| inside.iter().count() > 1);
        let refuse = |rule, fault: &str| Err(Refusal::new(rule, format!("{} {fault}", real.display())));
        if files.hiding(real).is_some_and(|hidden| hidden.copy.is_some()) {
            refuse(
                "hidden-files",
                "holds secrets; a shell command can read it, with stand-ins, and only the user can change it",
            )
        } else if files.hiding(real).is_some() || policies::hide(facts, real) || is_secret || is_a_process {
            refuse("hidden-files", "is a hidden file; ask the user for what you need from it")
        } else if is_personal && granted < Some(access) {
            refuse("fs-read", "lies outside the sandbox; ask the user to give the hook --read or --write for it")
        } else if access == Access::Write && (is_protected(facts, boundary, real) || granted == Some(Access::Read)) {
            refuse("protected-files", "is protected; ask the user to change it, or to give the hook --write for it")
        } else {
            Ok(())
        }
    }

    /// The hidden files in a directory that is about to be searched.
    pub(crate) fn hidden_below(&self, directory: &Path) -> Result<Vec<&Path>, Refusal> {
        let files = &self.boundary.files;
        if files.granted(directory).is_none()
            && self.facts.project.home.as_ref().is_some_and(|it| it.starts_with(directory))
        {
            return Err(Refusal::new("fs-read", "that search would read the home directory; search the project"));
        }
        Ok(files.hidden.keys().map(PathBuf::as_path).filter(|path| path.starts_with(directory)).collect())
    }
}
