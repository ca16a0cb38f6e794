//! The steps that make a boundary, in order.

use crate::{
    policy::names::{Network, Protection},
    sandbox::Access,
};
use std::path::{Path, PathBuf};

use super::{copies, grants, guards, home, network};
use crate::{
    base::{error::Result, fix::Message, lookup::Kind, paths::Resolved},
    facts::{Client, Directories, Facts, Nesting},
    policy::names::{Capability, SandboxMode},
    redact::StandIns,
    sandbox::{Boundary, Files, Options, ResourceLimits},
    toolchain::xdg,
};

pub(crate) struct Built {
    pub boundary: Boundary,
    /// Those of the facts, and more that are to be protected.
    pub directories: Directories,
    /// What could not be shown as it is outside.
    pub warnings: Vec<Message>,
}

/// The copies' stand-ins are added to `stand_ins`.
pub(crate) fn build(facts: &Facts, stand_ins: &mut StandIns) -> Result<Built> {
    if let Some(fault) = &facts.fault {
        return Err(fault.clone());
    }
    let (options, mut directories) = (options(facts), facts.directories.clone());
    let mut files = without_grants(facts, &options)?;
    guards::hide_system_secrets(&mut files, facts);
    grants::grant_workspace(&mut files, facts);
    grants::grant_named(&mut files, facts)?;
    grants::grant_profiles(&mut files, facts);
    if let Client::Reviewer(_) = facts.client {
        grants::withdraw_personal(&mut files, &facts.project);
    }
    grants::grant_programs(&mut files, facts);
    grants::grant_repository(&mut files, facts);
    grants::grant_tmp(&mut files, facts);

    guards::hide(&mut files, facts);
    guards::pass_over_inherited(&mut files, facts);
    guards::protect_policy(&mut files, facts, &mut directories);
    guards::protect_harness(&mut files, facts, &mut directories);
    guards::protect_review_history(&mut files, facts);
    guards::protect_git(&mut files, facts);
    guards::protect_asked(&mut files, facts);
    guards::close_untrusted_openings(&mut files, facts);
    let warnings = copies::cover(&mut files, facts, stand_ins);
    guards::guard_other_names(&mut files, facts);
    grants::refuse_planted_links(&files, facts)?;

    adopt(&mut files, facts);
    if facts.engine.as_ref().is_some_and(|engine| !engine.is_rootless) && facts.grants.net != Some(Network::Open) {
        let reason = "a container can reach the services that listen on all of this machine's addresses";
        files.gaps.push((Protection::HostSockets, reason.into()));
    }
    files.private_home = home::plan(&files, facts);
    let limits = ResourceLimits { max_memory: facts.grants.max_memory, max_procs: facts.grants.max_procs };
    Ok(Built { boundary: Boundary { files, network: network::plan(facts), limits, options }, directories, warnings })
}

/// Makes up for what a mount tree lacks.
fn adopt(files: &mut Files, Facts { owner_checked, toolchains, paths, .. }: &Facts) {
    for (path, copy) in owner_checked {
        if files.granted(path) == Some(Access::Read) && files.hiding(path).is_none() {
            files.adopted.push((path.clone(), copy.clone()));
        }
    }
    let built_in = toolchains.profiles.iter().filter(|profile| profile.is_built_in);
    for path in built_in.flat_map(|profile| &profile.empty_directories).map(Path::new) {
        if let Ok(found) = paths.resolve(path)
            && paths.is_directory(&found.real)
            && files.granted(&found.real).is_none()
        {
            files.empty_directories.push(found);
        }
    }
}

fn options(Facts { request, client, grants, .. }: &Facts) -> Options {
    let mode = grants.mode.unwrap_or_default();
    let mut accepted = grants.accept_gap.clone();
    accepted.retain(|protection| mode != SandboxMode::Required && !grants.require.contains(protection));
    Options {
        mode,
        accepted,
        observe: request.explain || request.needs_denials || mode == SandboxMode::Observe,
        dry_run: None,
        mutates_git: grants.has(Capability::GitMutate),
        multi_user: grants.multi_user,
        nests: matches!(client, Client::Reviewer(reviewer) if reviewer.nesting == Nesting::Allowed),
    }
}

fn without_grants(facts: &Facts, options: &Options) -> Result<Files> {
    let Facts { project, paths, .. } = facts;
    let home = project.home.as_deref();
    Ok(Files {
        workspace: project.workspace.clone(),
        cwd: facts.cwd.clone(),
        home: home.filter(|home| paths.is_directory(home)).map(PathBuf::from),
        temp: facts.temp.clone()?,
        lists_above: facts.toolchains.profiles.iter().any(|profile| profile.lists_above),
        gaps: facts.scan.gaps.clone(),
        xdg_directories: if options.observe { xdg::all(home, &project.variables, paths) } else { Vec::new() },
        services: services(facts),
        ..Files::default()
    })
}

/// The sockets of this machine that clients look for, by the names that they use.
fn services(Facts { project, toolchains, paths, .. }: &Facts) -> Vec<Resolved> {
    let templates = toolchains.profiles.iter().flat_map(|profile| &profile.services);
    let mut sockets: Vec<_> = templates.filter_map(|template| project.expand(template)).collect();
    let engine = project.variable("DOCKER_HOST").unwrap_or_default();
    sockets.extend(engine.to_str().and_then(|url| url.strip_prefix("unix://")).map(PathBuf::from));
    sockets.retain(|path| path.is_absolute() && paths.kind(path) == Some(Kind::Socket));
    sockets.iter().filter_map(|path| paths.resolve(path).ok()).collect()
}
