//! The proxy, and the relays for granted and published ports, for as long as one script runs.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::record::Record;
use crate::{
    facts::Facts,
    policy::{
        hosts::{Flag, HostRule},
        names::DifferenceKind,
        outcome::Difference,
    },
    proxy::{self, Connections, Direct, Egress, Exit, Inspector, Lookups, Manner, Names, Upstream},
    sandbox::{Boundary, Entrance, Ports, Sandbox, Trace, broker::Owner},
};

/// Ends when it is dropped.
pub(super) struct Gateway {
    tasks: JoinSet<()>,
    connections: Arc<Connections>,
    trace: Trace,
}

impl Gateway {
    pub(super) fn open(
        sandbox: &mut Sandbox,
        facts: &Facts,
        boundary: &Boundary,
        connections: Arc<Connections>,
        inspector: Option<Inspector>,
    ) -> Self {
        let mut gateway = Self { tasks: JoinSet::new(), connections, trace: sandbox.trace.clone() };
        let mut ports = std::mem::take(&mut sandbox.ports);
        for (listener, address) in ports.forwards.drain(..) {
            // `localhost` is two addresses, and the server may listen on either.
            let rules = boundary.network.hosts.iter().map(HostRule::loopback_addresses);
            let spellings = rules.filter(|addresses| addresses.contains(&address)).flatten().collect();
            gateway.tasks.spawn(proxy::forward(listener, spellings, gateway.connections.clone()));
        }
        for (listener, port) in ports.published.drain(..) {
            gateway.tasks.spawn(proxy::publish(listener, port, ports.loopback.clone(), gateway.connections.clone()));
        }
        if ports.proxy.is_some() || ports.redirected.is_some() {
            let exit = Exit { egress: Arc::new(gateway.egress(facts, boundary)), inspector: inspector.map(Arc::new) };
            gateway.start_proxy(ports, sandbox.owner(), boundary, Arc::new(exit));
        }
        gateway
    }

    fn start_proxy(&mut self, ports: Ports, owner: Option<Owner>, boundary: &Boundary, exit: Arc<Exit>) {
        let connections = self.connections.clone();
        let mut reserved = None;
        match ports.proxy {
            Some(Entrance::Listening(listener)) => {
                self.tasks.spawn(exit.clone().serve(listener, connections.clone(), owner));
            }
            Some(Entrance::Reserved(socket)) => reserved = Some(socket),
            None => {}
        }
        let Some(redirected) = ports.redirected else { return };
        let names = Arc::new(Names::new(boundary));
        for socket in ports.nameservers {
            self.tasks.spawn(proxy::take_queries(socket, redirected.more_queries.clone()));
        }
        let lookups = Lookups { egress: exit.egress.clone(), names: names.clone(), search: ports.resolver.search };
        self.tasks.spawn(lookups.serve(redirected.queries));
        self.tasks.spawn(Direct::new(exit, names, connections, ports.loopback, reserved).serve(redirected.connections));
    }

    fn egress(&self, facts: &Facts, boundary: &Boundary) -> Egress {
        let trace = self.trace.clone();
        let on_refusal = move |denial| trace.add_refusal(denial);
        let rules = boundary.network.host_rules().cloned().collect();
        let mut egress = Egress::new(rules, Upstream::from_variables(&facts.project.variables), Arc::new(on_refusal));
        egress.manner = Manner::of(boundary);
        egress.flag_for_downloads = if boundary.network.proposes_fetch { Flag::Fetch } else { Flag::AllowHost };
        egress.open_rules.clone_from(&boundary.network.hosts);
        egress
    }

    /// Passes on what the command sent last. If that is cut short, it is a difference.
    pub(super) async fn finish(&self, record: &mut Record<'_>) -> Option<Difference> {
        let is_whole = self.tasks.is_empty() || self.connections.deliver_the_rest().await;
        for warning in self.connections.warnings() {
            record.warn(warning);
        }
        let target = "a connection that was sending".into();
        (!is_whole).then_some(Difference { kind: DifferenceKind::Killed, target, suggestion: None })
    }
}
