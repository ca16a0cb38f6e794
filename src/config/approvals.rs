//! Approvals: a person's consent to one exact action, for a short time.
//!
//! An approval is one more check to pass. It grants nothing by itself.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::units::LONGEST;
use crate::{
    base::{
        error::{Context, Error, Result, bail},
        paths,
        store::{self, Dir, Versioned},
    },
    policy::{Lapse, Refusal, capability::Scope, names::Capability, syntax},
};

pub(crate) const DEFAULT_TTL: Duration = Duration::from_secs(5 * 60);
/// An expired approval is kept this long, so that a refusal can say what happened to it.
const KEPT_FOR: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub id: String,
    pub expires: SystemTime,
    single_use: bool,
    spent: bool,
    /// Hashes, because a command or a session's id may hold a secret.
    session: String,
    action: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    approvals: Vec<Approval>,
}

impl Versioned for Ledger {
    const VERSION: u64 = 1;
}

pub(crate) fn grant(
    state_dir: &Path,
    session: &str,
    capability: Capability,
    scope: &Scope,
    workspace: &Path,
    ttl: Duration,
    single_use: bool,
) -> Result<Approval> {
    if session.trim().is_empty() {
        bail!("the session id is empty; give one with --session");
    }
    let random = getrandom::u64().context(|| "cannot make an approval's id".to_owned())?;
    let approval = Approval {
        id: format!("approval-{random:016x}"),
        expires: SystemTime::now() + ttl.min(LONGEST),
        single_use,
        spent: false,
        session: store::digest(session.as_bytes()),
        action: action(capability, scope, workspace),
    };
    update(state_dir, workspace, |ledger| {
        ledger.approvals.push(approval.clone());
        Ok(approval)
    })
}

/// Whether [`spend`] would succeed now. With an `id`, only that approval counts.
pub(crate) fn check(
    state_dir: &Path,
    session: &str,
    capability: Capability,
    scope: &Scope,
    workspace: &Path,
    id: Option<&str>,
) -> Result<(), Refusal> {
    let (dir, name) = place(state_dir, workspace).map_err(refusal)?;
    let mut ledger: Ledger = store::read_json(&dir, &name).map_err(refusal)?;
    ledger.find(session, &action(capability, scope, workspace), id).map(drop)
}

/// Uses an approval. Of callers that race for a single-use one, exactly one succeeds.
pub(crate) fn spend(
    state_dir: &Path,
    session: &str,
    capability: Capability,
    scope: &Scope,
    workspace: &Path,
    id: Option<&str>,
) -> Result<(), Refusal> {
    let action = action(capability, scope, workspace);
    let spent = update(state_dir, workspace, |ledger| {
        Ok(ledger.find(session, &action, id).map(|approval| approval.spent = approval.single_use))
    });
    spent.map_err(refusal)?
}

impl Ledger {
    fn find(&mut self, session: &str, action: &str, id: Option<&str>) -> Result<&mut Approval, Refusal> {
        let (now, session) = (SystemTime::now(), store::digest(session.as_bytes()));
        let mut cause = (Lapse::Missing, "this session has no approval");
        let mut seen = false;
        let ours = |each: &&mut Approval| each.session == session && id.is_none_or(|id| each.id == id);
        for approval in self.approvals.iter_mut().filter(ours) {
            let matches = approval.action == action;
            seen |= matches;
            cause = match matches {
                true if approval.spent => (Lapse::Spent, "the approval was already used"),
                true if approval.expires <= now => (Lapse::Expired, "the approval has expired"),
                true => return Ok(approval),
                false if seen => cause,
                false => (Lapse::OtherScope, "this session's approvals are for another scope"),
            };
        }
        let (lapse, cause) = cause;
        Err(Refusal::needs_approval(
            lapse,
            format!("{cause}; a person has to run `palisade approve` for exactly this action"),
        ))
    }
}

fn refusal(cause: Error) -> Refusal {
    Refusal::needs_approval(Lapse::Missing, cause.to_string())
}

fn place(state_dir: &Path, workspace: &Path) -> Result<(Dir, String)> {
    let dir = Dir::open(&state_dir.join("approvals"), None, true)?;
    Ok((dir, format!("{}.json", store::workspace_key(workspace))))
}

fn update<R>(state_dir: &Path, workspace: &Path, change: impl FnOnce(&mut Ledger) -> Result<R>) -> Result<R> {
    let (dir, name) = place(state_dir, workspace)?;
    store::update_json(&dir, &name, |ledger: &mut Ledger| {
        let cutoff = SystemTime::now() - KEPT_FOR;
        ledger.approvals.retain(|approval| approval.expires > cutoff);
        change(ledger)
    })
}

/// One hash for every spelling of the same action. Paths count by where they lead now.
fn action(capability: Capability, scope: &Scope, workspace: &Path) -> String {
    let Scope { command, paths, hosts, secrets, tool } = scope;
    let command =
        command.as_ref().map(|text| syntax::parse(text).map(|script| script.to_string()).map_err(|_| text.trim()));
    let real = |path: &PathBuf| store::hex(paths::real(&paths::absolute(path, workspace)).as_os_str().as_bytes());
    let paths: BTreeSet<_> = paths.iter().map(real).collect();
    // A URL's path is case-sensitive; a bare host is not.
    let host = |host: &String| if host.contains('/') { host.clone() } else { host.to_lowercase() };
    let hosts: BTreeSet<_> = hosts.iter().map(host).collect();
    let secrets: BTreeSet<_> = secrets.iter().map(|name| name.to_ascii_uppercase()).collect();
    store::digest(json!([capability, command, paths, hosts, secrets, tool]).to_string().as_bytes())
}
