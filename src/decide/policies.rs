//! Holds a run against its policies: first what it asks for, and then the boundary that came of it.

use std::path::{Path, PathBuf};

use crate::{
    base::{
        glob::{has_wildcard, is_listed},
        patterns::Patterns,
    },
    facts::Facts,
    policy::{Check, Refusal, limits::PolicyLimits},
    sandbox::{Access, Files, Origin, Secrecy},
};

/// Refuses the options that are beyond a policy.
pub(crate) fn check(facts: &Facts) -> Check {
    for policy in &facts.project.layers.policies {
        if let Some((option, rule)) = policy.excess(&facts.grants) {
            return Err(refusal(policy, &option, &rule));
        }
        if let Some(name) = withheld_variable(policy, facts) {
            return Err(refusal(policy, &format!("the variable {name}"), "withholds it"));
        }
        let closed = Closed::by(policy, facts);
        let grants = &facts.grants;
        for (flag, named, access) in [("--read", &grants.read, Access::Read), ("--write", &grants.write, Access::Write)]
        {
            for path in named {
                let real = facts.paths.real(path);
                if let Some(rule) = closed.forbids(&real, access).or(closed.caps(&real, access)) {
                    return Err(refusal(policy, &format!("{flag} {}", path.display()), rule));
                }
            }
        }
    }
    Ok(())
}

/// Leaves no grant that reopens what a policy hides or protects. One that Palisade would have made by itself is
/// dropped, and any other is refused.
pub(super) fn hold(files: &mut Files, facts: &Facts) -> Check {
    for policy in &facts.project.layers.policies {
        let closed = Closed::by(policy, facts);
        for grant in files.grants.iter() {
            let is_asked_for = matches!(grant.origin, Origin::ProfileFile(_) | Origin::Named(_));
            let cap = closed.caps(&grant.path, grant.access).filter(|_| is_asked_for);
            let Some(rule) = closed.forbids(&grant.path, grant.access).or(cap) else { continue };
            let asker = match &grant.origin {
                Origin::Palisade | Origin::Toolchain | Origin::Argument => continue,
                Origin::Workspace => "as its workspace".into(),
                Origin::ProfileFile(file) => format!("in the profile {file}"),
                Origin::GitMutate => "for git.mutate".into(),
                Origin::Named(_) => "by name".into(),
            };
            return Err(refusal(policy, &format!("{} {asker}", grant.path.display()), rule));
        }
        let is_offered = |origin: &Origin| matches!(origin, Origin::Toolchain | Origin::Argument);
        files.grants.retain(|it| !is_offered(&it.origin) || closed.forbids(&it.path, it.access).is_none());
        files.grants.retain(|it| it.origin != Origin::Argument || closed.caps(&it.path, it.access).is_none());
        if let Some(tmp) = &mut files.tmp {
            tmp.hosts_names.retain(|name| closed.caps(name, Access::Write).is_none());
        }
    }
    Ok(())
}

/// Whether a policy hides the real `path`, which need not exist.
pub(super) fn hide(facts: &Facts, path: &Path) -> bool {
    facts.project.layers.policies.iter().any(|policy| Closed::by(policy, facts).hidden.cover(path))
}

fn refusal(policy: &PolicyLimits, asked: &str, rule: &str) -> Refusal {
    let cause = format!("the run asks for {asked}, and the policy {} {rule}", policy.file.display());
    Refusal::new("policy", format!("{cause}; `palisade check` shows which layer asks"))
}

fn withheld_variable<'a>(policy: &PolicyLimits, Facts { grants, .. }: &'a Facts) -> Option<&'a String> {
    let passed = grants.env.iter().filter(|grant| grant.value.is_none() && !has_wildcard(&grant.name));
    let with_login = grants.credentials.iter().map(|rule| &rule.name);
    let mut names = passed.map(|grant| &grant.name).chain(&grants.secrets).chain(with_login);
    names.find(|name| is_listed(&policy.grants.withhold, name))
}

/// What one policy keeps from every run.
struct Closed<'a> {
    policy: &'a PolicyLimits,
    facts: &'a Facts,
    hidden: Patterns,
    protected: Patterns,
}

impl<'a> Closed<'a> {
    fn by(policy: &'a PolicyLimits, facts: &'a Facts) -> Self {
        let project = &facts.project;
        let (base, home) = (project.workspace.as_deref().unwrap_or(&project.origin), project.home.as_deref());
        let (mut hidden, mut protected) = (Patterns::default(), Patterns::default());
        // The scan has compiled the same patterns, so neither can fail.
        let _ = hidden.add(&policy.grants.hide, base, home);
        let _ = protected.add(&policy.grants.protect, base, home);
        Self { policy, facts, hidden, protected }
    }

    /// How the policy's ceilings rule out this `access` to the real `path`. They do not bind the workspace.
    fn caps(&self, path: &Path, access: Access) -> Option<&'static str> {
        let PolicyLimits { grants, lists_reads, lists_writes, .. } = self.policy;
        // A command could have planted a link in the workspace, on the way to a ceiling.
        let scope = self.facts.project.scope();
        let holds_it = |ceiling: &PathBuf| {
            self.facts
                .paths
                .resolve(ceiling)
                .is_ok_and(|it| path.starts_with(&it.real) && !it.escapes_through_link_in(scope))
        };
        if path.starts_with(scope) || grants.write.iter().any(holds_it) {
            None
        } else if access == Access::Write && *lists_writes {
            Some("does not list that under `write`")
        } else {
            (*lists_reads && !grants.read.iter().any(holds_it)).then_some("does not list that under `read`")
        }
    }

    /// What the policy does that this `access` to the real `path` would undo.
    fn forbids(&self, path: &Path, access: Access) -> Option<&'static str> {
        let (grants, scan) = (&self.policy.grants, &self.facts.scan);
        // A pattern can name the path through a link.
        let is_its_own = |secrecy: &Secrecy| matches!(secrecy, Secrecy::Pattern(text) if grants.hide.contains(text));
        let mut named = scan.hidden.iter().filter(|(found, secrecy)| is_its_own(secrecy) && !scan.is_found(found));
        if self.hidden.cover(path) || named.any(|(found, _)| path.starts_with(self.facts.paths.real(found))) {
            return Some("hides that");
        }
        let is_auto_run = || path.ancestors().any(|above| scan.found.auto_run.matches.contains(above));
        // A policy's only profile is `read-only`.
        let is_read_only = !grants.profiles.is_empty() && path.starts_with(self.facts.project.scope());
        let is_protected = is_read_only || self.protected.cover(path) || (grants.protects_auto_run() && is_auto_run());
        (access == Access::Write && is_protected).then_some("protects that")
    }
}
