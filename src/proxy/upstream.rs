//! The proxy that Palisade itself must go through, if its environment names one.

use std::{ffi::OsStr, net::IpAddr};

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper::header::HeaderValue;

use crate::{
    base::variables::Variables,
    policy::hosts::{Destination, Host},
};

/// A variable's proxy, or why it cannot be used: going round it would be a surprise.
type Setting = Result<Proxy, String>;

/// The default connects directly.
#[derive(Clone, Default)]
pub(crate) struct Upstream {
    plain: Option<Setting>,
    tunnels: Option<Setting>,
    no_proxy: String,
}

#[derive(Clone)]
pub(super) struct Proxy {
    pub at: Destination,
    pub authorization: Option<HeaderValue>,
}

impl Upstream {
    pub(crate) fn from_variables(variables: &Variables) -> Self {
        Self::from_lookup(|name| Some(variables.get(OsStr::new(name))?.to_str()?.into()))
    }

    pub(super) fn from_lookup(get: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| {
            let set = |name: String| Some((get(&name).filter(|v| !v.trim().is_empty())?, name));
            set(name.to_owned()).or_else(|| set(name.to_uppercase()))
        };
        let setting = |name| {
            let (url, name) = either_case(name).or_else(|| either_case("all_proxy"))?;
            // The value may hold a password, and this text goes to the child.
            let unusable = || format!("Palisade's {name} is not an http://HOST:PORT proxy; fix or unset it");
            Some(Proxy::parse(url.trim()).ok_or_else(unusable))
        };
        let no_proxy = either_case("no_proxy").unwrap_or_default().0.to_ascii_lowercase();
        Self { plain: setting("http_proxy"), tunnels: setting("https_proxy"), no_proxy }
    }

    /// False if a variable names a proxy that Palisade cannot speak to.
    pub(crate) fn is_usable(&self) -> bool {
        self.plain.iter().chain(&self.tunnels).all(Result::is_ok)
    }

    pub(super) fn proxy_for(&self, to: &Destination, tunnel: bool) -> Option<&Setting> {
        let direct = to.is_loopback() || self.no_proxy.split([',', ' ']).any(|entry| exempts(entry, to));
        if tunnel { &self.tunnels } else { &self.plain }.as_ref().filter(|_| !direct)
    }
}

impl Proxy {
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        let at = Destination::parse(place.split('/').next()?, 80)?;
        let authorization = login.and_then(|login| {
            let mut decoded: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
            decoded.extend((!login.contains(':')).then_some(b':'));
            HeaderValue::try_from(format!("Basic {}", STANDARD.encode(decoded))).ok()
        });
        scheme.eq_ignore_ascii_case("http").then_some(Self { at, authorization })
    }
}

/// One `NO_PROXY` entry: `*`, a domain with its subdomains, an address, or a range.
fn exempts(entry: &str, to: &Destination) -> bool {
    let (start, prefix) = entry.split_once('/').unwrap_or((entry, "128"));
    if let (Ok(start), Ok(prefix), Host::Address(address)) = (start.parse(), prefix.parse::<u32>(), &to.host) {
        return match (start, *address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix.min(32),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
            _ => false,
        };
    }
    let Some(listed) = Destination::parse(entry.trim_start_matches(['*', '.']), to.port) else {
        return entry == "*";
    };
    listed.port == to.port && format!(".{}", to.host).ends_with(&format!(".{}", listed.host))
}
