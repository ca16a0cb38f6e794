//! The fields that a request's body may have. A body is read into these and written anew, since the engine takes a key
//! in any letter case and the last of two.

use serde_json::{Map, Value};

use self::Shape::{Dropped, Flag, List, Number, Object, OneOf, Table, Text, Words};
use super::refusal::{Result, refuse};

pub(super) enum Shape {
    Text,
    /// A command: one text, or a list. An empty one counts, since it overrides the image's.
    Words,
    Flag,
    Number,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    /// Its keys are the client's own.
    Table(&'static Shape),
    /// Each row names the fields that have one shape.
    Object(&'static [(&'static str, Shape)]),
    /// It means nothing to the engine, or Palisade decides it.
    Dropped,
}

const NOTHING: Shape = Object(&[]);
const ENDPOINT: Shape = Object(&[("Aliases", List(&Text)), ("NetworkID", Dropped)]);

const HOST: Shape = Object(&[
    ("NetworkMode", Text),
    ("PortBindings", Table(&List(&Object(&[("HostPort", Text), ("HostIp", Dropped)])))),
    ("PublishAllPorts AutoRemove ReadonlyRootfs Init", Flag),
    ("Binds CapDrop GroupAdd ExtraHosts DnsSearch DnsOptions", List(&Text)),
    ("Tmpfs", Table(&Text)),
    ("Mounts", List(&MOUNT)),
    (
        "Memory MemoryReservation MemorySwap MemorySwappiness ShmSize NanoCpus CpuShares CpuPeriod CpuQuota PidsLimit",
        Number,
    ),
    ("Ulimits", List(&Object(&[("Name", Text), ("Soft Hard", Number)]))),
    ("ConsoleSize", List(&Number)),
    ("RestartPolicy", Object(&[("Name", OneOf(&["no", "on-failure"])), ("MaximumRetryCount", Number)])),
    ("LogConfig", Object(&[("Type", OneOf(&["json-file", "none"]))])),
    ("IpcMode CgroupnsMode", OneOf(&["private"])),
    ("ContainerIDFile", Dropped),
]);

const MOUNT: Shape = Object(&[
    ("Type", OneOf(&["volume", "tmpfs"])),
    ("Source Target", Text),
    ("ReadOnly", Flag),
    ("VolumeOptions", Object(&[("NoCopy", Flag)])),
    ("TmpfsOptions", Object(&[("SizeBytes Mode", Number)])),
]);

pub(super) const CONTAINER: Shape = Object(&[
    ("Image Hostname Domainname User WorkingDir StopSignal", Text),
    ("Cmd Entrypoint", Words),
    ("Env", List(&Text)),
    ("Labels", Table(&Text)),
    ("ExposedPorts Volumes", Table(&NOTHING)),
    ("AttachStdin AttachStdout AttachStderr Tty OpenStdin StdinOnce NetworkDisabled", Flag),
    ("StopTimeout", Number),
    ("Healthcheck", Object(&[("Test", List(&Text)), ("Interval Timeout StartPeriod StartInterval Retries", Number)])),
    ("HostConfig", HOST),
    ("NetworkingConfig", Object(&[("EndpointsConfig", Table(&ENDPOINT))])),
    // Some clients repeat these parameters in the body.
    ("name platform", Dropped),
]);

pub(super) const EXEC: Shape = Object(&[
    ("Cmd", Words),
    ("Env", List(&Text)),
    ("User WorkingDir DetachKeys", Text),
    ("AttachStdin AttachStdout AttachStderr Tty Detach", Flag),
    ("ConsoleSize", List(&Number)),
    ("Container", Dropped),
]);

pub(super) const START: Shape = Object(&[("t signal", Dropped)]);
pub(super) const EXEC_START: Shape =
    Object(&[("Detach Tty", Flag), ("ConsoleSize", List(&Number)), ("stdin hijack", Dropped)]);

pub(super) const NETWORK: Shape = Object(&[
    ("Name", Text),
    ("Labels", Table(&Text)),
    ("Driver", OneOf(&["bridge"])),
    ("IPAM", Object(&[("Driver", OneOf(&["default"]))])),
    ("CheckDuplicate Internal Attachable EnableIPv4", Dropped),
]);

pub(super) const MEMBER: Shape = Object(&[("Container", Text), ("Force", Flag), ("EndpointConfig", ENDPOINT)]);
pub(super) const VOLUME: Shape = Object(&[("Name", Text), ("Labels", Table(&Text)), ("Driver", OneOf(&["local"]))]);

impl Shape {
    /// Always gives an object.
    pub(super) fn read(&self, body: &[u8]) -> Result<Value> {
        match serde_json::from_slice(if body.trim_ascii().is_empty() { b"null" } else { body }) {
            Ok(value) => self.rewrite(&value, "the body"),
            Err(cause) => refuse(format!("the body is not JSON: {cause}")),
        }
    }

    fn rewrite(&self, value: &Value, place: &str) -> Result<Value> {
        Ok(match (self, value) {
            (Text | Words, Value::String(_)) | (Flag, Value::Bool(_)) => value.clone(),
            (Number, Value::Number(number)) if number.is_i64() => value.clone(),
            (OneOf(choices), Value::String(text)) if choices.contains(&&**text) => value.clone(),
            (OneOf(choices), _) => return refuse(format!("{place} can only be {}", choices.join(" or "))),
            (Text, Value::Null) => "".into(),
            (List(_), Value::Null) => Value::Array(Vec::new()),
            (Object(_), Value::Null) => Map::new().into(),
            (Words, Value::Array(_)) => List(&Text).rewrite(value, place)?,
            (List(item), Value::Array(items)) => {
                items.iter().map(|it| item.rewrite(it, place)).collect::<Result<_>>()?
            }
            (Table(item), Value::Object(entries)) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), item.rewrite(value, place)?)));
                entries.collect::<Result<Map<_, _>>>()?.into()
            }
            (Object(rows), Value::Object(entries)) => {
                let mut fields = Map::new();
                for (key, value) in entries {
                    let named = |(names, shape): &'static (&str, Shape)| {
                        Some((names.split(' ').find(|name| name.eq_ignore_ascii_case(key))?, shape))
                    };
                    match rows.iter().find_map(named) {
                        Some((_, Dropped)) => {}
                        Some((_, shape)) if value.is_null() || (matches!(shape, OneOf(_)) && value == "") => {}
                        Some((name, shape)) => _ = fields.insert(name.into(), shape.rewrite(value, name)?),
                        None if is_empty(value) => {}
                        None => {
                            return refuse(format!(
                                "{} is not allowed in {place}",
                                key.chars().take(60).collect::<String>()
                            ));
                        }
                    }
                }
                fields.into()
            }
            _ => return refuse(format!("{place} has the wrong type")),
        })
    }
}

/// Clients spell out every field that they know, with such values.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.values().all(is_empty),
    }
}
