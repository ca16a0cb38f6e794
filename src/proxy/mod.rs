//! The only way out of the sandbox: an HTTP proxy for granted hosts, and relays for granted ports.

pub(crate) mod bundle;
mod connections;
mod credential;
mod direct;
mod egress;
mod exit;
pub(crate) mod http;
#[cfg_attr(not(feature = "tls"), path = "uninspected.rs")]
mod inspect;
mod inspection;
mod lookups;
mod names;
mod rendezvous;
mod request;
pub(crate) mod tcp;
mod upstream;

pub(crate) use connections::Connections;
pub(crate) use credential::Credential;
pub(crate) use direct::Direct;
pub(crate) use egress::{Egress, Manner};
pub(crate) use exit::Exit;
#[cfg(all(fuzzing, feature = "tls"))]
pub(crate) use inspect::fuzzing;
pub(crate) use inspect::{Inspector, authenticates, post_json};
pub(crate) use inspection::{CAN_INSPECT, Inspection, NO_TLS};
pub(crate) use lookups::{Lookups, take_queries};
pub(crate) use names::Names;
pub(crate) use tcp::{forward, publish};
pub(crate) use upstream::Upstream;

/// What sends the child's HTTP clients to a proxy on `port`, and not its own servers' traffic.
pub(crate) fn variables(port: u16) -> Vec<(String, String)> {
    let url = format!("http://127.0.0.1:{port}");
    let mut variables = Vec::new();
    for (name, value) in [
        ("http_proxy", url.as_str()),
        ("https_proxy", &url),
        ("all_proxy", &url),
        ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"),
    ] {
        variables.extend([name.to_uppercase(), name.to_owned()].map(|name| (name, value.to_owned())));
    }
    variables
}

#[cfg(test)]
mod tests;
