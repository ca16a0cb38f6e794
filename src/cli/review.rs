//! `palisade review`, and the subcommands that work on its history.

use std::{
    io::{self, Read},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    denials,
    options::{ConfigOptions, Options},
    print, run, signals,
};
use crate::{
    api,
    base::error::{Context, Error, Result},
    commands::review::{self, MAX_SPEC_BYTES, Notice, Report, Spec, Status, findings::Severity, history::History},
    config::{Format, request::Target},
    facts::{Project, redactor_for},
    policy::names::UnknownName,
    redact::Secrets,
    run::Event,
};

const FAILED: u8 = 1;
const NOT_COMPLETED: u8 = 2;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to review; - is standard input
    #[arg(long, value_name = "FILE", required_unless_present = "base")]
    spec: Option<PathBuf>,
    /// Review the change since this revision
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Exit with 2 if the review is skipped or fails
    #[arg(long)]
    strict: bool,
    /// Exit with 1 if a finding is at least this grave: low, medium, high or blocking; and with 2 if there was no review
    #[arg(long, value_name = "SEVERITY", value_parser = Severity::read)]
    fail_on: Option<Severity>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    /// Print the boundary first
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the reviews with findings that nobody has decided on, and how many; exit with 1 if one blocks
    #[command(after_help = "Example:\n  palisade review pending")]
    Pending(ConfigOptions),
    /// Record what was decided about a finding
    #[command(after_help = "Example:\n  palisade review set-disposition RUN EXT-1 accepted")]
    SetDisposition {
        /// The review's run id
        #[arg(allow_hyphen_values = true)]
        run: String,
        /// The finding's id
        id: String,
        /// accepted, rejected, modified, deferred or duplicate
        disposition: String,
        #[command(flatten)]
        project: ConfigOptions,
    },
    /// Print a review's findings as fenced Markdown
    #[command(after_help = "Example:\n  palisade review findings-block RUN >> notes.md")]
    FindingsBlock {
        /// The review's run id
        #[arg(allow_hyphen_values = true)]
        run: String,
        #[command(flatten)]
        project: ConfigOptions,
    },
}

#[derive(Serialize)]
struct WithFence<'a> {
    #[serde(flatten)]
    report: &'a Report,
    fence: Option<String>,
}

pub(super) fn review(args: &Args) -> Result<u8> {
    if let Some(command) = &args.command {
        return history(command);
    }
    let request = args.options.request(Target::Argv(Vec::new()))?;
    let listener = |event: Event<'_>| run::tell(&event, args.verbose);
    let mut spec = match args.spec.as_deref().filter(|path| path.as_os_str() != "-") {
        Some(path) => Spec::read(path, &Project::around(&request)?)?,
        None if args.spec.is_none() => Spec::none(),
        None => {
            let mut bytes = Vec::new();
            let read = io::stdin().take(MAX_SPEC_BYTES + 1).read_to_end(&mut bytes);
            read.context(|| "cannot read standard input".into())?;
            Spec::new("stdin", &bytes)?
        }
    };
    spec.base.clone_from(&args.base);
    let notice: Notice = match args.json {
        true => |text| text.lines().for_each(|line| print::line("", "", &line)),
        // If this fails, so will the report.
        false => |text| _ = print::ours(&print::harmless(text.to_owned())),
    };
    let report = signals::with_controls(async |mut controls| {
        review::review(&request, &spec, notice, &listener, &mut controls).await
    })?;

    report.warnings.iter().for_each(|warning| print::line("warning: ", "33", warning));
    if report.status == Status::Error {
        denials::print(&report.denials);
    }
    match args.json {
        true => print::json(&WithFence { report: &report, fence: report.fence()? })?,
        false => print::ours(&print::harmless(report.text()?))?,
    }
    let gravest = report.findings.iter().flatten().map(|finding| finding.severity).max();
    let is_a_gate = args.fail_on.is_some() && !report.is_advisory;
    let must_complete = args.strict || is_a_gate || (args.base.is_some() && report.status == Status::Error);
    Ok(match report.cancelled {
        Some(code) => code,
        None if must_complete && report.status != Status::Completed => NOT_COMPLETED,
        None if args.fail_on.is_some() && gravest >= args.fail_on => FAILED,
        None if is_a_gate && report.unjudged > 0 => {
            let count = report.unjudged;
            print::line(
                "error: ",
                "31",
                &format!("{count} finding(s) had no known severity, and may be grave; review again"),
            );
            NOT_COMPLETED
        }
        None => 0,
    })
}

fn history(command: &Command) -> Result<u8> {
    let (Command::Pending(project) | Command::SetDisposition { project, .. } | Command::FindingsBlock { project, .. }) =
        command;
    let request = project.request(Target::Argv(Vec::new()));
    let project = api::project(&request)?;
    let (history, (redactor, _)) = (History::of(&project), redactor_for(&request, &project, &Secrets::default())?);
    let text = match command {
        Command::Pending(_) => {
            history.pending().map(|open| open.iter().map(|(run, count)| format!("{run}\t{count}\n")).collect())
        }
        Command::SetDisposition { run, id, disposition, .. } => disposition
            .parse()
            .map_err(|unknown: UnknownName| Error::new(unknown.to_string()))
            .and_then(|decided| {
                let reason = format!("decided that {id} of the review {run} is {disposition}");
                api::consent(&project, || history.set_disposition(run, id, decided), |()| reason)
            })
            .map(|()| String::new()),
        Command::FindingsBlock { run, .. } => history.findings_block(run, &redactor),
    };
    match text {
        Ok(text) if text.is_empty() => Ok(0),
        Ok(text) => {
            print::ours(&print::harmless(text))?;
            let is_a_gate = matches!(command, Command::Pending(_)) && project.config.format != Format::Correctless;
            Ok(u8::from(is_a_gate && history.has_undecided_blocker()?))
        }
        Err(error) => {
            print::error(&redactor.text(&error.to_string()));
            Ok(FAILED)
        }
    }
}
