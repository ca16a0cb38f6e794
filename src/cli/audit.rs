//! `palisade audit`: the log as a table of runs, and the check of its chain.

use std::{path::PathBuf, time::SystemTime};

use clap::{Args, Subcommand};

use super::print;
use crate::{
    audit::{self, INTERRUPTED, Phase, RUNNING, Run},
    base::{
        error::{Context, Result, bail},
        store,
    },
    commands::ci::text::{duration, line, or_dash, table},
    policy::{
        names::{Source, UnknownName},
        outcome::Status,
    },
};

const TABLE_ROWS: usize = 20;
const MAX_FINDINGS: usize = 50;

#[derive(Args)]
#[command(subcommand_precedence_over_arg = true)]
pub(super) struct Audit {
    /// The log to read, with its rotated files; several for several shards
    #[arg(long, value_name = "FILE", num_args = 1.., global = true)]
    audit_log: Vec<PathBuf>,
    #[command(subcommand)]
    action: Task,
}

#[derive(Subcommand)]
enum Task {
    /// List the runs, oldest first
    #[command(after_help = "Example:\n  palisade audit show --status blocked --since 2h")]
    Show(Show),
    /// Check that no record was edited, removed or reordered
    #[command(after_help = "Example:\n  palisade audit verify --audit-log shards/*/audit.jsonl")]
    Verify {
        /// An auditHash kept elsewhere, whose record must still be there
        #[arg(long, value_parser = hash)]
        hash: Vec<String>,
        /// Accept that the oldest records are gone
        #[arg(long)]
        pruned: bool,
    },
}

#[derive(Args)]
struct Show {
    /// Only runs with one of these statuses, which include running and interrupted
    #[arg(long, value_delimiter = ',', value_parser = status)]
    status: Vec<String>,
    /// Only runs that this source asked for
    #[arg(long)]
    source: Option<Source>,
    /// Only commands that contain this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    command: Option<String>,
    /// Only runs since a time ago (2h), a date, or a time in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<String>,
    /// Show in full the run whose id starts so
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only the latest N runs [default: 20 in the table]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Every run
    #[arg(long, conflicts_with = "last")]
    all: bool,
    /// Print a JSON array of runs
    #[arg(long)]
    json: bool,
}

pub(super) fn audit(Audit { audit_log: typed, action }: Audit) -> Result<u8> {
    // A shell's glob may name rotated files too, which are read with their log.
    let mut logs = Vec::new();
    for path in &typed {
        if !logs.contains(path) && !typed.iter().any(|log| audit::is_rotated_from(path, log)) {
            logs.push(path.clone());
        }
    }
    if typed.is_empty() {
        // Before the first run there is nothing to show, and nothing that could verify.
        let default = store::state_dir()?.path.join(audit::FILE_NAME);
        logs.extend((default.exists() || matches!(action, Task::Verify { .. })).then_some(default));
    }
    match action {
        Task::Show(options) => show(&logs, &options),
        Task::Verify { hash, pruned } => verify(&logs, &hash, pruned),
    }
}

fn show(logs: &[PathBuf], options: &Show) -> Result<u8> {
    let keep = |run: &Run| {
        (options.status.is_empty() || options.status.contains(&run.status))
            && options.source.is_none_or(|source| source.as_str() == run.intent_source)
            && options.command.as_ref().is_none_or(|text| run.command.contains(text))
            && options.since.as_ref().is_none_or(|since| run.at >= *since)
            && options.run.as_ref().is_none_or(|id| run.run_id.starts_with(id))
    };
    let last = options.last.or((!options.all && !options.json).then_some(TABLE_ROWS));
    let history = audit::history(logs, keep, last)?;
    if options.json {
        print::json(&history.runs)?;
    } else if history.runs.is_empty() {
        print::line("", "", &"no run in the audit log matches");
    } else if options.run.is_some() {
        print::ours(&history.runs.iter().map(in_full).collect::<Vec<_>>().join("\n"))?;
    } else {
        let heading = ["RUN", "STARTED", "STATUS", "EXIT", "TIME", "SOURCE", "COMMAND"];
        let rows = [heading.map(String::from)].into_iter().chain(history.runs.iter().map(row));
        print::ours(&table(&rows.collect::<Vec<_>>()))?;
    }
    if options.last.is_none() && history.omitted > 0 {
        print::line("", "", &format!("{} earlier runs are not shown; add --all", history.omitted));
    }
    if history.unreadable > 0 {
        let count = history.unreadable;
        print::line("", "", &format!("{count} line(s) cannot be read; `palisade audit verify` locates damage"));
    }
    Ok(0)
}

fn row(run: &Run) -> [String; 7] {
    [
        line(run.run_id.get(..8).unwrap_or(&run.run_id), 8),
        line(&format!("{}Z", run.at.get(..19).unwrap_or(&run.at)), 20),
        line(&run.status, 20),
        or_dash(run.exit_code),
        or_dash(run.duration_ms.map(duration)),
        line(&run.intent_source, 20),
        line(&run.command, 100),
    ]
}

fn in_full(run: &Run) -> String {
    let phases: Vec<_> = run.phases.iter().map(|phase| phase.as_str()).collect();
    let mut fields = vec![
        ("run", run.run_id.clone()),
        ("started", run.at.clone()),
        ("command", run.command.clone()),
        ("asked", format!("{} by {}", run.capability, run.intent_source)),
        ("phases", phases.join(", ")),
        ("status", run.status.clone()),
        ("reason", run.reason.clone()),
        ("exit", or_dash(run.exit_code)),
        ("time", or_dash(run.duration_ms.map(duration))),
        ("auditHash", run.hash.clone()),
    ];
    if let Some(context) = &run.context {
        let user =
            format!("{} ({}) on {}", or_dash(context.user.as_ref()), context.uid, or_dash(context.host.as_ref()));
        fields.extend([("user", user), ("workspace", context.workspace.clone()), ("version", context.version.clone())]);
        for (name, value) in
            [("sudo by", &context.sudo_user), ("repository", &context.repository), ("commit", &context.commit)]
        {
            fields.extend(value.clone().map(|value| (name, value)));
        }
        fields.extend(context.job.iter().map(|(name, value)| ("job", format!("{name}={value}"))));
    }
    fields.extend(run.grants.iter().map(|flag| ("grant", flag.clone())));
    fields.extend(run.paths.iter().map(|path| ("path", path.clone())));
    fields.extend(
        run.sandbox
            .iter()
            .flat_map(|sandbox| sandbox.gaps())
            .map(|(name, held)| ("gap", format!("{name} is {}: {}", held.state, or_dash(held.reason.as_ref())))),
    );
    for request in &run.requests {
        let refusal = request.refusal.as_ref().map(|reason| format!(" (not sent: {reason})")).unwrap_or_default();
        fields.push(("request", format!("{} {}{}{refusal}", request.method, request.host, request.path)));
    }
    fields.extend(run.denials.iter().map(|it| ("denied", format!("{} {}", it.operation, it.target))));
    fields.extend(run.changed.iter().map(|path| ("changed", path.clone())));
    let rows = fields.iter().map(|(name, value)| format!("{name:10} {}\n", line(value, usize::MAX)));
    rows.collect()
}

fn verify(logs: &[PathBuf], hashes: &[String], pruned: bool) -> Result<u8> {
    let (mut report, mut is_intact, mut unseen) = (Vec::new(), true, hashes.to_vec());
    for log in logs {
        let found = match audit::verify(log, hashes, pruned) {
            Ok(found) => found,
            Err(error) => {
                report.push(error.to_string());
                is_intact = false;
                continue;
            }
        };
        report.extend(found.scan.iter().take(MAX_FINDINGS).map(ToString::to_string));
        if found.scan.len() > MAX_FINDINGS {
            report.push(format!("and {} more", found.scan.len() - MAX_FINDINGS));
        }
        let state = if found.is_intact() { "the chain is intact" } else { "the chain is BROKEN" };
        let (records, last) = (found.records, or_dash(found.last_hash.as_ref()));
        report.push(format!("{}: {state}; {records} records, last hash {last}", log.display()));
        is_intact &= found.is_intact();
        unseen.retain(|hash| !found.anchors.contains(hash));
    }
    report.extend(
        unseen
            .iter()
            .map(|hash| format!("no record has the hash {hash}: the log's end was removed, or it was rewritten")),
    );
    print::ours(&report.iter().map(|text| line(text, usize::MAX) + "\n").collect::<String>())?;
    Ok(u8::from(!is_intact || !unseen.is_empty()))
}

fn hash(text: &str) -> Result<String> {
    let hash = text.trim().to_ascii_lowercase();
    if !audit::is_hash(&hash) {
        bail!("an auditHash is 64 hexadecimal digits");
    }
    Ok(hash)
}

fn status(text: &str) -> Result<String, UnknownName> {
    let names = [
        Status::NAMES,
        &[RUNNING, INTERRUPTED, Phase::Granted.as_str(), Phase::Deferred.as_str(), Phase::Consented.as_str()],
    ]
    .concat();
    let name = text.replace('-', "_");
    if names.contains(&&*name) { Ok(name) } else { Err(UnknownName::new("status", text, &names)) }
}

/// In the log's own form, which sorts as text.
fn moment(text: &str) -> Result<String> {
    let time = match humantime::parse_duration(text) {
        Ok(ago) => SystemTime::now().checked_sub(ago).unwrap_or(SystemTime::UNIX_EPOCH),
        Err(_) => humantime::parse_rfc3339_weak(text)
            .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")))
            .context(|| "give a duration such as 2h, a date, or a time such as 2026-01-31T08:00:00Z".into())?,
    };
    Ok(humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string())
}
