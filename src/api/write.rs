//! A file in the workspace, replaced only if it is as the caller last read it.

use std::{
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::{capability::log_decision, project::project};
use crate::{
    audit::{Details, Phase},
    base::{
        error::{Result, bail},
        paths,
        store::{self, Attempt, Expected},
        text::quote,
    },
    config::request::{Request, setters},
    decide::{WriteVerdict, decide_write},
    facts::{Client, Facts, fallback_redactor, gather},
    policy::{
        capability::Scope,
        names::{Capability, Source, vocabulary},
        outcome::Status,
    },
    redact::Redactor,
};

pub(crate) const MAX_CONTENT_BYTES: usize = 64 << 20;

/// A file for [`write_file`] to write, and what must be there now.
#[derive(Clone)]
#[must_use = "a request does nothing until it is carried out"]
pub struct WriteRequest {
    /// Its command is empty.
    pub(crate) request: Request,
    path: PathBuf,
    expected: Expected,
    content: Arc<[u8]>,
}

impl WriteRequest {
    /// Replaces `path` if its content has this SHA-256, in hexadecimal.
    pub fn if_match(path: impl Into<PathBuf>, sha256: &str, content: impl AsRef<[u8]>) -> Self {
        Self::new(path.into(), Expected::Content(sha256.to_ascii_lowercase()), content.as_ref())
    }

    /// Creates `path`, and the directories above it, if nothing has that name.
    pub fn if_absent(path: impl Into<PathBuf>, content: impl AsRef<[u8]>) -> Self {
        Self::new(path.into(), Expected::Nothing, content.as_ref())
    }

    fn new(path: PathBuf, expected: Expected, content: &[u8]) -> Self {
        Self { request: Request::line(""), path, expected, content: content.into() }
    }

    setters! {
        /// As [`Request::directory`].
        directory(self, path: impl Into<PathBuf>) => self.request = self.request.directory(path);
        /// As [`Request::source`]. An untrusted one is refused.
        source(self, source: Source) => self.request = self.request.source(source);
        /// As [`Request::hide`].
        hide(self, glob: impl Into<String>) => self.request = self.request.hide(glob);
        /// As [`Request::protect`].
        protect(self, glob: impl Into<String>) => self.request = self.request.protect(glob);
        /// As [`Request::config`].
        config(self, file: impl Into<PathBuf>) => self.request = self.request.config(file);
        /// As [`Request::config_ref`].
        config_ref(self, revision: impl Into<String>) => self.request = self.request.config_ref(revision);
        /// As [`Request::trust_config`].
        trust_config(self, trusted: bool) => self.request = self.request.trust_config(trusted);
        /// As [`Request::audit_log`].
        audit_log(self, file: impl Into<PathBuf>) => self.request = self.request.audit_log(file);
    }

    fn check_form(&self) -> Result<()> {
        let typed = self.path.as_os_str().as_bytes();
        let last_name = typed.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        if matches!(last_name, b"" | b"." | b"..") || typed.contains(&0) {
            bail!("`{}` is not the name of a file", self.path.display());
        }
        if let Expected::Content(hash) = &self.expected
            && !(hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            bail!("the hash must be 64 hexadecimal digits: the first word that `sha256sum FILE` prints");
        }
        if self.content.len() > MAX_CONTENT_BYTES {
            bail!("the content is over 64 MiB; have a command write a file of that size");
        }
        Ok(())
    }

    /// As the audit log shows it.
    fn command(&self) -> String {
        let typed = quote(&["palisade".into(), "write".into(), self.path.clone().into()]);
        match &self.expected {
            Expected::Nothing => format!("{typed} --if-absent"),
            Expected::Content(hash) => format!("{typed} --if-match {hash}"),
        }
    }
}

impl fmt::Debug for WriteRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteRequest").field("path", &self.path).finish_non_exhaustive()
    }
}

vocabulary! {
    /// What became of a [`WriteRequest`]. The file has changed only if it is `Written`.
    pub enum WriteStatus as "status" {
        /// The file holds the new content.
        Written = "written",
        /// The file is not as the caller expected. Read it again.
        Conflict = "conflict",
        /// Policy refused it.
        Blocked = "blocked",
        /// The request was bad, or the write failed.
        Error = "error",
    }
}

/// The answer to a [`WriteRequest`]. Every text in it has been redacted.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use = "the file may not have been written"]
pub struct WriteResult {
    /// Whether it was written.
    pub status: WriteStatus,
    /// The hash of the new content, if it was written: the next write's `if_match`.
    pub sha256: Option<String>,
    /// Why it was not, with the fix.
    pub reason: Option<String>,
    /// The id of the rule that refused it.
    pub rule: Option<String>,
    /// What Palisade would have said on standard error.
    pub warnings: Vec<String>,
    /// The hash of its last audit record.
    pub audit_hash: Option<String>,
}

impl WriteResult {
    pub(crate) fn unwritten(status: WriteStatus, reason: &dyn fmt::Display, redactor: &Redactor) -> Self {
        let reason = Some(redactor.text(&reason.to_string()).into_string());
        Self { status, sha256: None, reason, rule: None, warnings: Vec::new(), audit_hash: None }
    }

    fn written(content: &[u8]) -> Self {
        let sha256 = Some(store::digest(content));
        Self { status: WriteStatus::Written, sha256, reason: None, rule: None, warnings: Vec::new(), audit_hash: None }
    }
}

/// Writes a file in the workspace at once, if it is as the request expects, and logs that as `fs.write`. Hidden
/// and protected files are refused. Of writers that race with one hash, exactly one wins.
///
/// ```edition2021
/// # let state = tempfile::tempdir()?;
/// # std::env::set_var("XDG_STATE_HOME", state.path());
/// use palisade::{WriteRequest, WriteStatus, write_file};
///
/// let project = tempfile::tempdir()?;
/// let write = |request: WriteRequest| write_file(request.directory(project.path()));
///
/// let first = write(WriteRequest::if_absent("notes.txt", "one")).sha256.unwrap();
/// assert_eq!(write(WriteRequest::if_match("notes.txt", &first, "two")).status, WriteStatus::Written);
/// assert_eq!(write(WriteRequest::if_match("notes.txt", &first, "three")).status, WriteStatus::Conflict);
/// assert_eq!(write(WriteRequest::if_absent(".env", "A=1")).status, WriteStatus::Blocked);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn write_file(write: WriteRequest) -> WriteResult {
    let request = &write.request;
    let found = write.check_form().and_then(|()| project(request));
    let project = found.as_ref().ok().cloned();
    let facts = found.and_then(|project| gather(request.clone(), project, Client::Plain));
    match facts.and_then(|facts| logged(&write, facts)) {
        Ok(result) => result,
        Err(error) => WriteResult::unwritten(WriteStatus::Error, &error, &fallback_redactor(request, project.as_ref())),
    }
}

/// An error means that the log could not be written, and so neither was the file.
fn logged(write: &WriteRequest, mut facts: Facts) -> Result<WriteResult> {
    facts.command.text = write.command();
    facts.records.push(facts.audit_log());
    let (path, redactor) = (paths::absolute(&write.path, &facts.project.origin), &facts.redactor);
    let scope = Scope { paths: vec![path.clone()], ..Scope::default() };
    let mut trail = log_decision(&facts, Capability::FsWrite, &scope)?;
    let mut result = match decide_write(&facts, &path) {
        Ok(WriteVerdict::Allowed(real)) => {
            let details = Details { paths: vec![real.clone()], ..Details::default() };
            trail.record(Phase::Granted, "every check passed", details)?;
            carry_out(write, &path, &real, redactor)
        }
        Ok(WriteVerdict::Refused(refusal)) => WriteResult {
            rule: Some(redactor.text(&refusal.rule).into_string()),
            ..WriteResult::unwritten(WriteStatus::Blocked, &refusal, redactor)
        },
        Err(error) => WriteResult::unwritten(WriteStatus::Error, &error, redactor),
    };

    let (phase, status) = match result.status {
        WriteStatus::Written => (Phase::Completed, Status::Passed),
        WriteStatus::Conflict => (Phase::Completed, Status::Failed),
        WriteStatus::Blocked => (Phase::Denied, Status::Blocked),
        WriteStatus::Error => (Phase::Completed, Status::Error),
    };
    let reason = match &result.sha256 {
        Some(hash) => format!("wrote {} bytes with the SHA-256 {hash}", write.content.len()),
        None => result.reason.clone().unwrap_or_default(),
    };
    let mut warnings = facts.warnings.clone();
    let details = Details { status: Some(status), duration_ms: Some(0), ..Details::default() };
    if let Err(error) = trail.record(phase, &reason, details) {
        warnings.push(format!("the write's last audit record is missing: {error}"));
    }
    result.warnings = warnings.iter().map(|warning| redactor.text(warning).into_string()).collect();
    result.audit_hash = trail.last_hash().map(String::from);
    Ok(result)
}

fn carry_out(write: &WriteRequest, typed: &Path, real: &Path, redactor: &Redactor) -> WriteResult {
    let attempt = match write.expected {
        // A link that leads nowhere has the name all the same.
        Expected::Nothing if typed.is_symlink() => Ok(Attempt::Exists),
        _ => store::write_if(real, &write.expected, &write.content),
    };
    let conflict = match attempt {
        Ok(Attempt::Written) => return WriteResult::written(&write.content),
        Ok(Attempt::Exists) => "exists; read it, and write with its hash",
        Ok(Attempt::Missing) => "does not exist; it may have been removed since it was read",
        Ok(Attempt::Changed) => "has changed since it was read; read it again, and write with its new hash",
        Err(error) => return WriteResult::unwritten(WriteStatus::Error, &error, redactor),
    };
    WriteResult::unwritten(WriteStatus::Conflict, &format!("{} {conflict}", write.path.display()), redactor)
}
