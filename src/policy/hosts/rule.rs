//! A granted host, and the destinations that it covers.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr, SocketAddr},
};

use super::destination::{Destination, Host, WEB_PORTS, split_port};
use crate::base::error::Error;

/// One `--allow-host` or `--fetch` value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HostRule {
    host: Host,
    /// `*.host`: every name below it, and not the host itself.
    subdomains: bool,
    port: Option<u16>,
}

impl HostRule {
    pub(crate) fn covers(&self, to: &Destination) -> bool {
        self.covers_host(&to.host) && self.ports().contains(&to.port)
    }

    /// On some port.
    pub(crate) fn covers_host(&self, host: &Host) -> bool {
        match (&self.host, host) {
            (Host::Name(parent), Host::Name(name)) if self.subdomains => {
                name.strip_suffix(parent).is_some_and(|labels| labels.ends_with('.'))
            }
            (_, Host::Address(address)) => self.addresses().contains(address),
            (granted, wanted) => granted == wanted,
        }
    }

    /// Whether it covers `to`, or an address that `to` stands for.
    pub(crate) fn touches(&self, to: &Destination) -> bool {
        let at = |address| Destination { host: Host::Address(address), port: to.port };
        self.covers(to) || to.host.fixed_addresses().into_iter().any(|address| self.covers(&at(address)))
    }

    /// The host's own services that this grants, which the sandbox opens as plain TCP.
    pub(crate) fn loopback_addresses(&self) -> Vec<SocketAddr> {
        let loopback = self.addresses().into_iter().filter(IpAddr::is_loopback);
        loopback.flat_map(|ip| self.ports().iter().map(move |port| (ip, *port).into())).collect()
    }

    /// Whether `rules` cover every destination that this does.
    pub(crate) fn is_within(&self, rules: &[Self]) -> bool {
        self.ports().iter().all(|&port| {
            rules.iter().any(|rule| match self.subdomains {
                true if rule.host == self.host => rule.subdomains && rule.ports().contains(&port),
                true if !rule.subdomains => false,
                _ => rule.covers(&Destination { host: self.host.clone(), port }),
            })
        })
    }

    pub(crate) fn needs_proxy(&self) -> bool {
        self.loopback_addresses().is_empty()
    }

    fn addresses(&self) -> Vec<IpAddr> {
        if self.subdomains { Vec::new() } else { self.host.fixed_addresses() }
    }

    fn ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&WEB_PORTS, std::slice::from_ref)
    }

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains(['/', '@']) {
            return Err("write only HOST or HOST:PORT, with no scheme, user, path or range");
        } else if text == "*" {
            return Err("to reach every host, use --net open");
        }
        let below = text.strip_prefix("*.");
        let rest = below.unwrap_or(text);
        let (host, port) = match rest.parse::<Ipv6Addr>() {
            Ok(address) => (Host::Address(address.to_canonical()), None),
            Err(_) => split_port(rest).and_then(|(host, port)| Ok((Host::parse(host)?, port)))?,
        };
        match host {
            Host::Address(_) if below.is_some() => Err("`*.` goes before a name, not an address"),
            Host::Address(address) if address.is_unspecified() => {
                Err("for a service on this machine, write localhost:PORT")
            }
            host => Ok(Self { host, subdomains: below.is_some(), port }),
        }
    }
}

impl std::str::FromStr for HostRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text.trim()).map_err(|fix| Error::new(format!("`{}` is not a host; {fix}", text.escape_debug())))
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
