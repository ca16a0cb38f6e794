//! Whether Palisade may write a file for its caller: only where a run of the same request could, and never a
//! file that later runs would hide or obey.

use std::path::{Path, PathBuf};

use super::{boundary, policies};
use crate::{
    base::{
        error::{Context as _, Result},
        files::CONFIG_FILES,
        paths,
    },
    facts::Facts,
    policy::{
        Check, Refusal,
        capability::{self, Scope},
        names::Capability,
    },
    redact::StandIns,
    sandbox::Boundary,
};

#[must_use]
pub(crate) enum WriteVerdict {
    /// With the real path, which is the one that was judged.
    Allowed(PathBuf),
    Refused(Refusal),
}

/// `path` is absolute. An error is a fault, and no verdict.
pub(crate) fn decide_write(facts: &Facts, path: &Path) -> Result<WriteVerdict> {
    if let Err(refusal) = source(facts).and(facts.vetting.trust.clone()?).and(policies::check(facts)) {
        return Ok(WriteVerdict::Refused(refusal));
    }
    let real = facts.paths.resolve(path).context(|| format!("cannot write {}", path.display()))?.real;
    let mut boundary = boundary::build(facts, &mut StandIns::new(facts.project.scope()))?.boundary;
    if let Err(refusal) = policies::hold(&mut boundary.files, facts) {
        return Ok(WriteVerdict::Refused(refusal));
    }

    let named = if real == paths::normalize(path) {
        real.display().to_string()
    } else {
        format!("{}, where {} leads,", real.display(), path.display())
    };
    let (rule, fault) = if !real.starts_with(facts.project.scope()) {
        ("fs-write", "is outside the workspace; give a file in it")
    } else if policies::hide(facts, &real) {
        ("hidden-files", "is hidden by a policy, which no option lifts")
    } else if boundary.files.hiding(&real).is_some() || facts.scan.would_hide(&real, facts.paths.kind(&real).is_some())
    {
        ("hidden-files", "is a hidden file; if you mean it, pass --unhide")
    } else if is_protected(facts, &boundary, &real) {
        ("protected-files", "is a protected file; change it yourself")
    } else if !boundary.files.holds_writable_file(&real) {
        ("fs-write", "is in a read-only workspace; if you mean it, pass --write")
    } else {
        return Ok(WriteVerdict::Allowed(real));
    };
    Ok(WriteVerdict::Refused(Refusal::new(rule, format!("{named} {fault}"))))
}

/// The operator needs no rule for the workspace, as in a run. Nobody else can be given one.
fn source(Facts { request, project, .. }: &Facts) -> Check {
    let source = request.stated_source();
    if source.is_trusted() {
        return Ok(());
    }
    capability::decide(&[], source, Capability::FsWrite, &Scope::default(), project.scope())
}

/// A sandbox can only name a protected file that appears. Here it is refused.
pub(super) fn is_protected(facts: &Facts, boundary: &Boundary, real: &Path) -> bool {
    let Facts { project, scan, .. } = facts;
    let inside = real.strip_prefix(project.scope()).unwrap_or(real);
    boundary.files.protecting(real).is_some()
        || real.ancestors().any(|above| boundary.files.watched.contains_key(above))
        || inside.iter().any(|name| name == ".git")
        || inside.ancestors().any(|above| CONFIG_FILES.iter().any(|config| above.ends_with(config)))
        || real.starts_with(&project.state.path)
        || scan.would_protect(real, facts.may_arm(real))
}
