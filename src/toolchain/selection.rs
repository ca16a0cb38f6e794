//! Chooses the profiles for a command, by the programs that it starts and the files around it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::profile::{BUILT_IN, BuiltIn, Profile};
use crate::{
    base::{
        error::Result,
        files::read_start,
        glob::{has_wildcard, is_listed, matches},
        lookup::PathTable,
        programs::SearchPath,
        variables::Variables,
    },
    config::Config,
};

/// What the choice of toolchains depends on. All paths are real.
pub(crate) struct Needs<'a> {
    /// The words of each command that the request is sure to start, behind wrappers too.
    pub commands: &'a [Vec<String>],
    /// The programs that Palisade itself will execute, and those that a client brings along.
    pub programs: Vec<PathBuf>,
    /// What `--profile` names.
    pub chosen: &'a [String],
    pub config: &'a Config,
    pub variables: &'a Variables,
    pub workspace: Option<&'a Path>,
    /// The workspace, or else a path that holds nothing.
    pub scope: &'a Path,
    pub cwd: &'a Path,
    pub has_repository: bool,
    /// Whether the run has `--install`.
    pub installs: bool,
    pub private_cache: Option<PathBuf>,
    pub paths: &'a PathTable,
}

#[derive(Default)]
pub(super) struct Selection {
    /// `base` comes first.
    pub profiles: Vec<Profile>,
    /// For a command that can start anything, the names of the files that could be markers.
    pub nearby: BTreeSet<String>,
}

pub(super) fn select(needs: &Needs<'_>, path: &SearchPath) -> Result<Selection> {
    let mut named = Vec::new();
    for name in needs.chosen {
        if name.starts_with('/') {
            named.push(Profile::parse(name, &needs.config.profile_file(name.as_ref())?)?);
        } else if name != "base" {
            named.push(BuiltIn::named(name)?.load()?);
        }
    }
    let base = BuiltIn::named("base")?.load()?;
    let programs: Vec<_> = needs.commands.iter().filter_map(|words| words.first()).collect();
    let starts_anything = programs.iter().any(|program| can_start_anything(program, &base, needs.cwd));
    let mut selection = Selection { profiles: vec![base], ..Selection::default() };

    // Naming a toolchain's profile replaces detection; git belongs to every project, and a browser to no toolchain.
    let detects = !needs.chosen.iter().any(|name| name == "base")
        && !named.iter().any(|profile| profile.is_built_in && !profile.tools.is_empty());
    let nearby = names_nearby(needs);
    for built_in in BUILT_IN {
        let is_candidate = match built_in.name {
            "base" | "read-only" => false,
            name if needs.chosen.iter().any(|each| each == name) => false,
            name => detects || name == "git" || (name == "browser" && !named.is_empty()),
        };
        if !is_candidate {
            continue;
        }
        let is_its_own = |name| is_listed(built_in.tools, name) || is_listed(built_in.programs, name);
        let is_typed = programs.iter().any(|program| is_its_own(last_name(program)));
        let is_installed = || built_in.tools.iter().any(|tool| path.find_installed(tool, needs.scope).is_some());
        let is_wanted = is_typed || (starts_anything && is_installed());
        if !is_wanted && !is_marked(built_in, &nearby, needs) {
            continue;
        }
        selection.profiles.push(built_in.load()?);
    }
    if starts_anything {
        selection.nearby = nearby;
    }
    selection.profiles.extend(named);
    Ok(selection)
}

pub(super) fn last_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether it is a shell, `make`, a script or the like.
fn can_start_anything(program: &str, base: &Profile, cwd: &Path) -> bool {
    is_listed(&base.launchers, last_name(program))
        || (program.contains('/') && read_start(&cwd.join(program), 2).is_none_or(|start| start == b"#!"))
}

/// The names in the directories from the current one up to the workspace's root.
fn names_nearby(needs: &Needs<'_>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let Some(workspace) = needs.workspace else { return names };
    let below = needs.cwd.ancestors().take_while(|above| above.starts_with(workspace) && *above != workspace);
    for directory in below.chain([workspace]) {
        for name in needs.paths.list(directory) {
            names.extend(name.into_string());
        }
    }
    names
}

fn is_marked(profile: &BuiltIn, nearby: &BTreeSet<String>, needs: &Needs<'_>) -> bool {
    let is_there = |marker: &&str| {
        nearby.contains(*marker) || (has_wildcard(marker) && nearby.iter().any(|name| matches(marker, name)))
    };
    (profile.name == "git" && needs.has_repository) || profile.markers.iter().any(is_there)
}
