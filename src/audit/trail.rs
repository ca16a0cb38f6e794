//! One run's records: what they hold, and their redaction.

use std::{
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::Serialize;

use super::{
    Log, Phase, REQUEST_PHASE, VERSION,
    log::{APPEND, identity},
};
use crate::{
    base::{
        error::{Context, Result},
        store::{Dir, hex},
    },
    policy::{
        names::{Capability, Source},
        outcome::{Denial, Difference, HttpRequest, SandboxReport, Status},
    },
    redact::{Redacted, Redactor},
};

/// What is known at a phase. None of it needs to be redacted yet.
#[derive(Debug, Clone, Default)]
pub(crate) struct Details {
    pub context: Option<super::Context>,
    /// As flags, from every layer.
    pub grants: Vec<String>,
    pub paths: Vec<PathBuf>,
    pub duration_ms: Option<u64>,
    pub status: Option<Status>,
    pub exit_code: Option<i32>,
    pub sandbox: Option<SandboxReport>,
    pub denials: Vec<Denial>,
    /// Protected files that changed.
    pub changed: Vec<String>,
    pub differences: Vec<Difference>,
}

/// The fields that CodeDecay's log has too.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    id: String,
    at: String,
    phase: Phase,
    capability: Capability,
    intent_source: Source,
    decision: &'static str,
    reason: Redacted,
    command: &'a Redacted,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<Redacted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    v: u64,
    run_id: &'a str,
    #[serde(flatten)]
    event: &'a Event<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<super::Context>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    grants: Vec<Redacted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<SandboxReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    denials: Vec<Denial>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changed: Vec<Redacted>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    differences: Vec<Difference>,
}

/// A run can make thousands, so they do not repeat its command.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RequestRecord<'a> {
    v: u64,
    run_id: &'a str,
    id: String,
    at: String,
    phase: &'static str,
    capability: Capability,
    decision: &'static str,
    #[serde(flatten)]
    request: HttpRequest,
}

/// Writes the records of one run.
pub(crate) struct Trail {
    log: Log,
    run_id: String,
    capability: Capability,
    source: Source,
    command: Redacted,
    redactor: Redactor,
    mirror: Option<File>,
    last_hash: Option<String>,
    /// The file on which the run is marked as alive.
    marked: Option<(u64, u64)>,
}

impl Trail {
    pub(crate) fn new(
        log: Log,
        run_id: String,
        capability: Capability,
        source: Source,
        command: &str,
        redactor: Redactor,
    ) -> Self {
        let command = redactor.text(command);
        let (mirror, last_hash, marked) = (None, None, None);
        Self { log, run_id, capability, source, command, redactor, mirror, last_hash, marked }
    }

    /// Also appends CodeDecay's fields to that tool's log. The command can write that file, so it
    /// is never read or locked, and a failed write to it fails nothing.
    pub(crate) fn mirror_to(&mut self, path: &Path, workspace: &Path) -> Result<()> {
        let open = || {
            let (dir, name) = Dir::holding(path, workspace)?;
            let file = dir.open_regular(&name, APPEND)?;
            if Some(&*name) != path.file_name() || file.metadata()?.nlink() > 1 {
                return Err(io::Error::other("it is a link to another file; remove it"));
            }
            Ok((identity(&file)? != self.log.identity()).then_some(file))
        };
        self.mirror = open().context(|| format!("cannot append to {}", path.display()))?;
        Ok(())
    }

    pub(crate) fn record(&mut self, phase: Phase, reason: &str, details: Details) -> Result<()> {
        let text = |text: &str| self.redactor.text(text);
        let event = Event {
            id: new_id(),
            at: now(),
            phase,
            capability: self.capability,
            intent_source: self.source,
            decision: match phase {
                Phase::Denied => "deny",
                Phase::Deferred => "ask",
                _ => "allow",
            },
            reason: text(reason),
            command: &self.command,
            paths: details.paths.iter().map(|path| text(&path.to_string_lossy())).collect(),
            duration_ms: details.duration_ms,
            status: details.status,
        };
        let mut record = Record {
            v: VERSION,
            run_id: &self.run_id,
            event: &event,
            context: details.context.map(|context| context.redacted(&self.redactor)),
            grants: details.grants.iter().map(|flag| self.redactor.flag(flag)).collect(),
            exit_code: details.exit_code,
            sandbox: details.sandbox,
            denials: details.denials,
            changed: details.changed.iter().map(|path| text(path)).collect(),
            differences: details.differences,
        };
        record.nested_texts().for_each(|field| *field = text(field).into_string());

        self.last_hash = Some(self.log.append(&encode(&record)?)?);
        if !phase.is_final() && self.marked != Some(self.log.identity()) {
            self.log.mark_alive(&self.run_id);
            self.marked = Some(self.log.identity());
        }
        if let Some(mut mirror) = self.mirror.as_ref() {
            let _ = mirror.write_all((encode(&event)? + "\n").as_bytes());
        }
        Ok(())
    }

    pub(crate) fn record_request(&mut self, mut request: HttpRequest) -> Result<()> {
        let HttpRequest { method, host, path, refusal } = &mut request;
        for text in [method, host, path].into_iter().chain(refusal) {
            *text = self.redactor.text(text).into_string();
        }
        let record = RequestRecord {
            v: VERSION,
            run_id: &self.run_id,
            id: new_id(),
            at: now(),
            phase: REQUEST_PHASE,
            capability: Capability::Network,
            decision: if request.refusal.is_some() { "deny" } else { "allow" },
            request,
        };
        self.log.append(&encode(&record)?).map(drop)
    }

    /// The hash of this run's latest record: the result's `auditHash`.
    pub(crate) fn last_hash(&self) -> Option<&str> {
        self.last_hash.as_deref()
    }
}

impl Record<'_> {
    fn nested_texts(&mut self) -> impl Iterator<Item = &mut String> {
        let reports = self.sandbox.iter_mut().flat_map(|sandbox| sandbox.protections.values_mut());
        let denials = self.denials.iter_mut().flat_map(Denial::texts);
        let differences =
            self.differences.iter_mut().flat_map(|it| [&mut it.target].into_iter().chain(&mut it.suggestion));
        reports.filter_map(|report| report.reason.as_mut()).chain(denials).chain(differences)
    }
}

fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).context(|| "cannot encode an audit record".into())
}

/// The time in UTC, with milliseconds. These sort as text.
pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string()
}

/// A random UUID.
pub(crate) fn new_id() -> String {
    // Ids must differ, but need not be secret. Each `RandomState` has other keys, which come from the kernel once.
    let unique = (SystemTime::now(), std::process::id());
    let [high, low] = [(); 2].map(|()| u128::from(RandomState::new().hash_one(unique)));
    let mut bytes = (high << 64 | low).to_le_bytes();
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-")
}
