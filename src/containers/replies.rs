//! What the command is told of the engine and of its own things.

use serde_json::{Map, Value, json};

use super::{
    bodies::entries,
    endpoints::Kind,
    owned::{LABEL, Owned},
    ports::Published,
};

/// The rest tells of other containers, and of the host's proxies with their logins.
const INFO: &str = "ServerVersion OperatingSystem OSType OSVersion Architecture KernelVersion NCPU MemTotal Driver \
    CgroupDriver CgroupVersion IndexServerAddress LoggingDriver MemoryLimit SwapLimit";

pub(super) fn info(info: &Value) -> Value {
    let mut kept: Map<_, _> = entries(info)
        .filter(|(key, _)| INFO.split(' ').any(|it| it == *key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    kept.extend([("Labels".into(), json!([])), ("SecurityOptions".into(), json!([])), ("Runtimes".into(), json!({}))]);
    kept.into()
}

/// The engine has filtered the list by the run's label. This does not rely on that.
pub(super) fn keep_own(list: &mut Value, kind: Kind, owned: &Owned) {
    let items = if kind == Kind::Volume { list.get_mut("Volumes") } else { Some(list) };
    let Some(items) = items.and_then(Value::as_array_mut) else { return };
    if kind != Kind::Image {
        return items.retain(|item| item["Labels"][LABEL] == owned.run);
    }
    items.retain_mut(|image| {
        let Some(tags) = image.get_mut("RepoTags").and_then(Value::as_array_mut) else { return false };
        tags.retain(|tag| tag.as_str().is_some_and(|tag| owned.image(tag).is_ok()));
        !tags.is_empty()
    });
}

/// For one entry of the list of containers.
pub(super) fn list_ports(container: &mut Map<String, Value>, ports: &Published) {
    let open = ports.open.iter().filter(|_| container.get("State").is_some_and(|state| state == "running"));
    let listed = open
        .map(|(inner, outer)| json!({ "IP": "127.0.0.1", "PrivatePort": inner, "PublicPort": outer, "Type": "tcp" }));
    container.insert("Ports".into(), listed.collect());
}

pub(super) fn describe_ports(container: &mut Value, ports: &Published) {
    let is_running = container["State"]["Running"] == true;
    let binding =
        |ip, port: &u16| json!({ "HostIp": ip, "HostPort": if *port == 0 { String::new() } else { port.to_string() } });
    let exposed = entries(&container["Config"]["ExposedPorts"]).filter(|_| is_running);
    let (mut open, mut wanted): (Map<_, _>, _) =
        (exposed.map(|(port, _)| (port.clone(), Value::Null)).collect(), Map::new());
    for (inner, outer) in &ports.wanted {
        wanted.insert(format!("{inner}/tcp"), outer.iter().map(|port| binding("", port)).collect());
        let places = ports.open.iter().filter(|(port, _)| port == inner);
        if is_running {
            open.insert(format!("{inner}/tcp"), places.map(|(_, port)| binding("127.0.0.1", port)).collect());
        }
    }
    for (part, field, value) in [("HostConfig", "PortBindings", wanted), ("NetworkSettings", "Ports", open)] {
        if let Some(part) = container.get_mut(part).and_then(Value::as_object_mut) {
            part.insert(field.into(), value.into());
        }
    }
}
