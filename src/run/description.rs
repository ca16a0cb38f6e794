//! A boundary in words, for `check` and `-v`.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use serde::Serialize;

use super::launch::Launched;
use super::stand_ins;
use crate::decide::Permit;
use crate::policy::names::Network;
use crate::policy::outcome::{SandboxReport, StandIns};
use crate::redact::{Redacted, Redactor};
use crate::sandbox::Access;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Description {
    pub workspace: Option<Redacted>,
    pub profiles: Vec<Redacted>,
    pub read: Vec<Redacted>,
    pub write: Vec<Redacted>,
    /// Why each path is granted.
    pub reasons: BTreeMap<String, Redacted>,
    pub hidden: Vec<Redacted>,
    #[serde(skip)]
    pub stand_ins: StandIns,
    pub protected: Vec<Redacted>,
    /// Protected too, and too many to list.
    pub protected_cache_entries: usize,
    /// The files whose real secrets can be read. Their values are masked.
    pub credential_files: Vec<Redacted>,
    pub net: Network,
    pub hosts: Vec<Redacted>,
    pub fetch: Vec<Redacted>,
    /// As `NAME for HOST`: after `NAME=`, the host would be masked.
    pub credentials: Vec<Redacted>,
    pub publish: Vec<u16>,
    /// Names only.
    pub env: Vec<Redacted>,
    pub timeout_ms: Option<u64>,
    pub max_memory: Option<u64>,
    pub max_procs: Option<u64>,
    #[serde(skip)]
    pub sandbox: SandboxReport,
}

impl Description {
    pub(super) fn new(permit: &Permit, launched: &Launched, redactor: &Redactor) -> Self {
        let boundary = permit.boundary();
        let text = |text: &dyn AsRef<OsStr>| redactor.text(&text.as_ref().to_string_lossy());
        let (mut read, mut write, mut reasons) = (Vec::new(), Vec::new(), BTreeMap::new());
        for grant in boundary.grants.iter() {
            reasons.insert(text(&grant.path).into_string(), text(&grant.why));
            match grant.access {
                Access::Read => read.push(text(&grant.path)),
                Access::Write => write.push(text(&grant.path)),
            }
        }
        write.push(text(&boundary.temp));
        let mut credential_files = Vec::new();
        for file in permit.scan().secret_files.iter().filter(|file| file.may_hold_a_secret()).map(|it| &it.real) {
            let is_hidden = boundary.hiding(file).is_some() && boundary.conceals(file, launched.sandbox.enforcement());
            if !is_hidden && boundary.granted(file).is_some() {
                credential_files.push(text(file));
            }
        }
        Self {
            workspace: boundary.workspace.as_ref().map(|path| text(path)),
            profiles: permit.profile_names().map(|name| text(&name)).collect(),
            read,
            write,
            reasons,
            hidden: boundary.hidden.values().filter(|it| it.copy.is_none()).map(|it| text(&it.path)).collect(),
            stand_ins: stand_ins::names(&launched.stand_ins, redactor),
            protected: boundary.protected.difference(&boundary.unpacked).map(|path| text(path)).collect(),
            protected_cache_entries: boundary.unpacked.len(),
            credential_files,
            net: boundary.net,
            hosts: boundary.hosts.iter().map(|host| text(&host.to_string())).collect(),
            fetch: boundary.fetch.iter().map(|host| text(&host.to_string())).collect(),
            credentials: boundary.credentials.iter().map(|it| text(&format!("{} for {}", it.name, it.host))).collect(),
            publish: boundary.publish.clone(),
            env: launched.environment.keys().map(|name| text(name)).collect(),
            timeout_ms: permit.grants().timeout.map(|timeout| timeout.as_millis() as u64),
            max_memory: boundary.max_memory,
            max_procs: boundary.max_procs,
            sandbox: launched.report.clone(),
        }
    }
}
