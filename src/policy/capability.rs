//! Capability rules: what they admit, and which grants they become.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use super::{
    Refusal,
    grants::Grants,
    hosts::{self, HostRule},
    names::{Capability, Source},
    syntax::{self, Script, Step, When},
};
use crate::base::paths::{absolute, resolve};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CapabilityRule {
    pub capability: Capability,
    /// As typed: relative ones start at the workspace.
    pub paths: Vec<PathBuf>,
    /// Word prefixes. With none, the rule holds for every command.
    pub commands: Vec<String>,
    pub secrets: Vec<String>,
    pub hosts: Vec<HostRule>,
}

impl From<Capability> for CapabilityRule {
    fn from(capability: Capability) -> Self {
        Self { capability, paths: vec![], commands: vec![], secrets: vec![], hosts: vec![] }
    }
}

/// What a capability is wanted for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    /// A `run` string; an argv is given through [`syntax::quote`].
    pub command: Option<String>,
    pub paths: Vec<PathBuf>,
    /// `HOST[:PORT]` or URLs.
    pub hosts: Vec<String>,
    pub secrets: Vec<String>,
    /// Only approvals look at it.
    pub tool: Option<String>,
}

/// The one list of a rule that scopes a capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScopedBy {
    Paths,
    Hosts,
    Secrets,
    Commands,
}

impl ScopedBy {
    pub(crate) fn of(capability: Capability) -> Self {
        match capability {
            Capability::FsRead | Capability::FsWrite | Capability::ArtifactPersist => Self::Paths,
            Capability::Network => Self::Hosts,
            Capability::SecretEnv => Self::Secrets,
            _ => Self::Commands,
        }
    }

    pub(crate) fn key(self) -> &'static str {
        ["paths", "hosts", "secrets", "commands"][self as usize]
    }
}

/// Denies whatever no rule allows. `command.execute` alone is granted by the switch for commands,
/// which the caller checks first; its rules only narrow it.
pub(crate) fn decide(
    rules: &[CapabilityRule],
    source: Source,
    capability: Capability,
    scope: &Scope,
    workspace: &Path,
) -> Result<(), Refusal> {
    if !source.is_trusted() {
        let reason = format!("the untrusted source `{source}` cannot grant {capability}");
        return Err(Refusal::new("source", reason + "; the operator has to ask for it"));
    }
    let script = scope.command.as_deref().map(syntax::parse).transpose()?;
    let rules: Vec<_> = rules.iter().filter(|rule| rule.capability == capability).collect();
    let is_execute = capability == Capability::CommandExecute;
    if rules.is_empty() && !is_execute {
        let reason = format!("{capability} is denied by default policy; add an allow rule for it");
        return Err(Refusal::new("capability", reason));
    }
    let scoped_by = ScopedBy::of(capability);
    let key = scoped_by.key();
    let needs = |missing: bool| match missing {
        true => Err(Refusal::new("capability", format!("{capability} needs {key}; name them"))),
        false => Ok(()),
    };
    let outsider = match scoped_by {
        ScopedBy::Paths => {
            needs(scope.paths.is_empty())?;
            path_outside(&rules, &scope.paths, workspace)
        }
        ScopedBy::Secrets => {
            needs(scope.secrets.is_empty())?;
            let listed = || rules.iter().flat_map(|rule| &rule.secrets);
            let unlisted = |name: &&String| !listed().any(|each| each.eq_ignore_ascii_case(name));
            scope.secrets.iter().find(unlisted).cloned()
        }
        ScopedBy::Hosts => {
            needs(scope.hosts.is_empty())?;
            let listed: Vec<_> = rules.iter().flat_map(|rule| rule.hosts.clone()).collect();
            for host in &scope.hosts {
                destination(&listed, host)?;
            }
            None
        }
        ScopedBy::Commands => {
            let any = admit_any_command(&rules);
            needs(script.is_none() && (is_execute || !any))?;
            script.filter(|_| !any).and_then(|script| step_outside(&rules, &script))
        }
    };
    outsider.map_or(Ok(()), |outsider| Err(unlisted(capability, &outsider)))
}

/// Where a host or a URL leads, if `listed` grants it.
pub(crate) fn destination(listed: &[HostRule], host: &str) -> Result<hosts::Destination, Refusal> {
    let scheme = if host.contains("://") { "" } else { "https://" };
    hosts::check_url(listed, &format!("{scheme}{host}"))
}

/// Holds every step of `script` to the `command.execute` rules, if there are any.
pub(crate) fn check_steps(rules: &[CapabilityRule], script: &Script) -> Result<(), Refusal> {
    let capability = Capability::CommandExecute;
    let rules: Vec<_> = rules.iter().filter(|rule| rule.capability == capability).collect();
    let outsider = if admit_any_command(&rules) { None } else { step_outside(&rules, script) };
    outsider.map_or(Ok(()), |step| Err(unlisted(capability, &step)))
}

fn admit_any_command(rules: &[&CapabilityRule]) -> bool {
    rules.is_empty() || rules.iter().any(|rule| rule.commands.is_empty())
}

fn unlisted(capability: Capability, outsider: &str) -> Refusal {
    let key = ScopedBy::of(capability).key();
    let reason = format!("no {capability} rule allows `{outsider}`; add it to a rule's {key}");
    Refusal::new("capability", reason)
}

/// The first path that really lies under no root. A root behind a plantable link counts for nothing.
fn path_outside(rules: &[&CapabilityRule], paths: &[PathBuf], workspace: &Path) -> Option<String> {
    let lead = |path: &Path| resolve(&absolute(path, workspace)).ok();
    let real_workspace = lead(workspace).map_or(workspace.to_owned(), |found| found.real);
    let roots = rules.iter().flat_map(|rule| &rule.paths).filter_map(|root| lead(root));
    let roots: Vec<_> = roots.filter(|root| !root.escapes_through_link_in(&real_workspace)).collect();
    paths.iter().find_map(|path| match lead(path) {
        Some(path) if roots.iter().any(|root| path.real.starts_with(&root.real)) => None,
        Some(path) => Some(path.real.display().to_string()),
        None => Some(path.display().to_string()),
    })
}

/// The first step that no listed command covers. A listed chain covers the same chain.
fn step_outside(rules: &[&CapabilityRule], script: &Script) -> Option<String> {
    let steps = joined_steps(script);
    let mut covered = vec![false; steps.len()];
    let listed = rules.iter().flat_map(|rule| &rule.commands);
    for allowed in listed.filter_map(|text| syntax::parse(text).ok()) {
        let allowed = joined_steps(&allowed);
        let Some(last) = allowed.len().checked_sub(1) else { continue };
        for (start, window) in steps.windows(allowed.len()).enumerate() {
            let same_joins = (1..=last).all(|index| window[index].0 == allowed[index].0);
            let same_steps = (0..last).all(|index| window[index].1 == allowed[index].1);
            if same_joins && same_steps && begins_with(window[last].1, allowed[last].1) {
                covered[start..=start + last].fill(true);
            }
        }
    }
    covered.iter().position(|covered| !covered).map(|index| steps[index].1.to_string())
}

/// Each step with what joins it to the one before; `None` is a pipe.
fn joined_steps(script: &Script) -> Vec<(Option<When>, &Step)> {
    let pipelines = script.pipelines.iter();
    pipelines
        .flat_map(|pipeline| {
            let steps = pipeline.steps.iter().enumerate();
            steps.map(|(index, step)| ((index == 0).then_some(pipeline.when), step))
        })
        .collect()
}

/// A leading `NAME=value` can change what a program does, so it has to be listed too.
fn begins_with(step: &Step, allowed: &Step) -> bool {
    step.env == allowed.env && step.words.starts_with(&allowed.words) && step.redirects.starts_with(&allowed.redirects)
}

/// What `rules` open in the sandbox. A rule that holds only for some commands opens nothing.
pub(crate) fn grants(rules: &[CapabilityRule], workspace: &Path) -> Grants {
    let mut grants = Grants::default();
    for rule in rules {
        let paths = rule.paths.iter().map(|path| absolute(path, workspace));
        match rule.capability {
            Capability::FsRead => grants.read.extend(paths),
            Capability::FsWrite => grants.write.extend(paths),
            Capability::Network => grants.hosts.extend_from_slice(&rule.hosts),
            Capability::SecretEnv => grants.secrets.extend(rule.secrets.iter().flat_map(|name| spellings(name))),
            Capability::CommandExecute | Capability::ArtifactPersist => {}
            unscoped if rule.commands.is_empty() => grants.capabilities.push(unscoped),
            _ => {}
        }
    }
    grants
}

/// The variables that a secret's name stands for, since rules ignore case.
fn spellings(name: &str) -> Vec<String> {
    let set = std::env::vars_os().filter_map(|(set, _)| set.into_string().ok());
    let found: Vec<_> = set.filter(|set| set.eq_ignore_ascii_case(name)).collect();
    if found.is_empty() { vec![name.to_owned()] } else { found }
}
