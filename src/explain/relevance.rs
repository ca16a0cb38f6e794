//! How likely a refusal is to matter.

use crate::{base::glob::is_listed, sandbox::TMP};
use std::path::Path;

use super::credentials::is_credential;
use crate::{
    base::paths,
    facts::KnownPaths,
    sandbox::{Access, Attempt, Boundary, DenialEvent, Secrecy, Target},
};

/// These look at every file, whatever it is.
const WALKERS: [&str; 11] = ["ls", "git", "find", "du", "tree", "rg", "grep", "fd", "tar", "rsync", "eza"];

#[derive(PartialEq)]
pub(super) enum Relevance {
    /// Tools try this, and do without.
    Harmless,
    /// Worth showing only when nothing clearer explains a failure.
    Faint,
    Clear,
}

pub(super) fn of(event: &DenialEvent, boundary: &Boundary, known: &KnownPaths) -> Relevance {
    let dry_run = !boundary.options.mode.confines();
    let (path, attempt) = match &event.target {
        Target::File(path, attempt) => (path, *attempt),
        // Tools try the next name, as Xvfb does.
        Target::Taken(_) => return Relevance::Faint,
        Target::Unsupported(_) => return Relevance::Faint,
        Target::Other(what) if what.starts_with("/proc/") => return Relevance::Faint,
        // Tools try UDP to rank addresses.
        Target::Udp if !dry_run => return Relevance::Faint,
        _ => return Relevance::Clear,
    };
    if is_probe(path, &event.program, boundary, known)
        || (dry_run && (is_redirected(path, attempt, known) || is_a_cache_in_tmp(path)))
    {
        return Relevance::Harmless;
    }
    let is_common = boundary.files.xdg_directories.iter().any(|common| common.starts_with(path));
    let leads_to_a_probe = known.probes.iter().any(|probe| probe.starts_with(path));
    match attempt {
        _ if leads_to_a_probe && event.operation == "create" && !dry_run => Relevance::Faint,
        Attempt::Look if is_hidden_in_project(path, boundary) => match WALKERS.contains(&&*event.program) {
            true => Relevance::Faint,
            false => Relevance::Clear,
        },
        Attempt::Look if boundary.files.leads_to_a_grant(path) || is_common => Relevance::Harmless,
        Attempt::Look if leads_to_a_probe => Relevance::Harmless,
        Attempt::Look if known.previous_directory.as_ref() == Some(path) && event.program.ends_with("sh") => {
            Relevance::Harmless
        }
        // A run that passed gives no sign of which look mattered.
        Attempt::Look if dry_run && !is_credential(path, known) => Relevance::Clear,
        Attempt::Look => Relevance::Faint,
        // Tools look for settings in every directory above the workspace.
        Attempt::Read if boundary.files.leads_to_a_grant(path) && !dry_run => Relevance::Faint,
        // A grant of the tool's own directory brings those above it.
        Attempt::MakeDirectory if is_common && dry_run => Relevance::Harmless,
        _ => Relevance::Clear,
    }
}

/// Whether `path` is one of the project's own files, such as its `.env`, and hidden.
pub(super) fn is_hidden_in_project(path: &Path, boundary: &Boundary) -> bool {
    match boundary.files.hiding(path).map(|hidden| &hidden.secrecy) {
        Some(Secrecy::Pattern(_)) => true,
        Some(Secrecy::Credential) => boundary.files.workspace.as_ref().is_some_and(|root| path.starts_with(root)),
        Some(Secrecy::System) | None => false,
    }
}

fn is_probe(path: &Path, program: &str, boundary: &Boundary, known: &KnownPaths) -> bool {
    let path = &paths::real(path);
    let is_bytecode =
        path.iter().any(|name| name == "__pycache__") && boundary.files.granted(path) == Some(Access::Read);
    let is_credential = known.credentials.iter().any(|each| path.starts_with(each));
    // A probe of a credential is harmless only from the runtime that always makes it.
    let is_runtime = ["node", "python", "uv"].iter().any(|name| program.starts_with(name));
    let is_listed = known.probes.iter().any(|probe| path.starts_with(probe));
    is_bytecode || (is_listed && (!is_credential || is_runtime))
}

/// Whether a confined command would have gone to a private place instead.
fn is_redirected(path: &Path, attempt: Attempt, known: &KnownPaths) -> bool {
    let is_on_the_way = |place: &Path| attempt == Attempt::MakeDirectory && place.starts_with(path);
    let is_credential = |place: &Path| known.credentials.iter().any(|each| path.starts_with(each) && each != place);
    let mut places = known.redirected.iter().chain(known.probes.iter().filter(|probe| is_on_the_way(probe)));
    places.any(|place| (path.starts_with(place) && !is_credential(place)) || is_on_the_way(place))
}

/// A confined command has a `/tmp` of its own, where its tools make these anew. The next job may not have the host's.
fn is_a_cache_in_tmp(path: &Path) -> bool {
    let name = path.strip_prefix(TMP).ok().and_then(|inside| inside.iter().next()).unwrap_or_default();
    is_listed(&["*cache*", "jest_*", "pytest-of-*", "tsx-*", "hsperfdata_*", "go-build*"], &name.to_string_lossy())
}
