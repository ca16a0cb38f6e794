//! Which name an address stands for inside the run.
//!
//! A granted name resolves to an address of its own that leads nowhere. So a connection tells which name was meant,
//! even where many share a server, and the real addresses are checked when it is made.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Mutex, OnceLock, PoisonError},
};

use crate::{
    policy::hosts::{Destination, Host, HostRule, check_name},
    sandbox::{Boundary, listed_hosts},
};

/// 198.18.0.0/15 is set aside for benchmarks.
const FIRST_ALIAS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const LAST_ALIAS: u32 = Ipv4Addr::new(198, 19, 255, 254).to_bits();

pub(crate) struct Names {
    rules: Vec<HostRule>,
    /// Those whose requests are read, so that it matters which of an address's names is meant.
    inspected: Vec<HostRule>,
    /// The granted names in `/etc/hosts`, which resolve to their real addresses.
    listed: OnceLock<Vec<(IpAddr, Host)>>,
    aliases: Mutex<Aliases>,
}

#[derive(Default)]
struct Aliases {
    by_name: HashMap<String, Ipv4Addr>,
    names: HashMap<IpAddr, String>,
    used: u32,
}

pub(super) enum Meaning {
    One(Destination),
    Several { names: Vec<Destination>, otherwise: Destination },
}

impl Names {
    pub(crate) fn new(boundary: &Boundary) -> Self {
        let credentials = boundary.network.credentials.iter().map(|credential| &credential.host);
        Self {
            rules: boundary.network.host_rules().cloned().collect(),
            inspected: boundary.network.fetch.iter().chain(credentials).cloned().collect(),
            listed: OnceLock::new(),
            aliases: Mutex::default(),
        }
    }

    pub(super) fn rules(&self) -> &[HostRule] {
        &self.rules
    }

    /// On any port.
    pub(super) fn is_granted(&self, host: &Host) -> bool {
        self.rules.iter().any(|rule| rule.covers_host(host))
    }

    /// `None` once every address has been given out.
    pub(super) fn alias_of(&self, name: &str) -> Option<Ipv4Addr> {
        let mut aliases = self.aliases.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(alias) = aliases.by_name.get(name) {
            return Some(*alias);
        }
        let mut unused = (FIRST_ALIAS + aliases.used..=LAST_ALIAS).map(Ipv4Addr::from_bits);
        let alias = unused.find(|alias| !self.is_granted(&Host::Address((*alias).into())))?;
        aliases.used = alias.to_bits() - FIRST_ALIAS + 1;
        aliases.by_name.insert(name.to_owned(), alias);
        aliases.names.insert(alias.into(), name.to_owned());
        Some(alias)
    }

    pub(super) fn meaning_of(&self, address: SocketAddr) -> Meaning {
        let at = |host: Host| Destination { host, port: address.port() };
        if let Some(name) = self.aliases.lock().unwrap_or_else(PoisonError::into_inner).names.get(&address.ip()) {
            return Meaning::One(at(Host::Name(name.clone())));
        }
        let mut granted = vec![at(Host::Address(address.ip()))];
        for (_, name) in self.listed().iter().filter(|(listed, _)| *listed == address.ip()) {
            granted.push(at(name.clone()));
        }
        let literal = granted[0].clone();
        granted.retain(|to| check_name(&self.rules, to).is_ok());
        match granted.iter().find(|to| check_name(&self.inspected, to).is_ok()) {
            // A client that names no host must not get a plain tunnel by the grant of another name.
            Some(inspected) if granted.len() > 1 => {
                let otherwise = if granted.contains(&literal) { literal } else { inspected.clone() };
                Meaning::Several { names: granted, otherwise }
            }
            _ => Meaning::One(granted.first().cloned().unwrap_or(literal)),
        }
    }

    fn listed(&self) -> &[(IpAddr, Host)] {
        self.listed.get_or_init(|| listed_hosts().into_iter().filter(|(_, name)| self.is_granted(name)).collect())
    }
}
