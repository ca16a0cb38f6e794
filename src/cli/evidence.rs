//! `palisade evidence`: the recorded checks, and their verdict on the files as they are now.

use std::path::PathBuf;

use clap::Args;

use super::{options::ConfigOptions, print};
use crate::{
    api,
    audit::evidence::{self, Assessment, Changes, Judged, Verdict},
    base::{error::Result, paths, text::quote},
    commands::ci::text::{line, or_dash, table},
    config::request::Target,
    facts::redactor_for,
    redact::Secrets,
    run::Deadline,
};

const MAX_NAMED: usize = 20;

#[derive(Args)]
pub(super) struct Evidence {
    /// The evidence to read; several files for several shards
    #[arg(long, value_name = "FILE", num_args = 1..)]
    evidence_file: Vec<PathBuf>,
    /// Judge only this check, and require it; repeatable
    #[arg(long, value_name = "NAME")]
    check: Vec<String>,
    /// Print the verdict and the checks as JSON
    #[arg(long)]
    json: bool,
    /// Forget the recorded checks
    #[arg(long, conflicts_with_all = ["check", "json"])]
    clear: bool,
    #[command(flatten)]
    config: ConfigOptions,
}

pub(super) fn evidence(options: Evidence) -> Result<u8> {
    let request = options.config.request(Target::Argv(Vec::new()));
    let project = api::project(&request)?;
    let mut files: Vec<_> = options.evidence_file.iter().map(|file| paths::absolute(file, &project.origin)).collect();
    if files.is_empty() {
        files.push(evidence::default_file(&project.state.path, project.scope()));
    }
    if options.clear {
        return files.iter().try_for_each(|file| evidence::clear(file, project.scope())).map(|()| 0);
    }
    let (redactor, _) = redactor_for(&request, &project, &Secrets::default())?;
    let lister = &|directory: &std::path::Path| crate::run::visible_files(directory, &Deadline::new(None));
    let assessment = evidence::assess(&files, &options.check, project.scope(), &redactor, lister);
    match options.json {
        true => print::json(&assessment)?,
        false => print::ours(&describe(&assessment, files.len() > 1))?,
    }
    Ok(u8::from(assessment.verdict != Verdict::Matched))
}

fn describe(assessment: &Assessment, has_shards: bool) -> String {
    let verdict = format!("{}: {}\n", assessment.verdict, line(&assessment.reason, 1000));
    if assessment.checks.is_empty() {
        return verdict;
    }
    let row = |check: &Judged| {
        let outcome = check.run.outcome.as_ref();
        let shard = has_shards.then(|| format!(" ({})", check.file.display()));
        [
            line(&check.run.name, 60),
            or_dash(outcome.map(|outcome| outcome.status)),
            or_dash(outcome.and_then(|outcome| outcome.exit_code)),
            line(&(check.note.clone() + &shard.unwrap_or_default()), 1000),
        ]
    };
    let mut rows = vec![["CHECK", "STATUS", "EXIT", "NOTE"].map(String::from)];
    rows.extend(assessment.checks.iter().map(row));
    let details = [String::new()].into_iter().chain(assessment.checks.iter().map(details));
    let table = table(&rows);
    let listed: String = table.split_inclusive('\n').zip(details).map(|(row, more)| row.to_owned() + &more).collect();
    format!("{listed}\n{verdict}")
}

fn details(check: &Judged) -> String {
    let steps = check.run.outcome.iter().map(|outcome| &outcome.steps).filter(|all| all.len() > 1);
    let steps = steps.flatten().map(|step| {
        let words: Vec<_> = step.argv.iter().map(Into::into).collect();
        format!("step {} ({}): {}", step.status, or_dash(step.exit_code), quote(&words))
    });
    let lines = steps
        .chain(name_changes(&check.run.changed_by_check, "by the check"))
        .chain(name_changes(&check.changed_since, "since"));
    lines.map(|text| format!("  {}\n", line(&text, 500))).collect()
}

fn name_changes(changes: &Changes, when: &str) -> Vec<String> {
    let named = changes.files.iter().take(MAX_NAMED);
    let mut lines: Vec<_> = named.map(|(path, how)| format!("{how} {when}: {path}")).collect();
    if changes.count > lines.len() {
        lines.push(format!("and {} more files", changes.count - lines.len()));
    }
    lines
}
