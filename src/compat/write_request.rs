//! The request with which `palisade exec` writes a file.

use std::{collections::BTreeMap, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    base::error::{Error, Result, bail},
    config::{
        fault::from_value,
        read::{decode, from_json},
        values::{Table, Text},
    },
    policy::names::Source,
};

pub(crate) struct JsonWrite {
    pub path: PathBuf,
    pub content: Vec<u8>,
    /// `None` if the file must be absent.
    pub if_match: Option<String>,
    pub cwd: PathBuf,
    pub source: Option<Source>,
}

/// A misspelt condition, or a policy that would not count, must not go unnoticed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    write: Text,
    cwd: Text,
    content: Option<String>,
    content_base64: Option<String>,
    if_match: Option<String>,
    if_absent: Option<bool>,
    capability_intent_source: Option<Source>,
}

/// Whether this is a JSON object with the field `write`.
pub(crate) fn is_one(bytes: &[u8]) -> bool {
    let Ok(text) = decode(bytes) else { return false };
    let fields = serde_json::from_str::<BTreeMap<String, Option<IgnoredAny>>>(&text);
    fields.is_ok_and(|fields| fields.get("write").is_some_and(Option::is_some))
}

/// An error names the field.
pub(crate) fn parse(bytes: &[u8]) -> Result<JsonWrite> {
    let fault = |fault| Error::new(format!("bad request: {fault}"));
    let tree = decode(bytes).and_then(|text| from_json(&text)).map_err(fault)?;
    let Table::<Fields>(fields) = from_value(&tree).map_err(fault)?;
    let content = match (fields.content, fields.content_base64.map(|text| STANDARD.decode(text))) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(Ok(bytes))) => bytes,
        (None, Some(Err(_))) => bail!("bad request: `contentBase64` must be standard Base64, padded and on one line"),
        _ => bail!("bad request: give either `content` or `contentBase64`"),
    };
    if fields.if_match.is_some() == (fields.if_absent == Some(true)) {
        bail!("bad request: give either `ifMatch` with the file's SHA-256, or `ifAbsent: true`");
    }
    Ok(JsonWrite {
        path: fields.write.0.into(),
        content,
        if_match: fields.if_match,
        cwd: fields.cwd.0.into(),
        source: fields.capability_intent_source,
    })
}
