//! A container's published ports. Palisade listens on the run's loopback, since an engine publishes nothing from a
//! network that has no way out.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use hyper::Method;
use serde_json::Value;
use tokio::task::JoinSet;

use super::{
    bodies::entries,
    client::{self, Payload},
};
use crate::{
    facts::Engine,
    proxy::{Connections, tcp},
    sandbox::{Loopback, OpenedPort, OpenedPorts},
};

/// What it takes to listen for the run.
pub(super) struct Listening {
    pub loopback: Arc<Loopback>,
    pub opened: OpenedPorts,
    pub connections: Arc<Connections>,
}

/// The ports of one container. They close when it is dropped.
#[derive(Default)]
pub(super) struct Published {
    /// By the container's port, those that the command wants it at. Zero is any.
    pub wanted: BTreeMap<u16, Vec<u16>>,
    /// Each of the container's ports, with where it is.
    pub open: Vec<(u16, u16)>,
    admitted: Vec<OpenedPort>,
    tasks: JoinSet<()>,
}

impl Published {
    pub(super) fn new(wanted: BTreeMap<u16, Vec<u16>>) -> Self {
        Self { wanted, ..Self::default() }
    }

    pub(super) fn close(&mut self) {
        *self = Self::new(std::mem::take(&mut self.wanted));
    }

    /// Opens all or none.
    pub(super) fn open(&mut self, container: &str, engine: &Engine, listening: &Listening) -> io::Result<()> {
        if !self.open.is_empty() {
            return Ok(());
        }
        let mut all = Self::new(self.wanted.clone());
        for (inner, outer) in self.wanted.iter().flat_map(|(inner, outer)| outer.iter().map(|port| (*inner, *port))) {
            let listen = |ip: IpAddr, port| listening.opened.listen(&listening.loopback, SocketAddr::new(ip, port));
            let first = listen(Ipv4Addr::LOCALHOST.into(), outer)?;
            all.open.push((inner, first.0.port()));
            for (admitted, listener) in listen(Ipv6Addr::LOCALHOST.into(), first.0.port()).into_iter().chain([first]) {
                all.admitted.push(admitted);
                let (engine, connections) = (engine.clone(), listening.connections.clone());
                all.tasks.spawn(relay(listener, format!("/containers/{container}/json"), inner, engine, connections));
            }
        }
        *self = all;
        Ok(())
    }
}

/// The container is looked up for each connection: once it has stopped, its address may be another's.
async fn relay(
    listener: std::net::TcpListener,
    container: String,
    port: u16,
    engine: Engine,
    connections: Arc<Connections>,
) {
    tcp::accept_forever(listener, &connections, |client| {
        let (client, container, engine) = (connections.inside(client), container.clone(), engine.clone());
        async move {
            let described = client::require(&engine, Method::GET, &container, Payload::Nothing).await;
            if let Some(address) = described.ok().and_then(|described| address_of(&described, port, &engine))
                && let Ok(server) = tcp::connect(&[address]).await
            {
                tcp::relay(client, server).await;
            }
        }
    })
    .await;
}

fn address_of(container: &Value, port: u16, engine: &Engine) -> Option<SocketAddr> {
    let settings = container.get("NetworkSettings").filter(|_| container["State"]["Running"] == true)?;
    // The networks of a rootless engine cannot be reached from here.
    if engine.is_rootless {
        let outer = settings["Ports"][format!("{port}/tcp")][0]["HostPort"].as_str()?.parse().ok()?;
        return Some(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), outer));
    }
    let ip = entries(&settings["Networks"]).find_map(|(_, network)| network["IPAddress"].as_str()?.parse().ok())?;
    Some(SocketAddr::new(ip, port))
}
