//! What makes `palisade run` a CI job: several commands in turn, and the reports on them.

use std::path::{Path, PathBuf};

use super::print;
use crate::{
    base::{
        error::{Error, Result, bail},
        paths,
        store::OutputFile,
        stream::OutputStream,
        text::quote,
    },
    commands::ci::{self, Entry, GitHub},
    config::request::{Request, Target},
    facts::Project,
    policy::{outcome::Status, result::RunResult},
    redact::declarations::Declarations,
    run::EvidenceOptions,
};

#[derive(clap::Args, Default)]
#[group(id = "job")]
#[command(next_help_heading = "CI")]
pub(super) struct Args {
    /// Run every configured command
    #[arg(long, conflicts_with_all = ["names", "words"])]
    pub all: bool,
    /// With several commands, go on after one fails
    #[arg(long)]
    keep_going: bool,
    /// Write a JUnit XML report to FILE
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fingerprint the workspace before and after, for `palisade evidence`
    #[arg(long)]
    evidence: bool,
    /// Keep that evidence in FILE; implies --evidence
    #[arg(long, value_name = "FILE")]
    evidence_file: Option<PathBuf>,
}

impl Args {
    /// `result` is the file of `--result`.
    pub(super) fn evidence(&self, result: Option<&PathBuf>) -> EvidenceOptions {
        let reports = self.junit.iter().chain(result).cloned().collect();
        EvidenceOptions { wanted: self.evidence, file: self.evidence_file.clone(), reports }
    }

    /// Whether the next command may start after `result`.
    pub(super) fn goes_on(&self, result: &RunResult) -> bool {
        let passed = result.process_exit_code() == 0;
        result.status != Status::Cancelled && (passed || self.keep_going)
    }
}

/// One request for each of `names`, or for every command if there are none.
pub(super) fn several(request: &Request, project: &Project, names: &[String]) -> Result<Vec<Request>> {
    project.config.check_committed()?;
    let package = request.package.as_deref();
    let mut names = names.to_vec();
    if names.is_empty() {
        let own = package.and_then(|name| project.config.packages.get(name));
        for command in project.config.commands.iter().chain(own.iter().flat_map(|own| &own.commands)) {
            if !names.contains(&command.name) {
                names.push(command.name.clone());
            }
        }
    }
    if names.is_empty() {
        bail!("nothing ran: no command is configured; add one to palisade.toml, or run `palisade init`");
    }
    if package.is_none() && project.config.command(&names[0], None).is_err() {
        let words = quote(&names.iter().map(Into::into).collect::<Vec<_>>());
        bail!("`{}` is no configured command; a program goes after `--`: palisade run -- {words}", names[0]);
    }
    let first = quote(&[(&names[0]).into()]);
    let mut requests = Vec::new();
    for name in names {
        if let Err(unknown) = project.config.command(&name, package) {
            bail!("{unknown}; to pass arguments, write `palisade run {first} -- ARG`");
        }
        requests.push(Request { target: Target::Named(name, Vec::new()), ..request.clone() });
    }
    Ok(requests)
}

/// Why no more commands may start. The config is read once, but pattern files each time.
pub(super) fn tampering(entries: &[Entry]) -> Option<Error> {
    let path = entries.iter().find_map(|entry| entry.result.as_ref()?.changed_policy.as_ref())?;
    Some(Error::new(format!("not started, since an earlier command changed {path}; look at it, then run this again")))
}

pub(super) fn name(request: &Request) -> Option<&str> {
    if let Target::Named(name, _) = &request.target { Some(name) } else { None }
}

/// The files that get a report, opened before the first command starts.
pub(super) struct Reports {
    junit: Option<OutputFile>,
    pub github: Option<GitHub>,
}

impl Reports {
    pub(super) fn open(args: &Args, request: &Request) -> Result<Self> {
        let mut github = None;
        if ci::is_github() {
            // Standard output is then data, and the runner would never see the value.
            let is_data = request.stdio.sink.is_none() || !print::is_log(OutputStream::Stdout);
            let relay = move |stream, value: &[u8]| {
                print::add_mask(if is_data { OutputStream::Stderr } else { stream }, value);
            };
            github = Some(GitHub::open(Project::around(request)?.scope(), Declarations::new(Box::new(relay))));
        }
        Ok(Self { junit: open_output(args.junit.as_deref(), request)?, github })
    }

    pub(super) fn write(self, entries: &[Entry]) -> Result<()> {
        if let Some(github) = self.github {
            print::annotations(&ci::annotations(entries));
            if let Err(error) = github.report(entries) {
                print::warning(&print::fallback_redactor().text(&error.to_string()));
            }
        }
        self.junit.map_or(Ok(()), |file| file.write(print::harmless(ci::junit(entries)).as_bytes()))
    }
}

/// Opened before the spawn, so that nothing the command plants can redirect it.
pub(super) fn open_output(path: Option<&Path>, request: &Request) -> Result<Option<OutputFile>> {
    let Some(path) = path else { return Ok(None) };
    let project = Project::around(request)?;
    OutputFile::open(&paths::absolute(path, &project.origin), project.scope()).map(Some)
}
