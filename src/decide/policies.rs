//! Refuses what a run asks for beyond its policies.

use std::path::{Path, PathBuf};

use crate::base::glob::Patterns;
use crate::base::paths;
use crate::facts::Facts;
use crate::policy::limits::PolicyLimits;
use crate::policy::{Check, Refusal};
use crate::toolchain::profile::is_listed;

pub(crate) fn check(facts: &Facts) -> Check {
    for policy in &facts.project.layers.policies {
        let excess = policy.excess(&facts.grants).or_else(|| variable(policy, facts));
        if let Some((option, rule)) = excess.or_else(|| opening(policy, facts)) {
            let cause = format!("the run asks for {option}, and the policy {} {rule}", policy.file.display());
            return Err(Refusal::new("policy", format!("{cause}; `palisade check` shows which layer asks")));
        }
    }
    Ok(())
}

fn variable(policy: &PolicyLimits, Facts { grants, .. }: &Facts) -> Option<(String, String)> {
    let passed = grants.env.iter().filter(|grant| grant.value.is_none() && !grant.name.contains(['*', '?']));
    let with_login = grants.credentials.iter().map(|rule| &rule.name);
    let mut names = passed.map(|grant| &grant.name).chain(&grants.secrets).chain(with_login);
    let name = names.find(|name| is_listed(&policy.grants.withhold, name))?;
    Some((format!("the variable {name}"), "withholds it".into()))
}

/// A grant would reopen part of what is hidden or protected.
fn opening(policy: &PolicyLimits, Facts { project, grants, scan, .. }: &Facts) -> Option<(String, String)> {
    let (mut hidden, mut protected) = (Patterns::default(), Patterns::default());
    let base = project.workspace.as_deref().unwrap_or(&project.origin);
    // The search has compiled the same patterns.
    hidden.add(&policy.grants.hide, base).and(protected.add(&policy.grants.protect, base)).ok()?;
    let is_hidden = |path: &Path| hidden.matching(path).is_some();
    let is_protected = |path: &Path| {
        protected.matching(path).is_some()
            || (policy.grants.protects_auto_run() && scan.found.auto_run.matches.contains(path))
            || (!policy.grants.profiles.is_empty() && path == base)
    };
    let first = |named: &[PathBuf], is_closed: &dyn Fn(&Path) -> bool| {
        named.iter().find(|path| paths::real(path).ancestors().any(is_closed)).map(|path| path.display().to_string())
    };
    for (flag, named) in [("--read", &grants.read), ("--write", &grants.write)] {
        if let Some(path) = first(named, &is_hidden) {
            return Some((format!("{flag} {path}"), "hides that".into()));
        }
    }
    first(&grants.write, &is_protected).map(|path| (format!("--write {path}"), "protects that".into()))
}
