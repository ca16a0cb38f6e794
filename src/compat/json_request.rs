//! CodeDecay's request object, which `palisade exec` reads.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::codedecay_config::{Millis, Safety, ignored};
use crate::{
    base::error::{Error, Result, bail},
    config::{
        fault::from_value,
        read::{decode, from_json},
        values::{List, Table, Text, Variable, checked, is_variable},
    },
    policy::{
        capability::Scope,
        grants::EnvGrant,
        names::{Capability, Source},
    },
};

/// Most of it is for `stdin`.
pub(crate) const MAX_REQUEST_BYTES: usize = 16 << 20;
const KEYS: [&str; 14] = [
    "command",
    "argv",
    "name",
    "args",
    "evidence",
    "cwd",
    "timeoutMs",
    "safety",
    "stdin",
    "env",
    "outputLimit",
    "capabilityIntentSource",
    "capabilityAudit",
    "capabilityApproval",
];

pub(crate) struct JsonRequest {
    /// With one, only a decision is wanted.
    pub capability: Option<Capability>,
    pub scope: Scope,
    /// Given in place of the scope's command: a configured command, to which `words` are appended, or `words` alone.
    pub name: Option<String>,
    pub words: Vec<String>,
    pub evidence: bool,
    pub cwd: PathBuf,
    pub timeout: Option<Duration>,
    pub safety: Option<Safety>,
    pub stdin: Option<String>,
    pub env: Vec<EnvGrant>,
    pub output_limit: Option<usize>,
    pub source: Option<Source>,
    /// Whether it asks for a copy in CodeDecay's log, if it says.
    pub mirror: Option<bool>,
    /// The session, and the id of its approval.
    pub approval: Option<(String, Option<String>)>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    command: Option<Text>,
    argv: Option<Vec<Literal>>,
    name: Option<Text>,
    args: Option<Vec<Literal>>,
    evidence: Option<bool>,
    cwd: Text,
    timeout_ms: Option<Millis>,
    safety: Option<Value>,
    stdin: Option<String>,
    env: Option<BTreeMap<String, Option<Literal>>>,
    output_limit: Option<Bytes>,
    capability_intent_source: Option<Source>,
    capability_audit: Option<bool>,
    capability_approval: Option<Table<Approval>>,
    capability: Option<Capability>,
    paths: Option<List<Text>>,
    hosts: Option<List<Text>>,
    secrets: Option<List<Variable>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Approval {
    session_id: Text,
    approval_id: Option<Text>,
    tool_name: Option<Text>,
}

checked!(Bytes(usize) from Value, |value| match value.as_f64() {
    Some(bytes @ 1.0..) if bytes.fract() == 0.0 => Ok(bytes as usize),
    _ => bail!("must be a positive integer, not {value}"),
});

// The value is not quoted back: it may be a secret.
checked!(Literal(String) from Value, |value| match value {
    Value::String(text) if !text.contains('\0') => Ok(text),
    _ => bail!("must be a string with no NUL character"),
});

/// An error names the field.
pub(crate) fn parse(bytes: &[u8]) -> Result<JsonRequest> {
    if bytes.len() > MAX_REQUEST_BYTES {
        let field = field_at_the_cut(bytes);
        bail!("the request is over 16 MiB{field}; pass large input as a file in the workspace");
    }
    let fault = |fault| Error::new(format!("bad request: {fault}"));
    let tree = decode(bytes).and_then(|text| from_json(&text)).map_err(fault)?;
    if !tree.is_object() {
        bail!("bad request: standard input must hold one JSON object, with `command` and `cwd`");
    }
    let Table::<Fields>(fields) = from_value(&tree).map_err(fault)?;
    check_target(&fields)?;
    let needed = ["timeoutMs", "safety"].into_iter().filter(|_| fields.capability.is_none());
    if let Some(key) = needed.into_iter().find(|key| tree[key].is_null()) {
        bail!("bad request: `{key}` is missing");
    }
    let env = fields.env.into_iter().flatten().filter_map(|(name, value)| Some((name, value?.0)));
    let env: Vec<_> = env.map(|(name, value)| EnvGrant { name, value: Some(value.into()) }).collect();
    if !env.iter().all(|grant| is_variable(&grant.name)) {
        bail!("bad request: env: each key must be a variable's name: letters, digits and `_`");
    }
    let approval = fields.capability_approval.map(|table| table.0);
    Ok(JsonRequest {
        capability: fields.capability,
        scope: Scope {
            command: fields.command.map(Into::into),
            paths: fields.paths.unwrap_or_default().0.into_iter().map(|path| path.0.into()).collect(),
            hosts: fields.hosts.unwrap_or_default().unwrapped(),
            secrets: fields.secrets.unwrap_or_default().unwrapped(),
            tool: approval.as_ref().and_then(|each| Some(each.tool_name.as_ref()?.0.clone())),
        },
        name: fields.name.map(Into::into),
        words: fields.argv.or(fields.args).into_iter().flatten().map(Into::into).collect(),
        evidence: fields.evidence == Some(true),
        cwd: fields.cwd.0.into(),
        timeout: fields.timeout_ms.map(Into::into),
        safety: fields.safety.as_ref().map(Safety::from_value).transpose()?,
        stdin: fields.stdin,
        env,
        output_limit: fields.output_limit.map(Into::into),
        source: fields.capability_intent_source,
        mirror: fields.capability_audit,
        approval: approval.map(|each| (each.session_id.0, each.approval_id.map(Into::into))),
        warnings: ignored("request", &fields.unknown, &KEYS),
    })
}

fn check_target(Fields { command, argv, name, args, capability, .. }: &Fields) -> Result<()> {
    match (command, argv.as_deref(), name) {
        (None, None, None) if capability.is_none() => bail!("bad request: `command` is missing"),
        (Some(_), Some(_), _) | (Some(_), _, Some(_)) | (_, Some(_), Some(_)) => {
            bail!("bad request: give only one of `command`, `argv` and `name`")
        }
        (_, Some(argv), _) if argv.first().is_none_or(|program| program.0.is_empty()) => {
            bail!("bad request: argv: must start with a program")
        }
        (_, _, None) if args.is_some() => {
            bail!("bad request: `args` are appended to a `name`; give one, or use `argv`")
        }
        _ => Ok(()),
    }
}

/// Says in which field a request that was cut short ends.
fn field_at_the_cut(bytes: &[u8]) -> String {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let error = serde_path_to_error::deserialize::<_, BTreeMap<String, IgnoredAny>>(&mut input).err();
    let field = error.map(|error| error.path().to_string()).filter(|key| KEYS.contains(&key.as_str()));
    field.map_or(String::new(), |field| format!(", at `{field}`"))
}
