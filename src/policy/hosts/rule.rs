//! Hosts as people write them, reduced to one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::Destination;
use crate::error::Error;

/// What a rule with no port grants.
pub(super) const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Host {
    /// In lower case, with no final dot.
    Name(String),
    /// An IPv4-mapped address is held as IPv4.
    Address(IpAddr),
}

impl Host {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        if let Some(inside) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let address: Ipv6Addr = inside.parse().or(Err("brackets must hold an IPv6 address"))?;
            return Ok(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if let Ok(address) = name.parse::<Ipv4Addr>() {
            return Ok(Self::Address(address.into()));
        }
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let last = name.rsplit('.').next().unwrap_or_default();
        if !name.is_ascii() {
            Err("write an international name in its xn-- form")
        } else if name.len() > 253 || !name.split('.').all(is_label) {
            Err("write one name or address, such as example.com, *.example.com or localhost:5432")
        } else if last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit()) {
            // Resolvers read `127.1` and `0x7f000001` as addresses.
            Err("write an IPv4 address as four numbers, and a port as HOST:PORT")
        } else {
            Ok(Self::Name(name))
        }
    }

    /// The addresses that it stands for with no lookup: none for an ordinary name.
    pub(crate) fn fixed_addresses(&self) -> Vec<IpAddr> {
        match self {
            Self::Address(address) => vec![*address],
            Self::Name(name) if name == "localhost" => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Self::Name(_) => Vec::new(),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

pub(super) fn split_port(text: &str) -> Result<(&str, Option<u16>), &'static str> {
    let Some((host, port)) = text.rsplit_once(':').filter(|_| !text.ends_with(']')) else {
        return Ok((text, None));
    };
    match port.parse() {
        Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
        _ => Err("the port must be a number from 1 to 65535"),
    }
}

/// One `--allow-host` value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HostRule {
    host: Host,
    /// `*.host`: every name below it, and not the host itself.
    subdomains: bool,
    port: Option<u16>,
}

impl HostRule {
    pub(super) fn covers(&self, to: &Destination) -> bool {
        let host = match (&self.host, &to.host) {
            (Host::Name(parent), Host::Name(name)) if self.subdomains => {
                name.strip_suffix(parent).is_some_and(|labels| labels.ends_with('.'))
            }
            (_, Host::Address(address)) => self.addresses().contains(address),
            (granted, wanted) => granted == wanted,
        };
        host && self.ports().contains(&to.port)
    }

    /// The host's own services that this grants, which the sandbox opens as plain TCP.
    pub(crate) fn loopback_addresses(&self) -> Vec<SocketAddr> {
        let loopback = self.addresses().into_iter().filter(IpAddr::is_loopback);
        loopback.flat_map(|ip| self.ports().iter().map(move |port| (ip, *port).into())).collect()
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

    fn parse(text: &str) -> Result<Self, &'static str> {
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
