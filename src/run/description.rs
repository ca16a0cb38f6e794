//! A boundary in words, for `check` and `-v`.

use std::{collections::BTreeMap, ffi::OsStr};

use serde::Serialize;

use super::{disclosure::Disclosure, launch::Launched};
use crate::{
    decide::Permit,
    facts::Facts,
    policy::{
        names::Network,
        outcome::{SandboxReport, StandIns},
    },
    redact::{Redacted, Redactor},
    sandbox::{Access, Permission},
};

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
    /// Always 0, since an install writes no shared cache.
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
    pub(super) fn new(facts: &Facts, permit: &Permit, launched: &Launched, redactor: &Redactor) -> Self {
        let boundary = &permit.boundary;
        let text = |text: &dyn AsRef<OsStr>| redactor.text(&text.as_ref().to_string_lossy());
        let (mut read, mut write, mut reasons) = (Vec::new(), Vec::new(), BTreeMap::new());
        for grant in boundary.files.grants.iter() {
            reasons.insert(text(&grant.path).into_string(), text(&grant.why));
            match grant.access {
                Access::Read => read.push(text(&grant.path)),
                Access::Write => write.push(text(&grant.path)),
            }
        }
        write.push(text(&boundary.files.temp));
        let mut credential_files = Vec::new();
        for file in facts.scan.secret_files.iter().filter(|file| file.may_hold_a_secret()).map(|it| &it.real) {
            if boundary.files.permission(file, launched.enforcement) >= Permission::Read {
                credential_files.push(text(file));
            }
        }
        Self {
            workspace: boundary.files.workspace.as_ref().map(|path| text(path)),
            profiles: facts.toolchains.profiles.iter().map(|profile| text(&profile.name)).collect(),
            read,
            write,
            reasons,
            hidden: boundary.files.hidden.values().filter(|it| it.copy.is_none()).map(|it| text(&it.path)).collect(),
            stand_ins: Disclosure::new(facts, permit, launched).stand_in_names(redactor),
            protected: boundary.files.protected.iter().map(|path| text(path)).collect(),
            protected_cache_entries: 0,
            credential_files,
            net: boundary.network.mode,
            hosts: boundary.network.hosts.iter().map(|host| text(&host.to_string())).collect(),
            fetch: boundary.network.fetch.iter().map(|host| text(&host.to_string())).collect(),
            credentials: boundary
                .network
                .credentials
                .iter()
                .map(|it| text(&format!("{} for {}", it.name, it.host)))
                .collect(),
            publish: boundary.network.publish.clone(),
            env: launched.environment.keys().map(|name| text(name)).collect(),
            timeout_ms: facts.grants.timeout.map(|timeout| timeout.as_millis() as u64),
            max_memory: boundary.limits.max_memory,
            max_procs: boundary.limits.max_procs,
            sandbox: launched.report.clone(),
        }
    }
}
