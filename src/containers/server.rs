//! Carries out one of the command's requests.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use http_body_util::{BodyExt, Limited};
use hyper::{
    Method, Request, StatusCode,
    body::{Bytes, Incoming},
    header,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    bodies::{self, NewContainer, entries, tcp_port},
    client::{self, Answer, Payload},
    endpoints::{Action, Call, Kind},
    fields,
    janitor::Janitor,
    owned::{DEFAULT_NETWORK, LABEL, Owned},
    ports::{Listening, Published},
    refusal::{Result, Stop, failed, refuse},
    replies,
};
use crate::{facts::Engine, policy::outcome::HttpRequest, sandbox::ResourceLimits};

const LARGEST_BODY: usize = 1 << 20;
const MOST_THINGS: usize = 4096;

pub(super) type Audit = Box<dyn Fn(HttpRequest) -> crate::base::error::Result<()> + Send + Sync>;

pub(super) struct Server {
    pub engine: Engine,
    pub limits: ResourceLimits,
    pub listening: Listening,
    pub audit: Audit,
    pub default_network: OnceCell<()>,
    pub state: Mutex<State>,
}

pub(super) struct State {
    pub owned: Owned,
    /// By the containers' ids.
    pub ports: BTreeMap<String, Published>,
    /// `None` once the run is over.
    pub janitor: Option<Janitor>,
    /// How many things the engine was asked to make, and for how many it has answered.
    pub asked: usize,
    pub answered: usize,
}

pub(super) enum Outcome {
    Json(StatusCode, Value),
    /// The engine's reply, which may go on for long, or turn into a container's streams.
    Stream(Answer),
}

impl Server {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn carry_out(&self, request: Request<Incoming>) -> Result<Outcome> {
        let call = Call::of(request.method(), request.uri())?;
        let upgrades = matches!(call.action, Action::Attach | Action::StartExec)
            && request.headers().contains_key(header::UPGRADE);
        let name =
            call.name.as_ref().map(|name| self.state().owned.find(call.kind, name)).transpose()?.unwrap_or_default();
        if call.action == Action::Upload {
            return self
                .pass(&call, &call.target(&name, &[]), Payload::Archive(request.into_body().boxed_unsync()), false)
                .await;
        }
        let body = read_body(request).await?;
        if call.kind == Kind::Network {
            self.make_default_network().await?;
        }
        let payload = match call.action {
            Action::Create => return self.create(&call, &body).await,
            Action::Pull => return self.pull(&call).await,
            Action::List => return self.list(&call).await,
            Action::Remove => return self.remove(&call, &name).await,
            Action::Info | Action::Describe => return self.describe(&call, &name).await,
            Action::CreateExec => return self.create_exec(&call, &name, &body).await,
            Action::StartExec => Payload::Json(fields::EXEC_START.read(&body)?),
            Action::Connect | Action::Disconnect => Payload::Json(bodies::member(&body, &self.state().owned)?),
            Action::Start => {
                fields::START.read(&body)?;
                self.open_ports(&name).await?;
                Payload::Nothing
            }
            Action::Pass | Action::Attach | Action::Upload => Payload::Nothing,
        };
        self.pass(&call, &call.target(&name, &[]), payload, upgrades).await
    }

    async fn pass(&self, call: &Call, target: &str, payload: Payload, upgrades: bool) -> Result<Outcome> {
        let answer = client::send(&self.engine, call.method.clone(), target, payload, upgrades).await?;
        if answer.0.status().as_u16() < 400 {
            return Ok(Outcome::Stream(answer));
        }
        client::read(answer).await.map(|(status, reply)| Outcome::Json(status, reply))
    }

    async fn ask(&self, call: &Call, target: &str, payload: Payload) -> Result<(StatusCode, Value)> {
        client::ask(&self.engine, call.method.clone(), target, payload).await
    }

    async fn inspect(&self, target: &str) -> Result<Value> {
        client::require(&self.engine, Method::GET, target, Payload::Nothing).await
    }

    fn log(&self, path: String) -> Result<()> {
        let request = HttpRequest { method: "POST".into(), host: "container engine".into(), path, refusal: None };
        (self.audit)(request).map_err(failed("cannot write the audit log"))
    }

    /// Has the engine make something, once the janitor knows of it.
    async fn make(&self, kind: Kind, name: &str, target: &str, body: Value) -> Result<(StatusCode, Value)> {
        {
            let State { janitor, asked, .. } = &mut *self.state();
            let Some(janitor) = janitor.as_mut().filter(|_| *asked < MOST_THINGS) else {
                return refuse(format!("a run can make at most {MOST_THINGS} containers, networks and volumes"));
            };
            janitor.note(kind, name).map_err(failed("cannot note what is to be removed"))?;
            *asked += 1;
        }
        let answer = client::ask(&self.engine, Method::POST, target, Payload::Json(body)).await;
        let State { owned, answered, .. } = &mut *self.state();
        *answered += 1;
        if let Some(id) = answer.as_ref().ok().and_then(|(_, reply)| reply["Id"].as_str()) {
            let things = if kind == Kind::Container { &mut owned.containers } else { &mut owned.networks };
            // The name may have been that of one which has removed itself.
            things.retain(|_, known| *known != name[owned.prefix.len()..]);
            things.insert(id.into(), name[owned.prefix.len()..].into());
        }
        answer
    }

    async fn make_for_a_container(&self, kind: Kind, body: Value) -> Result<()> {
        let (name, target) = (
            body["Name"].as_str().unwrap_or_default().to_owned(),
            if kind == Kind::Network { "/networks/create" } else { "/volumes/create" },
        );
        match self.make(kind, &name, target, body).await? {
            (status, _) if status.is_success() => Ok(()),
            (_, reply) => Err(Stop::Failed(format!(
                "the engine cannot make {name}: {}",
                reply["message"].as_str().unwrap_or_default()
            ))),
        }
    }

    pub(super) async fn make_default_network(&self) -> Result<()> {
        let make = async || {
            let body = bodies::network(json!({ "Name": DEFAULT_NETWORK }).to_string().as_bytes(), &self.state().owned)?;
            self.make_for_a_container(Kind::Network, body).await
        };
        self.default_network.get_or_try_init(make).await.map(drop)
    }

    async fn create(&self, call: &Call, body: &[u8]) -> Result<Outcome> {
        let unnamed = format!("unnamed-{}", &crate::audit::new_id()[..8]);
        let body = match call.kind {
            Kind::Container => {
                return self
                    .create_container(
                        call,
                        call.parameter("name").map_or(&unnamed, |it| it.trim_start_matches('/')),
                        body,
                    )
                    .await;
            }
            Kind::Network => bodies::network(body, &self.state().owned)?,
            _ => bodies::volume(body, &unnamed, &self.state().owned)?,
        };
        let name = body["Name"].as_str().unwrap_or_default().to_owned();
        self.make(call.kind, &name, &call.target("", &[]), body)
            .await
            .map(|(status, reply)| Outcome::Json(status, reply))
    }

    async fn create_container(&self, call: &Call, name: &str, body: &[u8]) -> Result<Outcome> {
        let (run, full_name) = {
            let owned = &self.state().owned;
            (owned.run.clone(), owned.new_name(name)?)
        };
        let NewContainer { mut body, image, volumes, mut ports, publishes_all } =
            bodies::container(body, name, &self.state().owned, &self.limits)?;
        if publishes_all {
            let described = self.inspect(&format!("/images/{image}/json")).await?;
            let exposed = entries(&described["Config"]["ExposedPorts"]).chain(entries(&body["ExposedPorts"]));
            for port in exposed.filter_map(|(port, _)| tcp_port(port)) {
                ports.entry(port).or_insert(vec![0]);
            }
        }
        if self.engine.is_rootless {
            for port in ports.keys() {
                body["HostConfig"]["PortBindings"][format!("{port}/tcp")] =
                    json!([{ "HostIp": "127.0.0.1", "HostPort": "" }]);
            }
        } else {
            // Some engines would pass its name lookups on through the host's resolver.
            body["HostConfig"]["Dns"] = json!(["127.0.0.1"]);
        }
        self.make_default_network().await?;
        for volume in volumes {
            self.make_for_a_container(Kind::Volume, json!({ "Name": volume, "Labels": { LABEL: run } })).await?;
        }
        self.log(format!("/containers/create?image={image}&name={full_name}"))?;
        let (status, reply) =
            self.make(Kind::Container, &full_name, &call.target("", &[("name", &full_name)]), body).await?;
        if let Some(id) = reply["Id"].as_str() {
            self.state().ports.insert(id.into(), Published::new(ports));
        }
        Ok(Outcome::Json(status, reply))
    }

    async fn open_ports(&self, id: &str) -> Result<()> {
        let open =
            || self.state().ports.get_mut(id).map_or(Ok(()), |ports| ports.open(id, &self.engine, &self.listening));
        if open().is_ok() {
            return Ok(());
        }
        // One of the run's containers may have stopped, and left its port.
        let others: Vec<_> =
            self.state().ports.iter().filter(|(_, ports)| !ports.open.is_empty()).map(|(id, _)| id.clone()).collect();
        for other in others {
            let is_running =
                self.inspect(&format!("/containers/{other}/json")).await.is_ok_and(|it| it["State"]["Running"] == true);
            if let Some(ports) = self.state().ports.get_mut(&other).filter(|_| !is_running) {
                ports.close();
            }
        }
        tokio::task::yield_now().await;
        open().map_err(failed("cannot publish a port"))
    }

    async fn remove(&self, call: &Call, id: &str) -> Result<Outcome> {
        // Its nameless volumes have no label, and would be left.
        let outcome = self.pass(call, &call.target(id, &[("v", "1")]), Payload::Nothing, false).await?;
        if matches!(outcome, Outcome::Stream(_)) {
            let State { owned, ports, .. } = &mut *self.state();
            owned.containers.remove(id);
            ports.remove(id);
        }
        Ok(outcome)
    }

    async fn create_exec(&self, call: &Call, container: &str, body: &[u8]) -> Result<Outcome> {
        let (status, reply) = self.ask(call, &call.target(container, &[]), Payload::Json(bodies::exec(body)?)).await?;
        self.state().owned.execs.extend(reply["Id"].as_str().map(String::from));
        Ok(Outcome::Json(status, reply))
    }

    async fn pull(&self, call: &Call) -> Result<Outcome> {
        let Some(name) = call.parameter("fromImage").filter(|_| call.parameter("fromSrc").is_none()) else {
            return refuse("an image can only be pulled, and none imported");
        };
        let version = call.parameter("tag").map(|tag| format!("{}{tag}", if tag.contains(':') { '@' } else { ':' }));
        // A tag among the parameters takes the place of one in the name.
        let image = match (crate::policy::images::Image::parse(name), version) {
            (Some(image), Some(version)) => self.state().owned.image(&format!("{}{version}", image.name))?,
            _ => self.state().owned.image(name)?,
        };
        self.log(format!("/images/create?image={image}"))?;
        self.pass(
            call,
            &call.target("", &[("fromImage", &image.name), ("tag", &image.version[1..])]),
            Payload::Nothing,
            false,
        )
        .await
    }

    async fn list(&self, call: &Call) -> Result<Outcome> {
        let filters = bodies::filters(call.parameter("filters"), call.kind, &self.state().owned)?;
        let (status, mut list) = self.ask(call, &call.target("", &[("filters", &filters)]), Payload::Nothing).await?;
        let State { owned, ports, .. } = &*self.state();
        replies::keep_own(&mut list, call.kind, owned);
        for item in list.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            if let Some(ports) = item.get("Id").and_then(Value::as_str).and_then(|id| ports.get(id)) {
                replies::list_ports(item, ports);
            }
        }
        Ok(Outcome::Json(status, list))
    }

    async fn describe(&self, call: &Call, name: &str) -> Result<Outcome> {
        let (status, mut reply) = self.ask(call, &call.target(name, &[]), Payload::Nothing).await?;
        let State { owned, ports, .. } = &mut *self.state();
        let image = match call.kind {
            Kind::Engine if status.is_success() => return Ok(Outcome::Json(status, replies::info(&reply))),
            Kind::Image => reply["Id"].as_str(),
            _ => reply["Image"].as_str(),
        };
        owned.image_ids.extend(image.map(|id| id.trim_start_matches("sha256:").to_owned()));
        if let Some(ports) = ports.get(name) {
            replies::describe_ports(&mut reply, ports);
        }
        Ok(Outcome::Json(status, reply))
    }
}

async fn read_body(request: Request<Incoming>) -> Result<Bytes> {
    match Limited::new(request.into_body(), LARGEST_BODY).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(_) => refuse("the body is over 1 MiB, or broke off"),
    }
}
