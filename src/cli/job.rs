//! What makes `palisade run` a CI job: several commands in turn, and the reports on them.

use std::path::PathBuf;

use super::print;
use super::run::open_output;
use crate::ci::{self, Entry, GitHub};
use crate::error::{Error, Result, bail};
use crate::executor::{Request, RunResult, Site, Target};
use crate::policy::outcome::Status;
use crate::policy::syntax::quote;
use crate::store::OutputFile;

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
    /// Whether the next command may start after `result`.
    pub(super) fn goes_on(&self, result: &RunResult) -> bool {
        let passed = result.process_exit_code() == 0;
        result.status != Status::Cancelled && (passed || self.keep_going)
    }
}

/// One request for each of `names`, or for every command if there are none. They share one reading
/// of the config, so that no command sets the policy of the next.
pub(super) fn several(request: &Request, names: &[String]) -> Result<Vec<Request>> {
    let (site, package) = (Site::of(request)?, request.package.as_deref());
    let mut names = names.to_vec();
    if names.is_empty() {
        let own = package.and_then(|name| site.config.packages.get(name));
        for command in site.config.commands.iter().chain(own.iter().flat_map(|own| &own.commands)) {
            if !names.contains(&command.name) {
                names.push(command.name.clone());
            }
        }
    }
    if names.is_empty() {
        bail!("nothing ran: no command is configured; add one to palisade.toml, or run `palisade init`");
    }
    if package.is_none() && site.config.command(&names[0], None).is_err() {
        let words = quote(&names.iter().map(Into::into).collect::<Vec<_>>());
        bail!("`{}` is no configured command; a program goes after `--`: palisade run -- {words}", names[0]);
    }
    let first = quote(&[(&names[0]).into()]);
    let one = |name: String| {
        if let Err(unknown) = site.config.command(&name, package) {
            bail!("{unknown}; to pass arguments, write `palisade run {first} -- ARG`");
        }
        let (target, site) = (Target::Named(name, Vec::new()), Some(site.clone()));
        Ok(Request { target, site, ..request.clone() })
    };
    names.into_iter().map(one).collect()
}

/// Why no more commands may start. The config is read once, but profiles and patterns each time.
pub(super) fn tampering(entries: &[Entry]) -> Option<Error> {
    let mut changed = entries.iter().flat_map(|entry| &entry.result).flat_map(|it| &it.changed);
    let path = changed.find(|path| !path.contains("/.git/"))?;
    Some(Error::new(format!("not started, since an earlier command changed {path}; look at it, then run this again")))
}

pub(super) fn name(request: &Request) -> Option<&str> {
    if let Target::Named(name, _) = &request.target { Some(name) } else { None }
}

/// The files that get a report, opened before the first command starts.
pub(super) struct Reports {
    junit: Option<OutputFile>,
    github: Option<GitHub>,
}

impl Reports {
    /// Also tells `request` of the files that it must keep from the command or out of the evidence.
    pub(super) fn open(args: &Args, result: Option<&PathBuf>, request: &mut Request) -> Result<Self> {
        request.evidence = args.evidence;
        request.evidence_file.clone_from(&args.evidence_file);
        request.reports.extend(args.junit.iter().chain(result).cloned());
        let github = ci::is_github().then(|| Site::around(request)).transpose()?;
        if github.is_some() {
            request.protect.extend(GitHub::runner_files());
        }
        let junit = args.junit.as_ref().map(|path| open_output(path, request)).transpose()?;
        Ok(Self { junit, github: github.map(|site| GitHub::open(&site.workspace)) })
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
