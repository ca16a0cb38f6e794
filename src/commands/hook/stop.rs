//! Answers the event with which an agent is about to finish: the configured checks must have passed on its files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::event::Stop;
use crate::{
    api,
    audit::evidence::Verdict,
    base::{
        error::Result,
        store::{self, Versioned},
        text::quote,
    },
    commands::evidence::{Source, Wanted, assess, configured_checks},
    config::request::Request,
    facts::Project,
    policy::command::Run,
};

/// After so many refusals in a row, the agent may finish.
const MOST_REFUSALS: u32 = 3;
const MOST_SESSIONS: usize = 100;

pub(crate) enum Ending {
    /// The config has no checks.
    Unjudged,
    /// The user is told the verdict.
    Allowed(String),
    /// The agent is told why it has to go on.
    Refused(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Refusals {
    /// By a digest of the session's id: how many, and a digest of the evidence at the last.
    sessions: BTreeMap<String, (u32, String)>,
}

impl Versioned for Refusals {
    const VERSION: u64 = 1;
}

/// Nothing in it is redacted.
pub(crate) fn judge_ending(operator: &Request, stop: &Stop) -> Result<Ending> {
    let project = api::project(operator)?;
    let names = configured_checks(&project);
    if names.is_empty() {
        return Ok(Ending::Unjudged);
    }
    let files = [project.evidence_place().default_file()];
    let assessment = assess(operator, &project, &Source::Recorded(&files), Wanted::Only(names.clone()))?;
    let verdict = format!("{}: {}", assessment.verdict, assessment.reason);
    let runs: Vec<_> = assessment.checks.iter().map(|check| &check.run.run_id).collect();
    let state = store::digest(serde_json::json!([assessment.now, runs]).to_string().as_bytes());
    if !refuses(&project, stop, (assessment.verdict != Verdict::Matched).then_some(state))? {
        return Ok(Ending::Allowed(verdict));
    }
    let mut texts = Vec::new();
    for run in names.iter().filter_map(|name| project.config.command(name, None).ok()).flat_map(|it| &it.runs) {
        texts.push(match run {
            Run::Text(text) => format!("`{}`", text.trim()),
            Run::Argv(argv) => format!("`{}`", quote(&argv.iter().map(Into::into).collect::<Vec<_>>())),
        });
    }
    let (root, texts) = (project.scope().display(), texts.join(", "));
    Ok(Ending::Refused(format!("{verdict}. After your last edit, run in {root}, each alone and exactly so: {texts}")))
}

/// `unproven` tells one state of the evidence from another. An agent that has done nothing since it was refused may go.
fn refuses(project: &Project, stop: &Stop, unproven: Option<String>) -> Result<bool> {
    let place = project.evidence_place();
    let (dir, name) = place.open(&place.in_state("stops"))?;
    let session = store::digest(stop.session.as_deref().unwrap_or_default().as_bytes());
    store::update_json(&dir, &name, |Refusals { sessions }| {
        let (count, last) = sessions.remove(&session).unwrap_or_default();
        let Some(state) = unproven else { return Ok(false) };
        if count >= MOST_REFUSALS || (stop.was_refused && (count == 0 || state == last)) {
            return Ok(false);
        }
        if sessions.len() >= MOST_SESSIONS {
            sessions.clear();
        }
        sessions.insert(session, (count + 1, state));
        Ok(true)
    })
}
