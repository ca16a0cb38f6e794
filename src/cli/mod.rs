//! Arguments, and what people read. No decisions.

mod allow;
mod approve;
mod asides;
mod ask;
mod audit;
mod boundary;
mod check;
mod clean;
mod denials;
mod descriptors;
mod doctor;
mod evidence;
mod exec;
mod hook;
mod job;
mod options;
mod print;
mod redact;
mod reference;
mod restore;
mod review;
mod run;
mod screen;
mod setup;
mod shim;
mod signals;
mod write;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    process::ExitCode,
};

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

use crate::{
    base::error::{Error, Result},
    facts::bare_redactor,
    redact::Redactor,
    run::FAULT,
};

/// The exit code that a harness takes for a refusal.
const BLOCKS_A_TOOL: u8 = 2;

/// Runs a command that you only half trust: no shell, a kernel sandbox, masked secrets, an audit log
#[derive(Parser)]
#[command(name = "palisade", version, after_help = "Example:\n  palisade run -- cargo test")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, or a configured command, in the sandbox
    #[command(after_help = "Examples:\n  palisade run -- cargo test\n  palisade run --timeout 10m test -- --release")]
    Run(run::Args),
    /// Print the decision and the boundary that `run` would give, and start nothing
    #[command(after_help = "Example:\n  palisade check -- git push")]
    Check(run::Args),
    /// Have codex review a spec or a change, confined and read-only
    #[command(after_help = "Example:\n  palisade review --spec docs/plan.md")]
    Review(review::Args),
    /// List the runs in the audit log, or verify its chain
    #[command(after_help = "Example:\n  palisade audit show --status blocked --since 2h")]
    Audit(audit::Audit),
    /// Say whether the recorded checks passed on the files as they are now
    #[command(after_help = "Example:\n  palisade run --evidence test && palisade evidence")]
    Evidence(evidence::Evidence),
    /// Read a request as JSON on standard input, and print the result as JSON
    #[command(after_help = "Example:\n  palisade exec < request.json")]
    Exec(exec::Args),
    /// Replace a file in the workspace with standard input, if it has not changed since it was read
    #[command(after_help = "Example:\n  echo hello | palisade write notes.txt --if-absent")]
    Write(write::Args),
    /// Consent to one exact action, for one session and a short time
    #[command(after_help = "Example:\n  palisade approve --session s1 deploy")]
    Approve(approve::Args),
    /// Confine a coding agent: answer its harness's events
    #[command(after_help = "Example:\n  palisade hook --settings claude")]
    Hook(hook::Args),
    /// Write a palisade.toml for this project
    #[command(after_help = "Example:\n  palisade init && palisade run test")]
    Init,
    /// Show what the config asks for beyond the default sandbox, and agree to it
    #[command(after_help = "Example:\n  palisade trust")]
    Trust(setup::TrustArgs),
    /// Keep grants of your own for this repository and its worktrees
    #[command(after_help = "Examples:\n  palisade allow --last\n  palisade allow --allow-host localhost:5432")]
    Allow(allow::Args),
    /// Make programs run confined with no prefix
    #[command(after_help = "Example:\n  palisade shim npm pytest cargo")]
    Shim(shim::Args),
    /// Show which protections this host can enforce, and the cure for each gap
    #[command(after_help = "Example:\n  palisade doctor --json")]
    Doctor(doctor::Args),
    /// Put back the files that a run had quarantined
    #[command(after_help = "Example:\n  palisade restore 1f0c2a9e")]
    Restore(restore::Args),
    /// Show what Palisade keeps for workspaces, and free it for those that are gone
    #[command(after_help = "Example:\n  palisade clean --all --dry-run")]
    Clean(clean::Args),
    /// Copy standard input to standard output, masking secrets
    #[command(after_help = "Example:\n  make deploy 2>&1 | palisade redact --secret DEPLOY_KEY")]
    Redact(redact::RedactArgs),
    /// Wrap untrusted text from standard input in a fence that it cannot close
    #[command(after_help = "Example:\n  palisade fence --label ISSUE < issue.txt")]
    Fence(redact::FenceArgs),
    /// List or show the built-in sandbox profiles
    #[command(subcommand, after_help = "Example:\n  palisade profile show rust")]
    Profile(reference::ProfileCommand),
    /// Print shell completions
    #[command(
        after_help = "Example:\n  palisade completions bash > ~/.local/share/bash-completion/completions/palisade"
    )]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Example:\n  palisade man | man -l -")]
    Man,
    /// Print the JSON Schema of palisade.toml, for editors
    #[command(after_help = "Example:\n  palisade schema > palisade.schema.json")]
    Schema,
}

/// The whole of the `palisade` binary. Not part of the library's interface.
#[doc(hidden)]
pub fn cli_main() -> ExitCode {
    crate::sandbox::raise_descriptor_limit();
    crate::sys::names::use_built_in_name_services();
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments.get(1).is_some_and(|word| word == shim::MARK) {
        arguments = match shim::as_a_run(&arguments) {
            Ok(arguments) => arguments,
            Err(error) => {
                print::error(&print::fallback_redactor().text(&error.to_string()));
                return ExitCode::from(shim::NOT_FOUND);
            }
        };
    }
    let fail = |error: Error, redactor: Redactor| {
        print::error(&redactor.text(&error.to_string()));
        FAULT
    };
    ExitCode::from(match parse(&arguments) {
        Ok(command) => dispatch(command).unwrap_or_else(|error| fail(error, print::fallback_redactor())),
        Err(error) => usage(&error, &arguments).unwrap_or_else(|error| {
            let redactor = bare_redactor(&print::typed_request());
            let is_asked_by_a_harness =
                arguments.get(1).is_some_and(|verb| verb == "hook") && !io::stdin().is_terminal();
            if is_asked_by_a_harness {
                return hook::deny(&redactor.text(&error.to_string())).unwrap_or(BLOCKS_A_TOOL);
            }
            fail(error, redactor)
        }),
    })
}

/// A well-formed `run` skips building every other subcommand's definition, and one with no option its own too.
fn parse(arguments: &[OsString]) -> Result<Command, clap::Error> {
    let run_alone = || {
        if arguments.get(2)? == "--" {
            return Some(run::Args::plain(&arguments[3..]));
        }
        let definition = run::Args::augment_args(clap::Command::new("run"));
        run::Args::from_arg_matches(&definition.try_get_matches_from(&arguments[1..]).ok()?).ok()
    };
    let quick = arguments.get(1).filter(|verb| *verb == "run").and_then(|_| run_alone());
    quick.map_or_else(|| Cli::try_parse_from(arguments).map(|cli| cli.command), |args| Ok(Command::Run(args)))
}

/// Returns the exit code.
fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Run(args) => run::run(&args),
        Command::Check(args) => check::check(&args),
        Command::Audit(args) => audit::audit(args),
        Command::Evidence(args) => evidence::evidence(args),
        Command::Exec(args) => exec::exec(&args),
        Command::Write(args) => write::write(&args),
        Command::Approve(args) => approve::approve(&args),
        Command::Hook(args) => hook::hook(&args),
        Command::Review(args) => review::review(&args),
        Command::Init => setup::init(),
        Command::Trust(args) => setup::trust(&args),
        Command::Allow(args) => allow::allow(&args),
        Command::Shim(args) => shim::shim(&args),
        Command::Doctor(args) => doctor::doctor(&args),
        Command::Restore(args) => restore::restore(&args),
        Command::Clean(args) => clean::clean(&args),
        Command::Redact(args) => redact::redact(args),
        Command::Fence(args) => redact::fence(&args),
        Command::Profile(command) => reference::profile(&command),
        Command::Completions { shell } => reference::completions(shell, Cli::command()),
        Command::Man => reference::man(Cli::command()),
        Command::Schema => print::ours(&crate::config::schema()).map(|()| 0),
    }
}

/// Prints help, or boils clap's complaint down to one line.
fn usage(error: &clap::Error, arguments: &[OsString]) -> Result<u8> {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        // Nobody is left to tell if the reader has gone.
        let _ = error.print();
        return Ok(if error.use_stderr() { FAULT } else { 0 });
    }
    let text = error.render().to_string();
    let lines =
        text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).collect();
    let complaint = lines.join(" ").replacen("error: ", "", 1).replace(" tip: ", "; ");
    let verb = arguments.get(1).and_then(|verb| verb.to_str()).filter(|verb| Command::has_subcommand(verb));
    let fix = match verb {
        Some(verb @ ("run" | "check")) if error.kind() == ErrorKind::UnknownArgument => {
            format!("a program and its own options go after `--`, as in `palisade {verb} -- cargo test --release`")
        }
        Some(verb) => format!("see `palisade {verb} --help`"),
        None => "see `palisade --help`; to run a program, use `palisade run -- PROGRAM`".to_owned(),
    };
    Err(Error::new(format!("{complaint}; {fix}")))
}
