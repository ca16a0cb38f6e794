//! The services of this machine that a run was refused, as differences.

use super::advice;
use crate::facts::KnownPaths;
use crate::policy::names::DifferenceKind;
use crate::policy::outcome::Difference;
use crate::policy::syntax::quote;
use crate::sandbox::{Boundary, Service};

pub(crate) fn refused_services(services: &[Service], boundary: &Boundary, known: &KnownPaths) -> Vec<Difference> {
    let mut differences: Vec<Difference> = Vec::new();
    for service in services {
        let (target, suggestion) = match service {
            Service::Tcp(address) => (address.to_string(), advice::on_address(*address, boundary).suggestion),
            Service::Socket(path) if known.probes.iter().any(|probe| path.starts_with(probe)) => continue,
            // Git does without its own daemons.
            Service::Socket(path) if known.repository.as_ref().is_some_and(|it| path.starts_with(it)) => continue,
            Service::Socket(path) => (path.display().to_string(), Some(quote(&["--write".into(), path.into()]))),
            Service::Abstract(name) => (format!("@{}", String::from_utf8_lossy(name)), None),
        };
        // The two addresses of `localhost` have one cure.
        if suggestion.is_none() || differences.iter().all(|known| known.suggestion != suggestion) {
            differences.push(Difference { kind: DifferenceKind::RefusedService, target, suggestion });
        }
    }
    differences
}
