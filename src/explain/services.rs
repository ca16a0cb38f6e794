//! The services of this machine that a run was refused.

use super::advice;
use crate::{
    base::fix::Allow,
    facts::KnownPaths,
    policy::outcome::Denial,
    sandbox::{Boundary, Service},
};

pub(crate) fn refused_services(services: &[Service], boundary: &Boundary, known: &KnownPaths) -> Vec<Denial> {
    let mut denials: Vec<Denial> = Vec::new();
    for service in services {
        let (target, allow) = match service {
            Service::Tcp(address) => (address.to_string(), advice::on_address(*address, boundary).allow),
            Service::Socket(path) if known.probes.iter().any(|probe| path.starts_with(probe)) => continue,
            // Git does without its own daemons.
            Service::Socket(path) if known.repository.as_ref().is_some_and(|it| path.starts_with(it)) => continue,
            Service::Socket(path) => (
                path.display().to_string(),
                advice::on_engine(path, known).map_or(vec![Allow::write(path)], |it| it.allow),
            ),
            Service::Abstract(name) => (format!("@{}", String::from_utf8_lossy(name)), Vec::new()),
        };
        // The two addresses of `localhost` have one cure.
        if allow.is_empty() || denials.iter().all(|known| known.allow != allow) {
            denials.push(Denial::new("connect", target, allow, None));
        }
    }
    denials
}
