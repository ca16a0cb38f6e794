//! Makes the bodies for the engine: the fields that were asked for, with the run's names, network and limits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{
    endpoints::Kind,
    fields,
    owned::{LABEL, Owned},
    refusal::{Result, refuse},
};
use crate::{policy::images::Image, sandbox::ResourceLimits};

const TMPFS_OPTIONS: &str = "rw ro exec noexec nosuid nodev noatime relatime size mode uid gid nr_inodes";
const VOLUME_OPTIONS: [&str; 3] = ["ro", "rw", "nocopy"];

pub(super) struct NewContainer {
    pub body: Value,
    pub image: Image,
    /// The engine's names of the volumes that it needs.
    pub volumes: BTreeSet<String>,
    /// By the container's port, those that the command wants it at. Zero is any.
    pub ports: BTreeMap<u16, Vec<u16>>,
    pub publishes_all: bool,
}

pub(super) fn container(body: &[u8], name: &str, owned: &Owned, limits: &ResourceLimits) -> Result<NewContainer> {
    let mut body = fields::CONTAINER.read(body)?;
    let image = owned.image(body["Image"].as_str().unwrap_or_default())?;
    body["Image"] = image.to_string().into();
    body["Labels"][LABEL] = owned.run.clone().into();
    keep_only_assignments(&mut body);
    // An old engine takes a colon here for a bind.
    if entries(&body["Volumes"]).any(|(path, _)| path.contains(':')) {
        return refuse("no path of the host's can be mounted; copy files in with the archive call");
    }
    let mut host = body["HostConfig"].take();
    let ports = ports(&std::mem::replace(&mut host["PortBindings"], json!({})))?;
    let publishes_all = std::mem::replace(&mut host["PublishAllPorts"], false.into()) == true;
    let volumes = mounts(&mut host, owned)?;
    join_networks(&mut body, &mut host, name, owned)?;
    // With raw sockets, it could send packets past its network's routes.
    push(&mut host["CapDrop"], "NET_RAW");
    for (field, limit) in [("Memory", limits.max_memory), ("PidsLimit", limits.max_procs)] {
        if let Some(limit) = limit {
            host[field] =
                host[field].as_u64().filter(|asked| *asked > 0).map_or(limit, |asked| asked.min(limit)).into();
        }
    }
    body["HostConfig"] = host;
    Ok(NewContainer { body, image, volumes, ports, publishes_all })
}

fn ports(bindings: &Value) -> Result<BTreeMap<u16, Vec<u16>>> {
    let mut ports = BTreeMap::new();
    for (inner, wanted) in entries(bindings) {
        let Some(inner) = tcp_port(inner) else { return refuse("only single TCP ports can be published") };
        let mut outer = Vec::new();
        for text in
            wanted.as_array().into_iter().flatten().map(|binding| binding["HostPort"].as_str().unwrap_or_default())
        {
            let Ok(port) = if text.is_empty() { "0" } else { text }.parse() else {
                return refuse("a port can be published only at one number, or at any");
            };
            outer.extend(Some(port).filter(|port| !outer.contains(port)));
        }
        ports.insert(inner, if outer.is_empty() { vec![0] } else { outer });
    }
    Ok(ports)
}

pub(super) fn tcp_port(text: &str) -> Option<u16> {
    text.strip_suffix("/tcp").unwrap_or(text).parse().ok()
}

/// Returns the volumes.
fn mounts(host: &mut Value, owned: &Owned) -> Result<BTreeSet<String>> {
    let mut volumes = BTreeSet::new();
    let mut volume = |name: &str| owned.new_name(name).inspect(|name| _ = volumes.insert(name.clone()));
    for bind in host["Binds"].as_array_mut().into_iter().flatten() {
        let parts: Vec<_> = bind.as_str().unwrap_or_default().split(':').collect();
        *bind = match parts[..] {
            [name, target] => format!("{}:{target}", volume(name)?),
            [name, target, mode] if mode.split(',').all(|it| VOLUME_OPTIONS.contains(&it)) => {
                format!("{}:{target}:{mode}", volume(name)?)
            }
            _ => return refuse("a volume is given as NAME:PATH, and then ro, rw or nocopy"),
        }
        .into();
    }
    for mount in host["Mounts"].as_array_mut().into_iter().flatten() {
        match (mount["Type"].as_str(), mount["Source"].as_str().unwrap_or_default()) {
            (Some(_), "") => {}
            (Some("volume"), name) => mount["Source"] = volume(name)?.into(),
            _ => return refuse("a mount can only be a volume or a tmpfs"),
        }
        // Podman joins a mount's fields with commas, and reads them again.
        if mount["Target"].as_str().is_some_and(|target| target.contains([',', '"', '\n'])) {
            return refuse("a mount's target cannot hold a comma or a quote");
        }
    }
    for (target, options) in entries(&host["Tmpfs"]) {
        let names =
            options.as_str().unwrap_or_default().split(',').map(|option| option.split('=').next().unwrap_or(option));
        if target.contains(':')
            || names.clone().any(|name| !name.is_empty() && !TMPFS_OPTIONS.split(' ').any(|known| known == name))
        {
            return refuse(format!("a tmpfs takes only the options {TMPFS_OPTIONS}"));
        }
    }
    Ok(volumes)
}

fn join_networks(body: &mut Value, host: &mut Value, name: &str, owned: &Owned) -> Result<()> {
    let asked = std::mem::replace(&mut body["NetworkingConfig"]["EndpointsConfig"], json!({}));
    let network = |name: &str| match name {
        _ if name == "host" || name.contains(':') => {
            refuse("a container cannot share the host's network, or another's")
        }
        _ => owned.find(Kind::Network, name),
    };
    let first = match host["NetworkMode"].as_str().unwrap_or_default() {
        "none" => return Ok(()),
        mode @ ("" | "default") => network(entries(&asked).next().map_or(mode, |(only, _)| only))?,
        mode => network(mode)?,
    };
    let mut endpoints = Map::from_iter([(first.clone(), json!({}))]);
    for (asked, endpoint) in entries(&asked) {
        endpoints.insert(network(asked)?, endpoint.clone());
    }
    // The others know it by the name that the command gave it.
    for endpoint in endpoints.values_mut() {
        push(&mut endpoint["Aliases"], name);
    }
    (host["NetworkMode"], body["NetworkingConfig"]["EndpointsConfig"]) = (first.into(), endpoints.into());
    Ok(())
}

pub(super) fn exec(body: &[u8]) -> Result<Value> {
    let mut body = fields::EXEC.read(body)?;
    keep_only_assignments(&mut body);
    Ok(body)
}

/// Podman would take the value of a bare name from its own environment.
fn keep_only_assignments(body: &mut Value) {
    if let Some(variables) = body.get_mut("Env").and_then(Value::as_array_mut) {
        variables.retain(|variable| variable.as_str().is_some_and(|text| text.contains('=')));
    }
}

/// It has no way out.
pub(super) fn network(body: &[u8], owned: &Owned) -> Result<Value> {
    let mut body = fields::NETWORK.read(body)?;
    body["Name"] = owned.new_name(body["Name"].as_str().unwrap_or_default())?.into();
    body["Labels"][LABEL] = owned.run.clone().into();
    (body["Driver"], body["Internal"], body["CheckDuplicate"]) = ("bridge".into(), true.into(), true.into());
    Ok(body)
}

pub(super) fn volume(body: &[u8], otherwise: &str, owned: &Owned) -> Result<Value> {
    let mut body = fields::VOLUME.read(body)?;
    body["Name"] = owned.new_name(body["Name"].as_str().filter(|name| !name.is_empty()).unwrap_or(otherwise))?.into();
    body["Labels"][LABEL] = owned.run.clone().into();
    Ok(body)
}

/// For a container that joins or leaves a network.
pub(super) fn member(body: &[u8], owned: &Owned) -> Result<Value> {
    let mut body = fields::MEMBER.read(body)?;
    let id = owned.find(Kind::Container, body["Container"].as_str().unwrap_or_default())?;
    push(&mut body["EndpointConfig"]["Aliases"], &owned.containers[&id]);
    body["Container"] = id.into();
    Ok(body)
}

/// Those of a list's filters that cannot ask about another's things.
pub(super) fn filters(asked: Option<&str>, kind: Kind, owned: &Owned) -> Result<String> {
    let Ok(asked) = serde_json::from_str::<Map<String, Value>>(asked.unwrap_or("{}")) else {
        return refuse("the filters are not a JSON object");
    };
    let mut filters = json!({});
    for (key, values) in asked {
        if !["label", "name", "id", "status", "health", "exited", "reference", "dangling", "driver"].contains(&&*key) {
            return refuse(format!("a list cannot be filtered by {}", key.escape_debug()));
        }
        let listed = values.as_array().into_iter().flatten().filter_map(Value::as_str);
        for value in listed.chain(entries(&values).map(|(value, _)| &**value)) {
            let exact =
                value.strip_prefix('^').filter(|_| key == "name").map(|name| name.trim_start_matches(['/', '?']));
            push(&mut filters[&key], &exact.map_or(value.into(), |name| format!("{}{name}", owned.prefix)));
        }
    }
    if kind != Kind::Image {
        push(&mut filters["label"], &format!("{LABEL}={}", owned.run));
    }
    Ok(filters.to_string())
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn push(list: &mut Value, item: &str) {
    match list {
        Value::Array(items) => items.push(item.into()),
        _ => *list = json!([item]),
    }
}
