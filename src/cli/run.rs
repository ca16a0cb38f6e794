//! `palisade run`.

use super::{asides, descriptors};
use crate::{
    base::{error::Context, files::try_read_start},
    config::request::ShellScript,
    policy::{outcome::Difference, syntax::MAX_COMMAND_BYTES},
};
use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use super::{boundary::boundary_lines, denials, job, options::Options, print, signals};
use crate::{
    api,
    base::{
        error::{Result, bail},
        text::quote,
    },
    commands::{
        ci::{self, Entry, GitHub},
        gate::{self, Expect},
    },
    config::{
        Input,
        request::{Request, Target},
    },
    facts::{Client, Project, bare_redactor, fallback_redactor},
    policy::{names::SandboxMode, outcome::Status, result::RunResult},
    run::{Controls, Event, FAULT},
};

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// A command from the config, or several to run in turn
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The program and its arguments; after a NAME, arguments to append to it
    #[arg(last = true, value_name = "ARG")]
    words: Vec<OsString>,
    /// Run a Bash script, as a CI step does; its text is checked, and kept out of the log and the reports
    #[arg(long, value_name = "FILE", conflicts_with_all = ["names", "words", "all"])]
    script: Option<PathBuf>,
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
    expect: Option<Expect>,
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
        if let Some(file) = &self.script {
            let script = read_script(file)?;
            let argv =
                ["bash", "-e", "-o", "pipefail"].map(OsString::from).into_iter().chain([script.file.clone().into()]);
            return Ok(Request { script: Some(script), ..self.request_for(Target::Argv(argv.collect()))? });
        }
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
        Ok(Request { explain: self.explain, fail_on_denial: self.fail_on_denial, ..self.options.request(target)? })
    }
}

fn read_script(typed: &Path) -> Result<ShellScript> {
    let attempt = || format!("cannot read the script {}", typed.display());
    let file = typed.canonicalize().context(attempt)?;
    let bytes = try_read_start(&file, MAX_COMMAND_BYTES as u64 + 1).context(attempt)?;
    if bytes.len() > MAX_COMMAND_BYTES {
        bail!("{}: it is over 128 KiB; have a shorter one call it", attempt());
    }
    Ok(ShellScript { file, text: String::from_utf8_lossy(&bytes).into() })
}

pub(super) fn run(args: &Args) -> Result<u8> {
    let mut request = match args.is_several() {
        true => args.request_for(Target::Named(args.names.first().map_or("--all", |name| name).into(), Vec::new()))?,
        false => args.request()?,
    };
    request.stdio.input = Input::Inherit;
    descriptors::pass_on(&mut request);
    if !args.json {
        request.stdio.sink = Some(Arc::new(print::command_output));
        request.stdio.attached = true;
    }
    let result_file = job::open_output(args.result.as_deref(), &request)?;
    let mut reports = job::Reports::open(&args.job, &request)?;

    let github = &mut reports.github;
    let entries = signals::with_controls(async |mut controls| run_all(&request, args, github, &mut controls).await)?;
    if entries.len() > 1 {
        for row in ci::closing_table(&entries).lines() {
            print::line("", "", &row);
        }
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
    reported.map(|()| ci::deciding(&entries).map_or(FAULT, RunResult::process_exit_code))
}

/// The commands share one reading of the config, so that none sets the policy of the next.
async fn run_all(request: &Request, args: &Args, github: &mut Option<GitHub>, controls: &mut Controls) -> Vec<Entry> {
    let project = match api::project_interruptibly(request, controls).await {
        Ok(project) => project,
        Err(result) => return vec![conclude(request, *result, args)],
    };
    if let (Some(path), Some(commit)) = (&project.config.path, &project.config.commit) {
        let name = path.strip_prefix(project.scope()).unwrap_or(path).display();
        print::note(&bare_redactor(request).text(&format!("the config is {name} as of commit {commit}")));
    }
    if !args.is_several() {
        return vec![conclude(request, run_one(request, &project, args, github, controls).await, args)];
    }
    let requests = match job::several(request, &project, &args.names) {
        Ok(requests) => requests,
        Err(error) => return vec![conclude(request, RunResult::unusable(request, Some(&project), &error), args)],
    };
    let (mut entries, mut goes_on) = (Vec::new(), true);
    let redactor = fallback_redactor(request, Some(&project));
    for request in &requests {
        let name = job::name(request).unwrap_or_default();
        if !goes_on {
            entries.push(Entry { name: redactor.text(name).into_string(), result: None });
            continue;
        }
        if requests.len() > 1 {
            print::note(&redactor.text(&format!("running {name}")));
        }
        let result = match job::tampering(&entries) {
            Some(error) => RunResult::unusable(request, Some(&project), &error),
            None => run_one(request, &project, args, github, controls).await,
        };
        goes_on = args.job.goes_on(&result);
        entries.push(Entry { name: redactor.text(name).into_string(), ..conclude(request, result, args) });
    }
    entries
}

async fn run_one(
    request: &Request,
    project: &Project,
    args: &Args,
    github: &mut Option<GitHub>,
    controls: &mut Controls,
) -> RunResult {
    let mut facts = match api::facts(request, project, Client::Plain) {
        Ok(facts) => facts,
        Err(result) => return *result,
    };
    let turn = match github.as_ref().map(|github| github.begin(&mut facts)).transpose() {
        Ok(turn) => turn,
        Err(error) => return RunResult::unusable(request, Some(project), &error),
    };
    let (step, remarks) = (Mutex::new(github.as_mut().zip(turn)), OnceLock::new());
    let end_turn = |differences: &mut Vec<Difference>| {
        print::end_command_output();
        if let Some((github, turn)) = step.lock().unwrap_or_else(PoisonError::into_inner).take() {
            differences.extend_from_slice(&remarks.get_or_init(|| github.end(&turn)).differences);
        }
    };
    let evidence = args.job.evidence(args.result.as_ref());
    let listener = |event: Event<'_>| match event {
        Event::Ended(differences) => end_turn(differences),
        other => tell(&other, args.verbose),
    };
    let mut result = match args.expect {
        Some(expected) => Box::pin(gate::run(expected, facts, &evidence, &listener, controls)).await,
        None => Box::pin(crate::run::run(facts, &evidence, &listener, controls)).await,
    };
    // A run that was refused has not ended its turn.
    end_turn(&mut Vec::new());
    if let Some(remarks) = remarks.into_inner() {
        if let Some(note) = &remarks.note {
            print::note(note);
        }
        for warning in remarks.warnings {
            print::warning(&warning);
            result.warnings.push(warning.into_string());
        }
    }
    result
}

fn conclude(request: &Request, result: RunResult, args: &Args) -> Entry {
    closing_words(&result, args);
    // A name that reached the log is the config's own. Any other was typed, and needs its redaction.
    let name = job::name(request).filter(|_| result.audit_hash.is_some());
    Entry { name: name.map_or_else(|| ci::short_name(&result.command), String::from), result: Some(result) }
}

pub(super) fn tell(event: &Event<'_>, verbose: bool) {
    match event {
        Event::Warning(text) => print::warning(text),
        Event::Note(text) => print::note(text),
        Event::Aside(text) => print::aside(text.as_str()),
        Event::Denied(denial) => print::aside(&denials::describe(denial)),
        Event::Quiet => asides::flush(),
        Event::Starting(describe) if verbose => {
            boundary_lines(&describe()).iter().for_each(|line| print::line("", "", line))
        }
        Event::Starting(_) | Event::Ended(_) => {}
    }
}

fn closing_words(result: &RunResult, args: &Args) {
    denials::print(&result.denials);
    if result.has_an_offer && io::stderr().is_terminal() {
        print::line("", "", &"to keep such grants for yourself in this repository, run `palisade allow --last`");
    }
    if let Some(error) = &result.error {
        print::line("error: ", "31", error);
    } else if let Some(reason) = &result.blocked_reason {
        print::line(&format!("{}: ", result.status), "31", reason);
    } else if let Some(signal) = crash_of(result) {
        // The shell would have said so, but it sees only an exit code.
        print::line("", "", &format!("the command was killed by {signal}"));
    } else if !was_interrupted(result) {
        hint_after_failure(result, args);
    }
}

fn crash_of(result: &RunResult) -> Option<&str> {
    let crashes = ["SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP", "SIGKILL", "SIGXCPU", "SIGXFSZ"];
    result.signal.as_deref().filter(|signal| result.status == Status::Failed && crashes.contains(signal))
}

/// A program that catches Ctrl-C exits with this code.
fn was_interrupted(result: &RunResult) -> bool {
    result.status == Status::Failed && (result.signal.is_some() || result.exit_code == Some(128 + libc::SIGINT))
}

fn hint_after_failure(result: &RunResult, args: &Args) {
    if let Some(hint) = &result.stand_in_hint {
        print::line("", "", hint);
    }
    let is_explained = args.explain || result.sandbox.mode == SandboxMode::Observe || !result.denials.is_empty();
    if result.status == Status::Failed && !is_explained && result.differences.is_empty() && io::stderr().is_terminal() {
        print::line("", "", &"the command failed; if the sandbox may be why, run it again with --explain");
    }
}
