//! `palisade run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use super::options::Options;
use super::{check, denials, print, signals};
use crate::error::{Result, bail};
use crate::executor::{self, Event, Request, RunResult, Site, Target};
use crate::policy::outcome::Status;
use crate::process::Input;
use crate::store::OutputFile;
use crate::workspace::paths;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A command from the config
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
    /// Print the boundary first
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) fn request(&self) -> Result<Request> {
        let target = match &self.names[..] {
            [] if self.words.is_empty() => bail!(
                "nothing to run; give a configured NAME, or a program after `--`, as in `palisade run -- cargo test`"
            ),
            [] => Target::Argv(self.words.clone()),
            [name] => Target::Named(name.clone(), self.words.clone()),
            several => bail!("a program goes after `--`: palisade run -- {}", several.join(" ")),
        };
        Ok(Request {
            explain: self.explain,
            fail_on_denial: self.fail_on_denial,
            ..self.options.request(target)?
        })
    }
}

pub(super) fn run(args: &Args) -> Result<u8> {
    let mut request = args.request()?;
    request.wiring.input = Input::Inherit;
    if !args.json {
        request.wiring.sink = Some(Arc::new(print::stream));
        request.wiring.attached = true;
    }
    let verbose = args.verbose;
    request.listener = Some(Arc::new(move |event| tell(&event, verbose)));
    let result_file = args.result.as_ref().map(|path| open_output(path, &request)).transpose()?;

    let result =
        signals::with_controls(async |mut controls| executor::run(&request, &mut controls).await)?;
    closing_words(&result, args);
    if let Some(file) = result_file {
        file.write((print::encode(&result)? + "\n").as_bytes())?;
    }
    if args.json {
        print::json(&result)?;
    }
    Ok(result.process_exit_code())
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
    } else if !result.denials.is_empty() {
    } else if args.explain {
        print::note(&"no denial was observed".into());
    } else if result.status == Status::Failed
        && result.signal.is_none()
        && io::stderr().is_terminal()
    {
        print::note(
            &"the command failed; if the sandbox may be why, run it again with --explain".into(),
        );
    }
}
