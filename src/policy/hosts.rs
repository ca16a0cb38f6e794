//! Which network destinations a run may reach.

mod addresses;
mod credential;
mod destination;
mod rule;

use std::net::{IpAddr, SocketAddr};

pub(crate) use credential::CredentialRule;
pub(crate) use destination::{Destination, Flag, Host};
pub(crate) use rule::HostRule;

use super::{Refusal, outcome::Denial};

/// Why a destination is refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Barred {
    NotGranted,
    Metadata,
    /// The name is granted, but leads to this address, which is not.
    Private(IpAddr),
}

impl Barred {
    /// The cause and the fix, in one line.
    pub(crate) fn reason(&self, flag: Flag, to: &Destination) -> String {
        match self {
            Self::NotGranted => format!("{to} is not a granted host; add {}", to.flag(flag)),
            Self::Metadata => format!("{to} is a cloud metadata service, which no flag grants"),
            Self::Private(address) => format!(
                "{to} resolves to {address}, which is not a public address; if you expect that, \
                 also add {}",
                Destination { host: Host::Address(*address), port: to.port }.flag(flag)
            ),
        }
    }

    /// A lookup gives no port, so the flag is the one for the web.
    pub(crate) fn lookup_denial(&self, flag: Flag, host: &Host) -> Denial {
        let Denial { allow, note, .. } = self.denial_with(flag, &Destination { host: host.clone(), port: 443 });
        let note = note.or_else(|| Some(format!("for a port other than 80 and 443, write {host}:PORT")));
        Denial::new("lookup", host.to_string(), allow, note)
    }

    pub(crate) fn denial(&self, to: &Destination) -> Denial {
        self.denial_with(Flag::AllowHost, to)
    }

    pub(crate) fn denial_with(&self, flag: Flag, to: &Destination) -> Denial {
        let grantable = *self == Self::NotGranted && to.to_string().parse::<HostRule>().is_ok();
        let note = (*self != Self::NotGranted).then(|| self.reason(flag, to));
        Denial::new("connect", to.to_string(), Vec::from_iter(grantable.then(|| to.flag(flag))), note)
    }
}

/// The decision before any lookup: a name that fails it is never resolved.
pub(crate) fn check_name(rules: &[HostRule], to: &Destination) -> Result<(), Barred> {
    if addresses::is_metadata(&to.host) {
        Err(Barred::Metadata)
    } else if rules.iter().any(|rule| rule.covers(to)) {
        Ok(())
    } else {
        Err(Barred::NotGranted)
    }
}

/// The same for a lookup that the command makes, which gives no port.
pub(crate) fn check_lookup(rules: &[HostRule], host: &Host) -> Result<(), Barred> {
    if addresses::is_metadata(host) {
        Err(Barred::Metadata)
    } else if rules.iter().any(|rule| rule.covers_host(host)) {
        Ok(())
    } else {
        Err(Barred::NotGranted)
    }
}

/// The decision on what a granted name resolved to. One bad address refuses them all.
pub(crate) fn check_addresses(rules: &[HostRule], found: &[SocketAddr]) -> Result<(), Barred> {
    let host = |address: &SocketAddr| Host::Address(address.ip().to_canonical());
    if found.iter().any(|address| addresses::is_metadata(&host(address))) {
        return Err(Barred::Metadata);
    }
    let listed = |to| rules.iter().any(|rule| rule.covers(&to));
    let barred = found.iter().find(|address| {
        !addresses::is_public(address.ip()) && !listed(Destination { host: host(address), port: address.port() })
    });
    barred.map_or(Ok(()), |address| Err(Barred::Private(address.ip().to_canonical())))
}

/// The decision on a URL, for callers that connect by themselves. It resolves nothing.
pub(crate) fn check_url(rules: &[HostRule], url: &str) -> Result<Destination, Refusal> {
    let refuse = |reason: &str| Refusal::new("network", reason);
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let default_port = match scheme.to_ascii_lowercase().as_str() {
        "http" => 80,
        "https" => 443,
        _ => return Err(refuse("the URL must start with http:// or https://")),
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    if authority.contains('@') {
        return Err(refuse("the URL has a user or password; remove it"));
    }
    let to = Destination::parse(authority, default_port)
        .ok_or_else(|| refuse("the URL has no valid host; write HOST or HOST:PORT"))?;
    check_name(rules, &to).map_err(|barred| refuse(&barred.reason(Flag::AllowHost, &to)))?;
    Ok(to)
}

#[cfg(test)]
mod tests;
