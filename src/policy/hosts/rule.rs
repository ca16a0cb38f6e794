//! A granted host, and the destinations that it covers.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    ops::RangeInclusive,
};

use super::destination::{Destination, Host, WEB_PORTS, split_port};
use crate::base::error::Error;

/// One `--allow-host` or `--fetch` value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HostRule {
    host: Host,
    extent: Extent,
    /// The web's, if there are none.
    ports: Option<RangeInclusive<u16>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Extent {
    Itself,
    /// `*.host`: every name below it, and not the host itself.
    Subdomains,
    /// `address/bits`: every address that starts with the same bits.
    Prefix(u32),
}

/// It stands for the package registries, and covers nothing until they are put in its place.
const REGISTRIES: &str = "@registries";

impl HostRule {
    pub(crate) fn is_registries(&self) -> bool {
        matches!(&self.host, Host::Name(name) if name == REGISTRIES)
    }

    pub(crate) fn covers(&self, to: &Destination) -> bool {
        self.covers_host(&to.host) && self.covers_port(to.port)
    }

    fn covers_port(&self, port: u16) -> bool {
        self.ports.as_ref().map_or(WEB_PORTS.contains(&port), |ports| ports.contains(&port))
    }

    /// On some port.
    pub(crate) fn covers_host(&self, host: &Host) -> bool {
        match (&self.host, &self.extent, host) {
            (Host::Name(parent), Extent::Subdomains, Host::Name(name)) => {
                name.strip_suffix(parent).is_some_and(|labels| labels.ends_with('.'))
            }
            (Host::Address(first), Extent::Prefix(bits), Host::Address(address)) => {
                network_of(*address, *bits) == *first
            }
            (_, _, Host::Address(address)) => self.addresses().contains(address),
            (granted, _, wanted) => granted == wanted,
        }
    }

    /// Whether it covers `to`, or an address that `to` stands for.
    pub(crate) fn touches(&self, to: &Destination) -> bool {
        let at = |address| Destination { host: Host::Address(address), port: to.port };
        self.covers(to) || to.host.fixed_addresses().into_iter().any(|address| self.covers(&at(address)))
    }

    /// Whether it covers too many addresses or ports to list them.
    pub(crate) fn is_a_range(&self) -> bool {
        matches!(self.extent, Extent::Prefix(_)) || self.ports.as_ref().is_some_and(|ports| ports.len() > 1)
    }

    /// The host's own services that this grants one by one, which the sandbox opens as plain TCP.
    pub(crate) fn loopback_addresses(&self) -> Vec<SocketAddr> {
        let loopback = self.addresses().into_iter().filter(|ip| ip.is_loopback() && !self.is_a_range());
        loopback.flat_map(|ip| self.each_port().into_iter().map(move |port| (ip, port).into())).collect()
    }

    /// Whether `rules` cover every destination that this does.
    pub(crate) fn is_within(&self, rules: &[Self]) -> bool {
        let holds_host = |rule: &&Self| match (self.extent, rule.extent) {
            (Extent::Itself, _) => rule.covers_host(&self.host),
            (Extent::Subdomains, Extent::Subdomains) => rule.host == self.host || rule.covers_host(&self.host),
            (Extent::Prefix(own), Extent::Prefix(other)) => other <= own && rule.covers_host(&self.host),
            _ => false,
        };
        let around: Vec<_> = rules.iter().filter(holds_host).collect();
        self.each_port().into_iter().all(|port| around.iter().any(|rule| rule.covers_port(port)))
    }

    pub(crate) fn needs_proxy(&self) -> bool {
        self.loopback_addresses().is_empty()
    }

    fn addresses(&self) -> Vec<IpAddr> {
        if self.extent == Extent::Itself { self.host.fixed_addresses() } else { Vec::new() }
    }

    fn each_port(&self) -> Vec<u16> {
        self.ports.clone().map_or(WEB_PORTS.into(), Vec::from_iter)
    }

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('@') || text.contains("//") {
            return Err(ONLY_A_HOST);
        } else if text == "*" {
            return Err("to reach every host, use --net open");
        }
        let (text, ports) = split_ports(text)?;
        let (text, extent) = match (text.strip_prefix("*."), text.split_once('/')) {
            (Some(below), None) => (below, Extent::Subdomains),
            (_, Some((address, bits))) => (address, Extent::Prefix(bits.parse().map_err(|_| ONLY_A_HOST)?)),
            (None, None) => (text, Extent::Itself),
        };
        let host =
            text.parse::<Ipv6Addr>().map_or_else(|_| Host::parse(text), |it| Ok(Host::Address(it.to_canonical())))?;
        match (&host, extent) {
            (Host::Address(_), Extent::Subdomains) => Err("`*.` goes before a name, not an address"),
            (Host::Name(_), Extent::Prefix(_)) => Err(ONLY_A_HOST),
            (Host::Address(_), Extent::Prefix(..7)) => Err("to reach that many hosts, use --net open"),
            (Host::Address(address), Extent::Prefix(bits)) if bits > if address.is_ipv4() { 32 } else { 128 } => {
                Err("the address has fewer bits than that")
            }
            (Host::Address(address), Extent::Prefix(bits)) if network_of(*address, bits) != *address => {
                Err("a range starts at its first address, as in 172.18.0.0/16")
            }
            (Host::Address(address), _) if address.is_unspecified() => {
                Err("for a service on this machine, write localhost:PORT")
            }
            _ => Ok(Self { host, extent, ports }),
        }
    }
}

const ONLY_A_HOST: &str = "write only HOST or HOST:PORT, with no scheme, user or path";

/// Takes `:PORT` or `:FIRST-LAST` off the end.
fn split_ports(text: &str) -> Result<(&str, Option<RangeInclusive<u16>>), &'static str> {
    let is_an_address =
        text.parse::<Ipv6Addr>().is_ok() || text.rsplit_once(':').is_some_and(|(_, end)| end.contains('/'));
    if is_an_address {
        return Ok((text, None));
    }
    let range = text.rsplit_once(':').and_then(|(host, ports)| Some((host, ports.split_once('-')?)));
    let Some((host, (first, last))) = range else {
        return split_port(text).map(|(host, port)| (host, port.map(|port| port..=port)));
    };
    match [first, last].map(|port| port.parse::<u16>().ok().filter(|_| !port.starts_with('+'))) {
        [Some(first @ 1..), Some(last)] if first <= last => Ok((host, Some(first..=last))),
        _ => Err("the ports must be numbers from 1 to 65535, the lower first"),
    }
}

/// `address` with all but its first `bits` cleared.
fn network_of(address: IpAddr, bits: u32) -> IpAddr {
    match address {
        IpAddr::V4(v4) => Ipv4Addr::from(v4.to_bits() & !u32::MAX.checked_shr(bits).unwrap_or(0)).into(),
        IpAddr::V6(v6) => Ipv6Addr::from(v6.to_bits() & !u128::MAX.checked_shr(bits).unwrap_or(0)).into(),
    }
}

impl std::str::FromStr for HostRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text == REGISTRIES {
            return Ok(Self { host: Host::Name(text.into()), extent: Extent::Itself, ports: None });
        }
        Self::parse(text.trim()).map_err(|fix| Error::new(format!("`{}` is not a host; {fix}", text.escape_debug())))
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.extent {
            Extent::Itself => write!(f, "{}", self.host)?,
            Extent::Subdomains => write!(f, "*.{}", self.host)?,
            Extent::Prefix(bits) => write!(f, "{}/{bits}", self.host)?,
        }
        match self.ports.clone().map(RangeInclusive::into_inner) {
            None => Ok(()),
            Some((first, last)) if first == last => write!(f, ":{first}"),
            Some((first, last)) => write!(f, ":{first}-{last}"),
        }
    }
}
