//! What tells one check from another, and what would make it another command than its config defines.

use std::path::Path;

use crate::{
    audit::evidence::Definition,
    base::{glob::matches, store},
    config::request::Target,
    facts::{Facts, Project},
    policy::{
        command::{Command, Run},
        grants::Grants,
    },
};

/// Test runners and hook managers leave work out for these, wherever they are set.
const SKIPPING_VARIABLES: [&str; 3] = ["SKIP", "SKIP_TEST*", "SKIP_*_TESTS"];
const SELECTING_OPTIONS: [&str; 6] = ["-k", "-m", "--deselect", "--ignore", "--lf", "--last-failed"];

pub(super) fn name(Facts { request, project, cwd, .. }: &Facts) -> String {
    let mut text = request.target.text();
    if !matches!(request.target, Target::Named(..)) {
        for grant in &request.grants.env {
            if let Some(value) = &grant.value {
                text = format!("{}={} {text}", grant.name, value.display());
            }
        }
    }
    match (&request.target, &request.package, cwd.strip_prefix(project.scope())) {
        (Target::Named(..), Some(package), _) => format!("{text} (in {package})"),
        (_, _, Ok(inside)) if inside != Path::new("") => format!("{text} (in {})", inside.display()),
        _ => text,
    }
}

pub(super) fn of(Facts { request, project, command, .. }: &Facts) -> Option<Definition> {
    let configured = command.configured.as_ref().filter(|_| matches!(request.target, Target::Named(..)))?;
    let digest = digest_of(configured, project);
    Some(Definition { name: configured.name.clone(), package: request.package.clone(), digest })
}

/// It is the same in every checkout.
pub(crate) fn digest_of(command: &Command, project: &Project) -> String {
    let runs = command.runs.iter().map(|run| match run {
        Run::Text(text) => vec![text.trim().to_owned()],
        Run::Argv(argv) => [&[String::new()], &argv[..]].concat(),
    });
    let grants = project.config.grants_for(Some(command), project.scope());
    let values: Vec<_> = grants.env.iter().filter_map(|grant| Some(grant.value.as_ref()?.to_string_lossy())).collect();
    let whole = serde_json::json!([runs.collect::<Vec<_>>(), steering(&grants), values]);
    store::digest(whole.to_string().as_bytes())
}

/// The settings that change what a command does, and not only what it may reach.
fn steering(grants: &Grants) -> Vec<String> {
    let mut steering = Grants { hide: grants.hide.clone(), withhold: grants.withhold.clone(), ..Grants::default() };
    steering.env.extend(grants.env.iter().filter(|grant| grant.value.is_some()).cloned());
    for file in grants.profile_files() {
        steering.profiles.extend(file.file_name().map(|name| name.to_string_lossy().into_owned()));
    }
    steering.as_flags()
}

/// Why a pass of this run would not be one of the check.
pub(super) fn departure(facts: &Facts) -> Option<String> {
    let Facts { request, project, grants, flags, .. } = facts;
    let mode = grants.mode.unwrap_or_default();
    if !mode.confines() {
        return Some(format!("it ran with --sandbox {mode}"));
    }
    if let (Target::Named(..), Some(flag)) = (&request.target, steering(flags).first()) {
        return Some(format!("it ran with {flag}, which its definition lacks; move that to the config"));
    }
    for (name, value) in &project.variables {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let skips =
            SKIPPING_VARIABLES.iter().any(|glob| matches(glob, &name)) && !matches!(&*value, "" | "0" | "false");
        let is_selecting = |word: &str| SELECTING_OPTIONS.iter().any(|option| word.starts_with(option));
        let selects = name == "PYTEST_ADDOPTS" && value.split_whitespace().any(is_selecting);
        if (skips || selects) && !grants.env.iter().any(|grant| grant.name == name) {
            return Some(format!("{name} was set, which leaves tests out; unset it, or name it in the config's `env`"));
        }
    }
    None
}
