//! The steps that make a boundary, in order.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::copies::{self, Copied};
use super::{downloads, grants, guards, home, programs, unpacked};
use crate::base::error::Result;
use crate::base::paths::{self, Resolved};
use crate::facts::{Client, Facts, Nesting};
use crate::policy::hosts::HostRule;
use crate::policy::names::{Capability, Network, SandboxMode};
use crate::proxy::{CAN_INSPECT, Upstream};
use crate::redact::StandIns;
use crate::sandbox::{self, Boundary};
use crate::toolchain::selection::Toolchains;
use crate::toolchain::xdg;

/// `cache` is the workspace's own directory for its tools' caches.
pub(crate) fn build(
    facts: &Facts,
    toolchains: &Toolchains,
    cache: Option<&Path>,
    stand_ins: StandIns,
) -> Result<(Boundary, Copied)> {
    if let Some(fault) = &facts.scan.fault {
        return Err(fault.clone());
    }
    let mut boundary = without_paths(facts)?;
    grants::grant_workspace(&mut boundary, facts, toolchains, cache);
    grants::grant_named(&mut boundary, facts)?;
    grants::grant_profiles(&mut boundary, facts, toolchains);
    if let Client::Reviewer(_) = facts.client {
        grants::withdraw_personal(&mut boundary, &facts.project);
    }
    let installations = programs::grant(&mut boundary, facts, toolchains);
    guards::hide(&mut boundary, facts, toolchains);
    guards::pass_over_inherited(&mut boundary, facts, toolchains);
    guards::protect_policy(&mut boundary, facts);
    guards::protect_review_history(&mut boundary, facts);
    guards::protect_git(&mut boundary, facts);
    guards::protect_asked(&mut boundary, facts);
    unpacked::protect(&mut boundary, facts, toolchains);
    guards::close_untrusted_openings(&mut boundary, facts);
    let copied = copies::cover(&mut boundary, facts, toolchains, &installations, stand_ins);
    grants::refuse_planted_links(&boundary, facts)?;
    boundary.services = services(facts, toolchains);
    boundary.lists_above = toolchains.profiles.iter().any(|profile| profile.lists_above);
    boundary.joins_temp = joins_temp(&boundary);
    boundary.private_home = cache.and_then(|cache| home::plan(&boundary, facts, toolchains, cache));
    Ok((boundary, copied))
}

/// The sockets of this machine that clients look for, by the names that they use.
fn services(Facts { project, .. }: &Facts, toolchains: &Toolchains) -> Vec<Resolved> {
    let templates = toolchains.profiles.iter().flat_map(|profile| &profile.services);
    let mut sockets: Vec<_> = templates.filter_map(|template| project.expand(template)).collect();
    let engine = project.variable("DOCKER_HOST").unwrap_or_default();
    sockets.extend(engine.to_str().and_then(|url| url.strip_prefix("unix://")).map(PathBuf::from));
    sockets.retain(|path| path.is_absolute() && path.metadata().is_ok_and(|found| found.file_type().is_socket()));
    sockets.iter().filter_map(|path| paths::resolve(path).ok()).collect()
}

/// The broker does such renames.
fn joins_temp(boundary: &Boundary) -> bool {
    let device = |path: &Path| path.metadata().ok().map(|found| found.dev());
    let Some(workspace) = boundary.workspace.as_ref().filter(|path| boundary.holds_writable_file(path)) else {
        return false;
    };
    device(workspace) == boundary.temp.parent().and_then(device) && !boundary.starts_palisade
}

fn names_palisade(command: &str) -> bool {
    let mut words = command.split(|letter: char| letter.is_whitespace() || "'\"".contains(letter));
    words.any(|word| Path::new(word).ends_with("palisade"))
}

fn without_paths(Facts { request, client, project, cwd, grants, scan, command, .. }: &Facts) -> Result<Boundary> {
    let (mode, net) = (grants.mode.unwrap_or_default(), grants.net.unwrap_or_default());
    let hosts = if net == Network::Loopback { grants.hosts.clone() } else { Vec::new() };
    // With no host granted, the proxy is still how a refused name is learnt.
    let wants_names = grants.has(Capability::PackageInstall) || request.explain || request.fail_on_denial;
    let credentials = if net == Network::None { Vec::new() } else { grants.credentials.clone() };
    // Even on an open network, `fetch` keeps a credential from being used for an upload.
    let fetch = if net == Network::Loopback || !credentials.is_empty() { grants.fetch.clone() } else { Vec::new() };
    let needs_proxy =
        wants_names || !fetch.is_empty() || !credentials.is_empty() || hosts.iter().any(HostRule::needs_proxy);
    let proxy_only_refuses = !needs_proxy && mode.confines() && downloads::are_named_in(&command.text);
    let has_proxy = match mode {
        SandboxMode::Off => false,
        // The command must reach whatever it reaches bare, through a SOCKS proxy too.
        SandboxMode::Observe => Upstream::from_environment().is_usable(),
        SandboxMode::BestEffort | SandboxMode::Required => needs_proxy || proxy_only_refuses,
    };
    // Only the proxy can put a credential in, so it runs for one in any mode.
    let proxy = (has_proxy && net == Network::Loopback) || !credentials.is_empty();
    let has_reason_to_inspect = !fetch.is_empty() || !credentials.is_empty() || mode == SandboxMode::Observe;
    let installs = grants.has(Capability::PackageInstall) && mode.confines();
    let observe = request.explain || mode == SandboxMode::Observe;
    let mut accepted = grants.accept_gap.clone();
    accepted.retain(|protection| mode != SandboxMode::Required && !grants.require.contains(protection));
    Ok(Boundary {
        mode,
        workspace: project.workspace.clone(),
        cwd: cwd.clone(),
        home: project.home.clone().filter(|home| home.is_dir()),
        temp: sandbox::temp_path(project.workspace.as_deref())?,
        net,
        hosts,
        fetch,
        credentials,
        publish: grants.publish.clone(),
        proxy,
        inspects: CAN_INSPECT && proxy && has_reason_to_inspect,
        proposes_fetch: CAN_INSPECT && installs && !downloads::names_an_upload(&command.text),
        proxy_only_refuses,
        max_memory: grants.max_memory,
        max_procs: grants.max_procs,
        observe,
        xdg_directories: if observe { xdg::all(project) } else { Vec::new() },
        mutates_git: grants.has(Capability::GitMutate),
        starts_palisade: names_palisade(&command.text),
        multi_user: grants.multi_user,
        nests: matches!(client, Client::Reviewer(reviewer) if reviewer.nesting == Nesting::Allowed),
        gaps: scan.gaps.clone(),
        accepted,
        ..Boundary::default()
    })
}
