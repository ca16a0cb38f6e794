//! The steps that make a boundary, in order.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::copies::{self, Covering};
use super::toolkit::Toolkit;
use super::{commons, downloads, grants, guards, home, programs, unpacked};
use crate::error::Result;
use crate::policy::hosts::HostRule;
use crate::policy::names::{Capability, Network, SandboxMode};
use crate::proxy::{CAN_INSPECT, Upstream};
use crate::redact::StandIns;
use crate::resolve::{Client, Context, Nesting};
use crate::sandbox::{self, Boundary};
use crate::workspace::paths::{self, Resolved};

/// `cache` is the workspace's own directory for its tools' caches.
pub(crate) fn build(
    context: &Context,
    toolkit: &Toolkit,
    cache: Option<&Path>,
    stand_ins: StandIns,
) -> Result<(Boundary, Covering)> {
    if let Some(fault) = &context.findings.fault {
        return Err(fault.clone());
    }
    let mut boundary = without_paths(context)?;
    grants::grant_workspace(&mut boundary, context, toolkit, cache);
    grants::grant_named(&mut boundary, context)?;
    grants::grant_profiles(&mut boundary, context, toolkit);
    if let Client::Reviewer(_) = context.client {
        grants::withdraw_personal(&mut boundary, &context.place);
    }
    let installations = programs::grant(&mut boundary, context, toolkit);
    guards::hide(&mut boundary, context, toolkit);
    guards::pass_over_inherited(&mut boundary, context, toolkit);
    guards::protect_policy(&mut boundary, context);
    guards::protect_review_history(&mut boundary, context);
    guards::protect_git(&mut boundary, context);
    guards::protect_asked(&mut boundary, context);
    unpacked::protect(&mut boundary, context, toolkit);
    guards::close_untrusted_openings(&mut boundary, context);
    let covering = copies::cover(&mut boundary, context, toolkit, &installations, stand_ins);
    grants::refuse_planted_links(&boundary, context)?;
    boundary.services = services(context, toolkit);
    boundary.lists_above = toolkit.profiles.iter().any(|profile| profile.lists_above);
    boundary.joins_temp = joins_temp(&boundary);
    boundary.private_home = cache.and_then(|cache| home::plan(&boundary, context, toolkit, cache));
    Ok((boundary, covering))
}

/// The sockets of this machine that clients look for, by the names that they use.
fn services(Context { place, .. }: &Context, toolkit: &Toolkit) -> Vec<Resolved> {
    let templates = toolkit.profiles.iter().flat_map(|profile| &profile.services);
    let mut sockets: Vec<_> = templates.filter_map(|template| place.expand(template)).collect();
    let engine = place.variable("DOCKER_HOST").unwrap_or_default();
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

fn without_paths(Context { request, client, place, cwd, grants, findings, command, .. }: &Context) -> Result<Boundary> {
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
        workspace: place.workspace.clone(),
        cwd: cwd.clone(),
        home: place.home.clone().filter(|home| home.is_dir()),
        temp: sandbox::temp_path(place.workspace.as_deref())?,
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
        commons: if observe { commons::all(place) } else { Vec::new() },
        mutates_git: grants.has(Capability::GitMutate),
        starts_palisade: names_palisade(&command.text),
        multi_user: grants.multi_user,
        nests: matches!(client, Client::Reviewer(reviewer) if reviewer.nesting == Nesting::Allowed),
        gaps: findings.gaps.clone(),
        accepted,
        ..Boundary::default()
    })
}
