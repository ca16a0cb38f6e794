//! Every review and what was decided about its findings, in Correctless's format.
//!
//! The file may lie in the repository, so what is read from it is as untrusted as a reply.

use std::{path::PathBuf, time::SystemTime};

use serde_json::{Value, json};

use super::{
    Report, Status,
    findings::{Finding, Severity, fenced},
};
use crate::{
    base::{
        error::{Context, Result, bail},
        files::REVIEW_HISTORY,
        store::{self, Dir},
    },
    config::Format,
    facts::Project,
    policy::names::vocabulary,
    redact::Redactor,
};

const MAX_BYTES: u64 = 256 << 20;

vocabulary! {
    /// What a person decided about a finding.
    pub(crate) enum Disposition as "disposition" {
        Accepted = "accepted",
        Rejected = "rejected",
        Modified = "modified",
        Deferred = "deferred",
        Duplicate = "duplicate",
    }
}

pub(crate) struct History {
    path: PathBuf,
    workspace: PathBuf,
}

impl History {
    pub(crate) fn of(project: &Project) -> Self {
        let path = match project.named_review_history() {
            Some(path) => path,
            None if project.config.format == Format::Correctless => project.scope().join(REVIEW_HISTORY),
            None => project.state.path.join("reviews").join(store::workspace_key(project.scope()) + ".json"),
        };
        Self { path, workspace: project.scope().to_owned() }
    }

    /// Adds the review, and gives it its id.
    pub(super) fn record(&self, report: &mut Report) -> Result<()> {
        let timestamp = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let start = getrandom::u32().context(|| "cannot draw a run id".into())?;
        let mut findings = json!(report.findings.as_deref().unwrap_or_default());
        for finding in findings.as_array_mut().into_iter().flatten() {
            finding["disposition"] = Value::Null;
        }
        let id = self.update(|reviews| {
            let stem = format!("{}-{}", report.spec_slug, timestamp.replace(['-', ':'], ""));
            let mut ids = (0..=u16::MAX).map(|step| format!("{stem}-{:04x}", step.wrapping_add(start as u16)));
            let Some(id) = ids.find(|id| reviews.iter().all(|review| review["run_id"] != *id)) else {
                bail!("every run id of this second is taken")
            };
            reviews.push(json!({
                "run_id": id,
                "spec_slug": report.spec_slug,
                "model": report.model.as_deref().unwrap_or("codex"),
                "codex_version": report.codex_version.as_deref().unwrap_or("unknown"),
                "timestamp": timestamp,
                "status": report.status,
                "findings": findings,
            }));
            Ok(id)
        })?;
        report.run_id = Some(id);
        Ok(())
    }

    pub(crate) fn set_disposition(&self, run: &str, id: &str, disposition: Disposition) -> Result<()> {
        // So that a mistake creates no file.
        self.review(run)?;
        self.update(|reviews| {
            let named = reviews.iter_mut().filter(|review| review["run_id"] == run);
            let findings = named.filter_map(|review| review["findings"].as_array_mut()).flatten();
            // Another writer may have used an id twice.
            let found: Vec<_> = findings.filter(|finding| finding["id"] == id).collect();
            if found.is_empty() {
                bail!("the review {run} has no finding {id}; `palisade review findings-block {run}` lists them");
            }
            found.into_iter().for_each(|finding| finding["disposition"] = disposition.as_str().into());
            Ok(())
        })
    }

    /// The completed reviews with findings that nobody has decided on, and how many.
    pub(crate) fn pending(&self) -> Result<Vec<(String, usize)>> {
        let count = |review: &Value| {
            let open = list(&review["findings"]).filter(|finding| finding["disposition"].is_null()).count();
            let is_pending = open > 0 && review["status"] == Status::Completed.as_str();
            Some((plain(review["run_id"].as_str()?), open)).filter(|_| is_pending)
        };
        Ok(list(&self.read()?["reviews"]).filter_map(count).collect())
    }

    /// Whether one of those findings blocks. A severity that cannot be read may.
    pub(crate) fn has_undecided_blocker(&self) -> Result<bool> {
        let history = self.read()?;
        let completed = list(&history["reviews"]).filter(|review| review["status"] == Status::Completed.as_str());
        let mut open = completed.flat_map(|review| list(&review["findings"])).filter(|it| it["disposition"].is_null());
        let severity = |finding: &Value| Severity::read(finding["severity"].as_str()?).ok();
        Ok(open.any(|finding| severity(finding).is_none_or(|it| it == Severity::Blocking)))
    }

    /// One review as Markdown, with its findings fenced.
    pub(crate) fn findings_block(&self, run: &str, redactor: &Redactor) -> Result<String> {
        let review = self.review(run)?;
        if review["status"] != Status::Completed.as_str() {
            bail!("the review {run} did not complete, so it has no findings; run it again");
        }
        let section = |item: &Value| {
            let Finding { id, title, severity, category, location, description } = Finding::read(item, redactor)?;
            let decided = item["disposition"].as_str().and_then(|word| word.parse().ok());
            let status = decided.map_or("pending", Disposition::as_str);
            Some(format!(
                "### {id}: {title}\n**Source**: codex (external)\n**Severity**: {severity}\n**Category**: {category}\n\
                 **Location**: {location}\n**Description**: {description}\n**Status**: {status}\n"
            ))
        };
        let sections: Vec<_> = list(&review["findings"]).filter_map(section).collect();
        Ok(format!("## Cross-Model Review (codex)\nSource: codex (external)\n\n{}", fenced(&sections.join("\n"))?))
    }

    fn review(&self, run: &str) -> Result<Value> {
        let found = list(&self.read()?["reviews"]).find(|review| review["run_id"] == run).cloned();
        found.ok_or("`palisade review pending` lists the open ones").context(|| format!("there is no review {run}"))
    }

    fn read(&self) -> Result<Value> {
        if !self.path.exists() {
            return self.decode(None);
        }
        let (directory, name) = self.open()?;
        self.decode(directory.read(name, MAX_BYTES)?.as_deref())
    }

    /// Keys that are not ours are kept, and nothing is written if `change` fails.
    fn update<T>(&self, change: impl FnOnce(&mut Vec<Value>) -> Result<T>) -> Result<T> {
        let (directory, name) = self.open()?;
        let _lock = directory.lock(name)?;
        let before = directory.read(name, MAX_BYTES)?;
        let mut history = self.decode(before.as_deref())?;
        let mut reviews = history["reviews"].as_array_mut().map(std::mem::take).unwrap_or_default();
        let outcome = change(&mut reviews)?;
        history["reviews"] = reviews.into();
        directory.replace(name, before.as_deref(), format!("{history:#}\n").as_bytes())?;
        Ok(outcome)
    }

    fn open(&self) -> Result<(Dir, &std::ffi::OsStr)> {
        let Some((parent, name)) = self.path.parent().zip(self.path.file_name()) else {
            bail!("CORRECTLESS_HISTORY must name a file")
        };
        Ok((Dir::open(parent, Some(&self.workspace), true)?, name))
    }

    fn decode(&self, bytes: Option<&[u8]>) -> Result<Value> {
        let bytes = bytes.filter(|bytes| !bytes.trim_ascii().is_empty()).unwrap_or(b"{}");
        let history: Value = serde_json::from_slice(bytes).unwrap_or_default();
        if !history.is_object() || !(history["reviews"].is_array() || history["reviews"].is_null()) {
            bail!("{} is damaged; repair it, or move it away", self.path.display());
        }
        Ok(history)
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// With `-` for whatever a run id cannot hold.
pub(super) fn plain(text: &str) -> String {
    let fits = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    text.chars().map(|letter| if fits(letter) { letter } else { '-' }).take(300).collect()
}
