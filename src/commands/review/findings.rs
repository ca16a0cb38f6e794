//! The reviewer's reply: its schema, the gate that it must pass, and its findings made safe to show.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    base::error::{Context, Result, bail},
    policy::names::vocabulary,
    redact::{Redactor, fence},
};

pub(crate) const MAX_REPLY_BYTES: usize = 4 << 20;
pub(crate) const MAX_FINDINGS: usize = 200;
pub(crate) const MAX_FIELD_BYTES: usize = 8192;
const TEXTS: [&str; 4] = ["title", "category", "location", "description"];

vocabulary! {
    /// The least comes first.
    pub(crate) enum Severity as "severity" {
        Low = "LOW",
        Medium = "MEDIUM",
        High = "HIGH",
        Blocking = "BLOCKING",
    }
}

impl Severity {
    /// In any letter case.
    pub(crate) fn read(word: &str) -> Result<Self, crate::policy::names::UnknownName> {
        match word.trim().to_ascii_uppercase().as_str() {
            "CRITICAL" => Ok(Self::Blocking),
            upper => upper.parse(),
        }
    }
}

/// Each text is one line, masked and bounded.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Finding {
    pub id: String,
    pub title: String,
    pub severity: Severity,
    pub category: String,
    /// Text, never a path to open.
    pub location: String,
    pub description: String,
}

/// What codex is asked to hold its answer to. It does not check that itself.
pub(super) fn schema() -> Value {
    let object = |properties: Value| {
        let names: Vec<_> = properties.as_object().into_iter().flat_map(|all| all.keys()).collect();
        json!({ "type": "object", "required": names, "additionalProperties": false, "properties": properties })
    };
    let text = |about: &str| json!({ "type": "string", "description": about });
    let finding = object(json!({
        "id": text("EXT-1, EXT-2 and so on"),
        "title": text("The problem, in a few words"),
        "severity": { "type": "string", "enum": Severity::NAMES },
        "category": text("One word, such as security, correctness or testing"),
        "location": text("The section of the spec, or the file and line"),
        "description": text("What goes wrong and when, and the change that would prevent it"),
    }));
    object(json!({ "findings": { "type": "array", "items": finding } }))
}

/// The usable findings, and how many others there were.
pub(crate) fn parse(reply: &[u8], redactor: &Redactor) -> Result<(Vec<Finding>, usize)> {
    if reply.len() > MAX_REPLY_BYTES {
        bail!("it is larger than 4 MiB");
    }
    // As a `Value`, the error names a place and quotes nothing.
    let reply: Value = serde_json::from_slice(reply).context(|| "it is not JSON".into())?;
    let Some(items) = reply["findings"].as_array() else { bail!("it has no list of findings") };

    let mut usable: Vec<_> = items.iter().enumerate().filter_map(|(at, item)| Some((severity(item)?, at))).collect();
    // Where there are too many, trifles must not crowd out what is grave.
    usable.sort_by_key(|(severity, _)| std::cmp::Reverse(*severity));
    usable.truncate(MAX_FINDINGS);
    usable.sort_by_key(|(_, at)| *at);
    let mut findings: Vec<_> = usable.iter().filter_map(|(_, at)| Finding::read(&items[*at], redactor)).collect();
    if findings.is_empty() && !items.is_empty() {
        bail!("{} of {0} findings were dropped as malformed", items.len());
    }
    number(&mut findings);
    let dropped = items.len() - findings.len();
    Ok((findings, dropped))
}

/// How many findings were dropped with nobody knowing how grave they are.
pub(super) fn count_malformed(reply: &[u8]) -> usize {
    let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
    reply["findings"].as_array().into_iter().flatten().filter(|item| severity(item).is_none()).count()
}

/// `None` if the item is no finding.
fn severity(item: &Value) -> Option<Severity> {
    let are_texts = TEXTS.iter().all(|name| item[name].is_string() || item[name].is_null());
    let says_something = ["title", "description"].iter().any(|name| item[name].as_str() > Some(""));
    Severity::read(item["severity"].as_str()?).ok().filter(|_| are_texts && says_something)
}

/// Keeps the first use of each well-formed id, and gives the other findings free ones.
fn number(findings: &mut [Finding]) {
    let is_id = |id: &str| {
        let digits = id.strip_prefix("EXT-").unwrap_or_default();
        (1..=5).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    let mut taken = BTreeSet::new();
    let unnamed: Vec<_> = findings.iter_mut().filter(|it| !is_id(&it.id) || !taken.insert(it.id.clone())).collect();
    let free = (1..).map(|number| format!("EXT-{number}")).filter(|id| !taken.contains(id));
    unnamed.into_iter().zip(free).for_each(|(finding, id)| finding.id = id);
}

impl Finding {
    pub(super) fn read(item: &Value, redactor: &Redactor) -> Option<Self> {
        let text = |name: &str| one_line(item[name].as_str().unwrap_or_default(), redactor);
        let [title, category, location, description] = TEXTS.map(text);
        Some(Self { id: text("id"), title, severity: severity(item)?, category, location, description })
    }

    pub(crate) fn line(&self) -> String {
        let Self { id, title, severity, location, description, .. } = self;
        format!("- [{id} {severity}] {title}: {description} (location: {location})\n")
    }
}

/// Masked before it is cut, or the cut would leave a secret's start.
pub(super) fn one_line(text: &str, redactor: &Redactor) -> String {
    let text = fence::clean(text, redactor).replace(['\n', '\t'], " ");
    fence::cut(text.trim(), MAX_FIELD_BYTES).to_owned()
}

pub(crate) fn fenced(text: &str) -> Result<String> {
    fence::wrap("EXTERNAL_REVIEW", &defused(text), false)
}

/// Scripts look for our status lines, perhaps with no anchor, so their look-alikes are broken too.
pub(super) fn defused(text: &str) -> String {
    text.replace("EXTREV_RESULT", "EXTREV\u{200b}_RESULT")
        .replace("external-review status", "external\u{200b}-review status")
}

#[cfg(test)]
mod tests;
