//! What to say about one refusal, wherever the answer is not to grant a path.

use std::{collections::BTreeSet, net::SocketAddr, path::Path};

use super::{credentials::is_credential, relevance::is_hidden_in_project};
use crate::{
    base::fix::Allow,
    facts::KnownPaths,
    policy::{
        hosts::{self, Destination},
        names::Network,
        outcome::Denial,
    },
    sandbox::{Attempt, Boundary, FOREIGN_CALLS, Secrecy, Target, comes_with_multi_user},
};

#[derive(Clone, Default)]
pub(super) struct Advice {
    pub allow: Vec<Allow>,
    pub note: Option<String>,
    pub concern: Concern,
}

/// What kind of thing was refused.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Concern {
    Credential,
    #[default]
    Ordinary,
}

impl Advice {
    fn allow(option: Allow) -> Self {
        Self { allow: vec![option], ..Self::default() }
    }

    pub(super) fn note(note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..Self::default() }
    }
}

/// The target in words, and the advice on it. `None` where a path has to be granted.
pub(super) fn on(target: &Target, boundary: &Boundary, known: &KnownPaths) -> (String, Option<Advice>) {
    let (text, advice) = match target {
        Target::File(path, attempt) => return (path.display().to_string(), on_file(path, *attempt, boundary, known)),
        Target::Taken(path) => {
            let note = "the host has this name, and without namespaces the command cannot have its own";
            (path.display().to_string(), Advice { note: Some(note.into()), ..Advice::allow(Allow::write(path)) })
        }
        Target::Address(address) => (address.to_string(), on_address(*address, boundary)),
        Target::Named(to) => (to.clone(), on_destination(to)),
        Target::Unnamed(address) => (address.to_string(), on_unnamed(*address, boundary)),
        Target::Udp if boundary.options.mode.confines() => {
            ("UDP, such as a name lookup".into(), Advice::allow(Allow::OpenNetwork))
        }
        Target::Udp => ("a name lookup".into(), Advice::note("most programs do without; only granted names resolve")),
        Target::Datagram(address) => (format!("UDP at {address}"), Advice::allow(Allow::OpenNetwork)),
        Target::Capability(name, purpose) if comes_with_multi_user(name) && !boundary.options.multi_user => {
            let note = format!("this needs the capability {name}, which the sandbox drops");
            (purpose.clone(), Advice { note: Some(note), ..Advice::allow(Allow::MultiUser) })
        }
        Target::Capability(name, purpose) => {
            let note = format!("this needs the capability {name}, which the sandbox drops; no flag gives it, for now");
            (purpose.clone(), Advice::note(note))
        }
        Target::Foreign(program) => {
            let note = format!("SIGSYS is how the sandbox's seccomp filter kills a program that makes {FOREIGN_CALLS}");
            (program.display().to_string(), Advice::note(format!("{note}; no flag allows this")))
        }
        Target::Terminal => {
            let note = "Ctrl-C and /dev/tty do not work there; the flag also opens your other terminals to the command";
            (
                "a pty as a controlling terminal".into(),
                Advice { note: Some(note.into()), ..Advice::allow(Allow::Write("/dev/pts".into())) },
            )
        }
        Target::Other(what) | Target::Unsupported(what) => (what.clone(), Advice::note("no flag allows this")),
    };
    (text, Some(advice))
}

fn on_file(path: &Path, attempt: Attempt, boundary: &Boundary, known: &KnownPaths) -> Option<Advice> {
    if let Some(advice) = on_engine(path, known) {
        return Some(advice);
    }
    let hidden = boundary.files.hiding(path);
    let is_control = known.controls.iter().any(|control| path.starts_with(control));
    if let Some(hidden) = hidden.filter(|it| is_hidden_in_project(path, boundary) && !(is_control && it.copy.is_some()))
    {
        let pattern = match &hidden.secrecy {
            Secrecy::Pattern(pattern) => pattern.clone(),
            _ => {
                let inside = hidden.path.strip_prefix(boundary.files.workspace.as_ref()?).unwrap_or(path);
                crate::base::glob::escape(&inside.to_string_lossy())
            }
        };
        let flag = Allow::Unhide(pattern);
        if hidden.secrecy != Secrecy::Credential && !is_credential(path, known) {
            return Some(Advice::allow(flag));
        }
        let note = match hidden.copy {
            Some(_) => format!("this is a read-only copy with stand-ins; {flag} gives the real file, secrets too"),
            None => {
                format!("this file is hidden, and a loader passes over it in silence; {flag} shows it, secrets too")
            }
        };
        return Some(Advice {
            allow: Vec::from_iter(boundary.options.mode.confines().then_some(flag)),
            ..Advice::note(note)
        });
    }
    let writes = attempt >= Attempt::Change;
    if writes && !is_control && known.repository.as_ref().is_some_and(|repository| path.starts_with(repository)) {
        return Some(Advice::allow(Allow::Capability("git.mutate".into())));
    }
    if writes && (is_control || boundary.files.protecting(path).is_some()) {
        return Some(Advice::note("this file is protected; change it outside the sandbox"));
    }
    // `--install` makes the caches, with the directories above them.
    let makes_way = attempt == Attempt::MakeDirectory && !boundary.options.mode.confines();
    if writes && known.caches.iter().any(|cache| path.starts_with(cache) || (makes_way && cache.starts_with(path))) {
        return Some(Advice::allow(Allow::Install));
    }
    if hidden.is_some_and(|hidden| hidden.secrecy == Secrecy::Credential) || is_credential(path, known) {
        let note = "warning sign: this is a credential file, which a test has no reason to open";
        return Some(Advice { concern: Concern::Credential, ..Advice::note(note) });
    }
    None
}

/// The socket itself is the whole machine.
pub(super) fn on_engine(path: &Path, known: &KnownPaths) -> Option<Advice> {
    let is_an_engine =
        known.engines.iter().any(|it| it == path) || path.ends_with("docker.sock") || path.ends_with("podman.sock");
    is_an_engine.then(|| Advice::allow(Allow::Container(Allow::SOME_IMAGE.into())))
}

pub(super) fn on_address(address: SocketAddr, boundary: &Boundary) -> Advice {
    match on_destination(&address.to_string()) {
        advice if !advice.allow.is_empty() && boundary.network.mode == Network::None => {
            Advice::allow(Allow::OpenNetwork)
        }
        advice => advice,
    }
}

/// What the proxy would say.
fn on_destination(to: &str) -> Advice {
    let denial = Destination::parse(to, 0).and_then(|to| Some(hosts::check_name(&[], &to).err()?.denial(&to)));
    denial.map_or_else(Advice::default, |Denial { allow, note, .. }| Advice { allow, note, ..Advice::default() })
}

fn on_unnamed(address: SocketAddr, boundary: &Boundary) -> Advice {
    let advice = on_address(address, boundary);
    if advice.allow.is_empty() {
        return advice;
    }
    if !boundary.network.proxy {
        return Advice { allow: vec![Allow::OpenNetwork], ..advice };
    }
    let note = format!("if you know the host's name, --allow-host NAME:{} is narrower", address.port());
    Advice { note: Some(note), ..Advice::allow(Allow::OpenNetwork) }
}

/// A sparse registry serves its index and its files from sibling hosts; naming both saves a retry.
pub(super) fn add_download_host(denial: &mut Denial, known: &KnownPaths) {
    let [option @ (Allow::Host(host) | Allow::Fetch(host))] = &denial.allow[..] else { return };
    let sibling = match host.strip_prefix("index.") {
        Some(domain) if known.uses_cargo => format!("static.{domain}"),
        _ if host == "pypi.org" => "files.pythonhosted.org".into(),
        _ => return,
    };
    let second = if matches!(option, Allow::Fetch(_)) { Allow::Fetch(sibling) } else { Allow::Host(sibling) };
    denial.suggest(vec![option.clone(), second]);
}

/// A host is proposed for `--fetch` only if nothing showed that to be too little.
pub(super) fn drop_needless_fetches(denials: &mut Vec<Denial>) {
    let proposed: BTreeSet<_> = denials.iter().flat_map(|denial| denial.allow.clone()).collect();
    denials
        .retain(|it| !matches!(&it.allow[..], [Allow::Fetch(host)] if proposed.contains(&Allow::Host(host.clone()))));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pypi_is_proposed_with_the_host_of_its_files() {
        let mut denial = Denial::new("connect", "pypi.org", vec![Allow::Fetch("pypi.org".into())], None);
        add_download_host(&mut denial, &KnownPaths::default());
        assert_eq!(denial.suggestion.unwrap(), "--fetch pypi.org --fetch files.pythonhosted.org");
    }
}
