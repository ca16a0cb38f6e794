//! The services of this machine that a run was refused, as differences.

use super::advice;
use crate::{
    base::fix::{Allow, as_flags},
    facts::KnownPaths,
    policy::{names::DifferenceKind, outcome::Difference},
    sandbox::{Boundary, Service},
};

pub(crate) fn refused_services(services: &[Service], boundary: &Boundary, known: &KnownPaths) -> Vec<Difference> {
    let mut differences: Vec<Difference> = Vec::new();
    for service in services {
        let (target, allow) = match service {
            Service::Tcp(address) => (address.to_string(), advice::on_address(*address, boundary).allow),
            Service::Socket(path) if known.probes.iter().any(|probe| path.starts_with(probe)) => continue,
            // Git does without its own daemons.
            Service::Socket(path) if known.repository.as_ref().is_some_and(|it| path.starts_with(it)) => continue,
            Service::Socket(path) => (path.display().to_string(), vec![Allow::write(path)]),
            Service::Abstract(name) => (format!("@{}", String::from_utf8_lossy(name)), Vec::new()),
        };
        let suggestion = (!allow.is_empty()).then(|| as_flags(&allow));
        // The two addresses of `localhost` have one cure.
        if suggestion.is_none() || differences.iter().all(|known| known.suggestion != suggestion) {
            differences.push(Difference { kind: DifferenceKind::RefusedService, target, suggestion });
        }
    }
    differences
}
