//! Hosts and ports as people write them, reduced to one spelling.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use crate::base::fix::Allow;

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

/// The options that grant a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flag {
    AllowHost,
    Fetch,
}

/// Where a request wants to go, in one spelling that is safe to print and to paste.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Reads `host[:port]`, and nothing else: no user, no password, no path.
    pub(crate) fn parse(authority: &str, default_port: u16) -> Option<Self> {
        let (host, port) = split_port(authority).ok()?;
        Some(Self { host: Host::parse(host).ok()?, port: port.unwrap_or(default_port) })
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host.fixed_addresses().iter().any(IpAddr::is_loopback)
    }

    /// The option with the narrowest everyday value that grants it.
    pub(crate) fn flag(&self, flag: Flag) -> Allow {
        let value = if WEB_PORTS.contains(&self.port) { self.host.to_string() } else { self.to_string() };
        match flag {
            Flag::Fetch => Allow::Fetch(value),
            Flag::AllowHost => Allow::Host(value),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
