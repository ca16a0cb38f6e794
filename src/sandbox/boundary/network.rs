//! The hosts that a run may reach, and the ports at which it may be reached.

use std::net::SocketAddr;

use crate::policy::{
    hosts::{CredentialRule, HostRule},
    names::Network,
};

#[derive(Debug, Clone, Default)]
pub(crate) struct NetworkAccess {
    pub mode: Network,
    pub hosts: Vec<HostRule>,
    /// The hosts that are reached only through the proxy, which reads each request.
    pub fetch: Vec<HostRule>,
    pub credentials: Vec<CredentialRule>,
    /// The ports on which the host's loopback reaches the run's servers.
    pub publish: Vec<u16>,
    /// Whether Palisade opens ports for the run while it lasts, as for its containers.
    pub opens_ports: bool,
    /// Whether the command gets the proxy variables.
    pub proxy: bool,
    /// Whether the proxy reads some hosts' requests, so that the command has to trust the run's authority.
    pub inspects: bool,
    /// Whether a host that is refused is likely to be one that the command only downloads from.
    pub proposes_fetch: bool,
}

impl NetworkAccess {
    /// Every host that can be reached, on whatever terms.
    pub(crate) fn host_rules(&self) -> impl Iterator<Item = &HostRule> {
        self.hosts.iter().chain(&self.fetch).chain(self.credentials.iter().map(|credential| &credential.host))
    }

    /// The host's loopback services that are granted as plain TCP. One that gets a credential is not.
    pub(crate) fn granted_ports(&self) -> impl Iterator<Item = SocketAddr> {
        let granted = self.hosts.iter().flat_map(HostRule::loopback_addresses);
        granted.filter(|address| !self.credential_ports().any(|taken| taken == *address))
    }

    /// The host's loopback services that get a credential.
    pub(crate) fn credential_ports(&self) -> impl Iterator<Item = SocketAddr> {
        self.credentials.iter().flat_map(|credential| credential.host.loopback_addresses())
    }
}
