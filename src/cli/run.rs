//! `palisade run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use tokio::sync::mpsc::UnboundedReceiver;

use super::options::Options;
use super::{check, denials, job, print, signals};
use crate::ci::{self, Entry};
use crate::error::{Result, bail};
use crate::executor::{self, Event, Request, RunResult, Site, Target};
use crate::policy::outcome::Status;
use crate::policy::syntax::quote;
use crate::process::{Control, Input};
use crate::store::OutputFile;
use crate::workspace::paths;

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// A command from the config, or several to run in turn
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The program and its arguments; after a NAME, arguments to append to it
    #[arg(last = true, value_name = "ARG")]
    words: Vec<OsString>,
    /// Print the result as JSON, in place of the command's output
    #[arg(long)]
    pub json: bool,
    /// Write the result as JSON to FILE
    #[arg(long, value_name = "FILE")]
    result: Option<PathBuf>,
    /// Watch the run, then list what the sandbox refused and the flags that allow it
    #[arg(long)]
    explain: bool,
    /// Exit with 126 if the sandbox was seen to refuse something
    #[arg(long)]
    fail_on_denial: bool,
    /// Exit with 0 only if the tests fail (red), or only if they pass (green)
    #[arg(long, value_name = "red|green")]
    expect: Option<executor::Expect>,
    /// Print the boundary first
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    job: job::Args,
}

impl Args {
    /// A program and no option.
    pub(super) fn plain(words: &[OsString]) -> Self {
        Self { words: words.to_vec(), ..Self::default() }
    }

    pub(super) fn request(&self) -> Result<Request> {
        let target = match &self.names[..] {
            [] if self.words.is_empty() => bail!(
                "nothing to run; give a configured NAME, or a program after `--`, as in `palisade run -- cargo test`"
            ),
            [] => Target::Argv(self.words.clone()),
            [name] => Target::Named(name.clone(), self.words.clone()),
            several => bail!(
                "give one NAME here; a program goes after `--`: palisade {} -- {}",
                std::env::args_os().nth(1).unwrap_or_default().display(),
                quote(&several.iter().map(Into::into).chain(self.dashes_and_words()).collect::<Vec<_>>())
            ),
        };
        self.request_for(target)
    }

    fn dashes_and_words(&self) -> impl Iterator<Item = OsString> {
        self.words.first().map(|_| "--".into()).into_iter().chain(self.words.clone())
    }

    fn is_several(&self) -> bool {
        self.job.all || (self.names.len() > 1 && self.words.is_empty())
    }

    fn request_for(&self, target: Target) -> Result<Request> {
        Ok(Request {
            explain: self.explain,
            expect: self.expect,
            fail_on_denial: self.fail_on_denial,
            ..self.options.request(target)?
        })
    }
}

pub(super) fn run(args: &Args) -> Result<u8> {
    let mut request = match args.is_several() {
        true => args.request_for(Target::Named(args.names.first().map_or("--all", |name| name).into(), Vec::new()))?,
        false => args.request()?,
    };
    request.wiring.input = Input::Inherit;
    if !args.json {
        request.wiring.sink = Some(Arc::new(print::command_output));
        request.wiring.attached = true;
    }
    let verbose = args.verbose;
    request.listener = Some(Arc::new(move |event| tell(&event, verbose)));
    let result_file = args.result.as_ref().map(|path| open_output(path, &request)).transpose()?;
    let reports = job::Reports::open(&args.job, args.result.as_ref(), &mut request)?;

    let requests = match args.is_several() {
        true => job::several(&request, &args.names),
        false => Ok(vec![request.clone()]),
    };
    let entries = match requests {
        Ok(requests) => signals::with_controls(async |controls| in_turn(&requests, args, controls).await)?,
        Err(error) => vec![conclude(&request, RunResult::unusable(&request, &error), args)],
    };
    if entries.len() > 1 {
        ci::closing_table(&entries).lines().for_each(|row| print::line("", "", &row));
    }
    let reported = reports.write(&entries);
    let results: Vec<_> = entries.iter().filter_map(|entry| entry.result.as_ref()).collect();
    let json = || if args.is_several() { print::encode(&results) } else { print::encode(&results[0]) };
    if let Some(file) = result_file {
        file.write((json()? + "\n").as_bytes())?;
    }
    if args.json {
        print::ours(&json()?)?;
    }
    reported.map(|()| ci::deciding(&entries).map_or(super::FAULT, RunResult::process_exit_code))
}

async fn in_turn(requests: &[Request], args: &Args, mut controls: UnboundedReceiver<Control>) -> Vec<Entry> {
    let (mut entries, mut goes_on) = (Vec::new(), true);
    let redactor = LazyLock::new(|| executor::fallback_redactor(&requests[0]));
    for request in requests {
        let name = job::name(request).unwrap_or_default();
        if !goes_on {
            entries.push(Entry { name: redactor.text(name).into_string(), result: None });
            continue;
        }
        if requests.len() > 1 {
            print::note(&redactor.text(&format!("running {name}")));
        }
        let result = match job::tampering(&entries) {
            Some(error) => RunResult::unusable(request, &error),
            None => Box::pin(executor::run(request, &mut controls)).await,
        };
        print::end_command_output();
        goes_on = args.job.goes_on(&result);
        entries.push(conclude(request, result, args));
    }
    entries
}

fn conclude(request: &Request, result: RunResult, args: &Args) -> Entry {
    closing_words(&result, args);
    // A name that reached the log is the config's own. Any other was typed, and needs its redaction.
    let name = job::name(request).filter(|_| result.audit_hash.is_some());
    Entry { name: name.unwrap_or(&result.command).to_owned(), result: Some(result) }
}

/// Opened before the spawn, so that nothing the command plants can redirect it.
pub(super) fn open_output(path: &std::path::Path, request: &Request) -> Result<OutputFile> {
    let site = Site::around(request)?;
    OutputFile::open(&paths::absolute(path, &site.origin), &site.workspace)
}

pub(super) fn tell(event: &Event<'_>, verbose: bool) {
    match event {
        Event::Warning(text) => print::warning(text),
        Event::Note(text) => print::note(text),
        Event::Starting(describe) if verbose => {
            check::boundary_lines(&describe()).iter().for_each(|line| print::line("", "", line))
        }
        Event::Starting(_) => {}
    }
}

fn closing_words(result: &RunResult, args: &Args) {
    denials::print(&result.denials);
    if let Some(error) = &result.error {
        print::line("error: ", "31", error);
    } else if let Some(reason) = &result.blocked_reason {
        print::line(&format!("{}: ", result.status), "31", reason);
    } else if result.status == Status::Failed
        && result.denials.is_empty()
        && !args.explain
        && result.signal.is_none()
        && io::stderr().is_terminal()
    {
        print::note(&"the command failed; if the sandbox may be why, run it again with --explain".into());
    }
}
