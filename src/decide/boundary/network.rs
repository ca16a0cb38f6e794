//! The hosts of a boundary, and whether it takes the proxy to reach them.

use crate::{
    facts::Facts,
    policy::{
        hosts::HostRule,
        names::{Capability, Network, SandboxMode},
    },
    proxy::{CAN_INSPECT, Upstream},
    sandbox::NetworkAccess,
};

pub(super) fn plan(Facts { request, project, grants, .. }: &Facts) -> NetworkAccess {
    let (sandbox, mode) = (grants.mode.unwrap_or_default(), grants.net.unwrap_or_default());
    let hosts = if mode == Network::Loopback { grants.hosts.clone() } else { Vec::new() };
    let credentials = if mode == Network::None { Vec::new() } else { grants.credentials.clone() };
    // Even on an open network, `fetch` keeps a credential from being used for an upload.
    let fetch = if mode == Network::Loopback || !credentials.is_empty() { grants.fetch.clone() } else { Vec::new() };
    let installs = grants.has(Capability::PackageInstall);
    // A lookup tells only a refused host's name. The proxy tells its port too.
    let wants_ports = installs || request.explain || request.fail_on_denial;
    let has_proxy = match sandbox {
        SandboxMode::Off => false,
        // The command must reach whatever it reaches bare, through a SOCKS proxy too.
        SandboxMode::Observe => Upstream::from_variables(&project.variables).is_usable(),
        SandboxMode::BestEffort | SandboxMode::Required => {
            wants_ports || !fetch.is_empty() || hosts.iter().any(HostRule::needs_proxy)
        }
    };
    // Only the proxy can put a credential in, so it runs for one in any mode.
    let proxy = (has_proxy && mode == Network::Loopback) || !credentials.is_empty();
    NetworkAccess {
        inspects: CAN_INSPECT && proxy && (!credentials.is_empty() || (!fetch.is_empty() && sandbox.confines())),
        proposes_fetch: CAN_INSPECT && (installs || sandbox == SandboxMode::Observe),
        opens_ports: !grants.containers.is_empty(),
        publish: grants.publish.clone(),
        mode,
        hosts,
        fetch,
        credentials,
        proxy,
    }
}
