//! The last check before a step starts, once its globs are expanded.

use std::{env, ffi::OsString, path::PathBuf};

use crate::{
    base::programs::SearchPath,
    facts::{Facts, excuses},
    policy::{denylist, syntax::Step},
    sandbox::Unstarted,
};

/// Returns the file that the step will execute.
pub(super) fn admit(facts: &Facts, step: &Step, argv: &[OsString]) -> Result<PathBuf, Unstarted> {
    let Facts { project, cwd, grants, .. } = facts;
    if step.words.iter().any(|word| word.glob.is_some()) && !excuses(facts, argv) {
        denylist::check(argv, &project.config.deny, &facts.lifted_rules()).map_err(Unstarted::Refused)?;
    }
    let name = argv.first().ok_or(Unstarted::NotOnPath)?;
    if name.as_encoded_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let assigned = step.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value);
    let path = match assigned.or(grants.literal("PATH")) {
        Some(value) => SearchPath(env::split_paths(value).map(|directory| cwd.join(directory)).collect()),
        None => facts.toolchains.path.clone(),
    };
    let text = name.to_string_lossy();
    let guarded = denylist::has_rules_for(&text) || project.config.deny.iter().any(|rule| rule.program == text);
    let found = path.find(name, project.scope(), guarded).or_else(|| path.find_unusable(name, project.scope()));
    found.ok_or(Unstarted::NotOnPath)
}
