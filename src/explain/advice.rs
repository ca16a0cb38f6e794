//! What to say about one refusal, wherever the answer is not to grant a path.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;

use super::credentials::is_credential;
use super::relevance::is_hidden_in_project;
use crate::facts::KnownPaths;
use crate::policy::hosts::{self, Destination};
use crate::policy::names::Network;
use crate::policy::outcome::Denial;
use crate::policy::syntax::quote;
use crate::sandbox::{Attempt, Boundary, FOREIGN_CALLS, Secrecy, Target, comes_with_multi_user};

pub(super) const CREDENTIAL: &str = "warning sign: this is a credential file, which a test has no reason to open";
pub(super) const PROTECTED: &str = "this file is protected; change it outside the sandbox";

#[derive(Clone, Default)]
pub(super) struct Advice {
    pub suggestion: Option<String>,
    pub note: Option<String>,
}

impl Advice {
    fn flags(flags: impl Into<String>) -> Self {
        Self { suggestion: Some(flags.into()), note: None }
    }

    pub(super) fn note(note: impl Into<String>) -> Self {
        Self { suggestion: None, note: Some(note.into()) }
    }
}

/// The target in words, and the advice on it. `None` where a path has to be granted.
pub(super) fn on(target: &Target, boundary: &Boundary, known: &KnownPaths) -> (String, Option<Advice>) {
    let (text, advice) = match target {
        Target::File(path, attempt) => return (path.display().to_string(), on_file(path, *attempt, boundary, known)),
        Target::Address(address) => (address.to_string(), on_address(*address, boundary)),
        Target::Named(to) => (to.clone(), on_destination(to)),
        Target::Unnamed(address) => (address.to_string(), on_unnamed(*address, boundary)),
        Target::Udp if boundary.mode.confines() => ("UDP, such as a name lookup".into(), Advice::flags("--net open")),
        Target::Udp => ("a name lookup".into(), Advice::note("most programs do without; only granted names resolve")),
        Target::Datagram(address) => (format!("UDP at {address}"), Advice::flags("--net open")),
        Target::Capability(name, purpose) if comes_with_multi_user(name) && !boundary.multi_user => {
            let note = format!("this needs the capability {name}, which the sandbox drops");
            (purpose.clone(), Advice { note: Some(note), ..Advice::flags("--multi-user") })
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
                Advice { note: Some(note.into()), ..Advice::flags("--write /dev/pts") },
            )
        }
        Target::Other(what) => (what.clone(), Advice::note("no flag allows this")),
    };
    (text, Some(advice))
}

fn on_file(path: &Path, attempt: Attempt, boundary: &Boundary, known: &KnownPaths) -> Option<Advice> {
    let hidden = boundary.hiding(path);
    let is_control = known.controls.iter().any(|control| path.starts_with(control));
    if let Some(hidden) = hidden.filter(|it| is_hidden_in_project(path, boundary) && !(is_control && it.copy.is_some()))
    {
        let pattern = match &hidden.secrecy {
            Secrecy::Pattern(pattern) => pattern.clone(),
            _ => {
                let inside = hidden.path.strip_prefix(boundary.workspace.as_ref()?).unwrap_or(path);
                globset::escape(&inside.to_string_lossy())
            }
        };
        let flag = quote(&["--unhide".into(), pattern.into()]);
        if hidden.secrecy != Secrecy::Credential && !is_credential(path, known) {
            return Some(Advice::flags(flag));
        }
        let note = match hidden.copy {
            Some(_) => format!("this is a read-only copy with stand-ins; {flag} gives the real file, secrets too"),
            None => {
                format!("this file is hidden, and a loader passes over it in silence; {flag} shows it, secrets too")
            }
        };
        return Some(Advice { suggestion: boundary.mode.confines().then_some(flag), note: Some(note) });
    }
    let writes = attempt >= Attempt::Change;
    if writes && !is_control && known.repository.as_ref().is_some_and(|repository| path.starts_with(repository)) {
        return Some(Advice::flags("--capability git.mutate"));
    }
    if writes && (is_control || boundary.protecting(path).is_some()) {
        return Some(Advice::note(PROTECTED));
    }
    // `--install` makes the caches, with the directories above them.
    let makes_way = attempt == Attempt::MakeDirectory && !boundary.mode.confines();
    if writes && known.caches.iter().any(|cache| path.starts_with(cache) || (makes_way && cache.starts_with(path))) {
        return Some(Advice::flags("--install"));
    }
    if hidden.is_some_and(|hidden| hidden.secrecy == Secrecy::Credential) || is_credential(path, known) {
        return Some(Advice::note(CREDENTIAL));
    }
    None
}

pub(super) fn on_address(address: SocketAddr, boundary: &Boundary) -> Advice {
    match on_destination(&address.to_string()) {
        Advice { suggestion: Some(_), .. } if boundary.net == Network::None => Advice::flags("--net open"),
        advice => advice,
    }
}

/// What the proxy would say.
fn on_destination(to: &str) -> Advice {
    let denial = Destination::parse(to, 0).and_then(|to| Some(hosts::check_name(&[], &to).err()?.denial(&to)));
    denial.map_or_else(Advice::default, |Denial { suggestion, note, .. }| Advice { suggestion, note })
}

fn on_unnamed(address: SocketAddr, boundary: &Boundary) -> Advice {
    let advice = on_address(address, boundary);
    if advice.suggestion.is_none() || !boundary.proxy {
        return Advice { suggestion: advice.suggestion.and(Some("--net open".into())), ..advice };
    }
    let note = format!("if you know the host's name, --allow-host NAME:{} is narrower", address.port());
    Advice { note: Some(note), ..Advice::flags("--net open") }
}

/// A sparse registry serves its index and its files from sibling hosts; naming both saves a retry.
pub(super) fn add_download_host(denial: &mut Denial, known: &KnownPaths) {
    if known.uses_cargo
        && let Some(flag) = &denial.suggestion
        && let Some((option @ ("--allow-host" | "--fetch"), domain)) = flag.split_once(" index.")
    {
        denial.suggestion = Some(format!("{flag} {option} static.{domain}"));
    }
    if let Some(flag) = &denial.suggestion
        && let Some((option, "pypi.org")) = flag.split_once(' ')
    {
        denial.suggestion = Some(format!("{flag} {option} files.pythonhosted.org"));
    }
}

/// A host is proposed for `--fetch` only if nothing showed that to be too little.
pub(super) fn drop_needless_fetches(denials: &mut Vec<Denial>) {
    let host_after = |option: &str, denial: &Denial| Some(denial.suggestion.as_ref()?.strip_prefix(option)?.to_owned());
    let written: BTreeSet<_> = denials.iter().filter_map(|denial| host_after("--allow-host ", denial)).collect();
    denials.retain(|denial| host_after("--fetch ", denial).is_none_or(|host| !written.contains(&host)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pypi_is_proposed_with_the_host_of_its_files() {
        let suggestion = Some("--fetch pypi.org".into());
        let mut denial =
            Denial { operation: "connect".into(), target: "pypi.org".into(), suggestion, program: None, note: None };
        add_download_host(&mut denial, &KnownPaths::default());
        assert_eq!(denial.suggestion.unwrap(), "--fetch pypi.org --fetch files.pythonhosted.org");
    }
}
