//! The log's records, gathered by run.

use std::{collections::HashMap, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    Phase, REQUEST_PHASE, VERSION,
    chain::Link,
    lines::{Line, for_each_line},
    lock,
};
use crate::{
    base::error::Result,
    policy::outcome::{Denial, HttpRequest, SandboxReport, Status},
};

/// The status of a run whose last phase is not a final one, while its process lives.
pub(crate) const RUNNING: &str = "running";
/// The same, once that process is gone.
pub(crate) const INTERRUPTED: &str = "interrupted";

/// One record when it is read, and one run when its records have been merged.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    #[serde(skip_serializing)]
    v: u64,
    #[serde(skip_serializing)]
    phase: Phase,
    pub run_id: String,
    pub at: String,
    pub command: String,
    pub capability: String,
    pub intent_source: String,
    #[serde(default)]
    pub status: String,
    pub reason: String,
    pub exit_code: Option<i32>,
    pub duration_ms: Option<u64>,
    #[serde(skip_deserializing)]
    pub phases: Vec<Phase>,
    #[serde(default)]
    pub paths: Vec<String>,
    pub context: Option<super::Context>,
    #[serde(default)]
    pub grants: Vec<String>,
    pub sandbox: Option<SandboxReport>,
    #[serde(default)]
    pub denials: Vec<Denial>,
    #[serde(default)]
    pub changed: Vec<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<HttpRequest>,
    #[serde(rename(serialize = "auditHash"))]
    pub hash: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestRecord {
    v: u64,
    phase: String,
    run_id: String,
    #[serde(flatten)]
    request: HttpRequest,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Lines left out: damaged, or from a newer Palisade.
    pub unreadable: u64,
    /// Runs that matched, but are not among the latest.
    pub omitted: usize,
}

/// The runs in `logs` that `keep` accepts; with `last`, only that many of the latest.
pub(crate) fn history(logs: &[impl AsRef<Path>], keep: impl Fn(&Run) -> bool, last: Option<usize>) -> Result<History> {
    let mut history = History::default();
    let mut open = HashMap::<String, Run>::new();
    let limit = last.unwrap_or(usize::MAX);
    let mut omitted = 0;
    let mut trim = |runs: &mut Vec<Run>| {
        runs.sort_by(|a, b| a.at.cmp(&b.at));
        omitted += runs.drain(..runs.len().saturating_sub(limit)).count();
    };
    for log in logs {
        for_each_line(log.as_ref(), |line| {
            let Some(mut run) = Run::parse(&line) else {
                let Some(record) = RequestRecord::parse(&line) else { return history.unreadable += 1 };
                if let Some(run) = open.get_mut(&record.run_id) {
                    run.requests.push(record.request);
                }
                return;
            };
            if let Some(earlier) = open.remove(&run.run_id) {
                run.inherit(earlier);
            }
            run.phases.push(run.phase);
            if !run.phase.is_final() {
                open.insert(run.run_id.clone(), run);
            } else if keep(&run) {
                history.runs.push(run);
                if history.runs.len() / 2 > limit {
                    trim(&mut history.runs);
                }
            }
        })?;
        history.runs.extend(open.drain().map(|(_, run)| run).filter(&keep));
    }
    trim(&mut history.runs);
    Ok(History { omitted, ..history })
}

impl RequestRecord {
    fn parse(line: &Line) -> Option<Self> {
        Link::parse(line.bytes).filter(|link| link.matches(line.bytes))?;
        serde_json::from_slice::<Self>(line.bytes).ok().filter(|it| it.v <= VERSION && it.phase == REQUEST_PHASE)
    }
}

impl Run {
    fn parse(line: &Line) -> Option<Self> {
        Link::parse(line.bytes).filter(|link| link.matches(line.bytes))?;
        let mut run = serde_json::from_slice::<Self>(line.bytes).ok().filter(|r| r.v <= VERSION)?;
        let implied = match run.phase {
            Phase::Denied => Status::Blocked.as_str(),
            Phase::Completed | Phase::Cancelled | Phase::Deferred | Phase::Consented => run.phase.as_str(),
            Phase::TimedOut => Status::TimedOut.as_str(),
            // A decision that starts nothing ends here, and only a last record has a duration.
            Phase::Granted if run.duration_ms.is_some() => run.phase.as_str(),
            _ if lock::is_alive(line.file, &run.run_id) => RUNNING,
            _ => INTERRUPTED,
        };
        if run.status.is_empty() || !run.phase.is_final() {
            run.status = implied.into();
        }
        Some(run)
    }

    fn inherit(&mut self, earlier: Self) {
        (self.at, self.phases, self.requests) = (earlier.at, earlier.phases, earlier.requests);
        self.sandbox = self.sandbox.take().or(earlier.sandbox);
        self.context = self.context.take().or(earlier.context);
        self.grants.extend(earlier.grants);
        if self.paths.is_empty() {
            self.paths = earlier.paths;
        }
    }
}
