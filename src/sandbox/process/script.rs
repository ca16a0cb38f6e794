//! Runs a script's pipelines through the launcher, as `bash -o pipefail` would.

use crate::base::stream::OutputStream;
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io,
    os::{
        fd::{AsFd, OwnedFd, RawFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use nix::errno::Errno;

use super::channel::Launcher;
use crate::{
    base::paths,
    policy::{
        Refusal, glob,
        syntax::{PipeStatus, Pipeline, Redirect, Script, Step, When},
    },
    sandbox::{
        announced::Announced,
        child::protocol::{FromLauncher, Invocation, ToLauncher, tag},
    },
    sys,
};

/// Globs are expanded while the timeout cannot fire, so their work is bounded.
const MOST_LISTINGS: usize = 100_000;

/// Gives the program for a step whose globs have been expanded, or the reason not to start it.
type Admit<'a> = dyn Fn(&Step, &[OsString]) -> Result<PathBuf, Unstarted> + Sync + 'a;

/// The command's ends of its three streams. Without `stdin` it reads nothing.
pub(crate) struct Ends {
    pub stdin: Option<OwnedFd>,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    /// More descriptors that lead to an output or, with `None`, to the sandbox's own `/dev/null`.
    pub copies: Vec<(RawFd, Option<OutputStream>)>,
}

pub(crate) struct Command<'a> {
    pub script: &'a Script,
    pub cwd: &'a Path,
    pub environment: &'a BTreeMap<OsString, OsString>,
    pub admit: &'a Admit<'a>,
}

#[derive(Debug, Clone)]
pub(crate) enum Unstarted {
    NotOnPath,
    /// The kernel refused to execute this file.
    Program(PathBuf, Errno),
    /// A redirection, or the directory of a `cd`.
    File {
        path: PathBuf,
        errno: Errno,
        writing: bool,
    },
    Fork(Errno),
    Refused(Refusal),
}

#[derive(Debug, Clone)]
pub(crate) enum End {
    Skipped,
    /// It had not ended when the launcher did.
    Running,
    Exited(i32),
    Signalled(i32),
    Unstarted(Unstarted),
}

impl End {
    pub(crate) fn from_wait_status(status: i32) -> Self {
        if libc::WIFSIGNALED(status) {
            Self::Signalled(libc::WTERMSIG(status))
        } else {
            Self::Exited(libc::WEXITSTATUS(status))
        }
    }

    fn passed(&self) -> bool {
        matches!(self, Self::Exited(0))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct StepOutcome {
    pub argv: Vec<OsString>,
    pub end: End,
    pub duration: Duration,
}

/// Where a script stands.
pub(crate) struct Progress {
    pub steps: Vec<StepOutcome>,
    /// The steps of the last pipeline that was started.
    last: std::ops::Range<usize>,
    started: Instant,
    cwd: PathBuf,
    announced: Announced,
    pipe_status: PipeStatus,
}

impl Progress {
    pub(crate) fn new(command: &Command<'_>, announced: Announced, pipe_status: PipeStatus) -> Self {
        let steps = command.script.steps().map(|step| StepOutcome {
            argv: step.argv(),
            end: End::Skipped,
            duration: Duration::ZERO,
        });
        let cwd = command.cwd.to_owned();
        Self { steps: steps.collect(), last: 0..0, started: Instant::now(), cwd, announced, pipe_status }
    }

    /// The step whose end is the script's, in the last pipeline.
    pub(crate) fn deciding_step(&self) -> usize {
        let decides = |index: &usize| self.pipe_status == PipeStatus::LastStep || !self.steps[*index].end.passed();
        self.last.clone().rfind(decides).unwrap_or(self.last.start)
    }

    fn settle(&mut self, index: usize, end: End) {
        if let Some(step) = self.steps.get_mut(index).filter(|step| matches!(step.end, End::Running)) {
            (step.end, step.duration) = (end, self.started.elapsed());
        }
    }

    /// Steps that ended with the launcher, or replaced it, share its end.
    pub(crate) fn settle_the_rest(&mut self, end: &End) {
        self.last.clone().for_each(|index| self.settle(index, end.clone()));
    }

    /// Starts no further pipeline once `stopping` is set.
    pub(crate) async fn run(
        &mut self,
        command: &Command<'_>,
        launcher: &Launcher,
        ends: Ends,
        stopping: &AtomicBool,
    ) -> io::Result<()> {
        let in_place = command.script.lone_step().is_some();
        let mut first = 0;
        for pipeline in &command.script.pipelines {
            let previous = &self.steps[self.deciding_step()].end;
            // Like a shell, give up on Ctrl-C.
            if stopping.load(Ordering::Relaxed)
                || matches!(previous, End::Signalled(libc::SIGINT) | End::Unstarted(Unstarted::Refused(_)))
            {
                break;
            }
            let range = first..first + pipeline.steps.len();
            first = range.end;
            if pipeline.when == When::Always || (pipeline.when == When::IfPassed) == previous.passed() {
                (self.last, self.started) = (range, Instant::now());
                self.run_pipeline(pipeline, command, launcher, &ends, in_place).await?;
            }
        }
        Ok(())
    }

    async fn run_pipeline(
        &mut self,
        pipeline: &Pipeline,
        command: &Command<'_>,
        launcher: &Launcher,
        ends: &Ends,
        in_place: bool,
    ) -> io::Result<()> {
        self.steps[self.last.clone()].iter_mut().for_each(|step| step.end = End::Running);
        if let [step] = &pipeline.steps[..]
            && let Some(target) = step.cd_target()
        {
            return self.change_directory(launcher, target);
        }
        let mut invocations = Vec::new();
        for (index, step) in self.last.clone().zip(&pipeline.steps) {
            let admitted = expand(step, launcher, &self.cwd).and_then(|argv| {
                self.steps[index].argv = argv;
                (command.admit)(step, &self.steps[index].argv)
            });
            let invocation = admitted.map(|program| self.invocation(index, step, &program, command, ends));
            invocations.push(invocation.map_err(|reason| self.settle(index, End::Unstarted(reason))).ok());
        }
        if let Some(refused) =
            self.last.clone().find(|index| matches!(self.steps[*index].end, End::Unstarted(Unstarted::Refused(_))))
        {
            self.settle_the_rest(&End::Skipped);
            self.last = refused..refused + 1;
            return Ok(());
        }

        let mut upstream: Option<OwnedFd> = None;
        for (index, invocation) in self.last.clone().zip(&invocations) {
            let pipe = (index + 1 < self.last.end).then(io::pipe).transpose()?;
            if let Some(invocation) = invocation {
                // A step without input opens /dev/null over whatever it is given here.
                let stdin = upstream.as_ref().or(ends.stdin.as_ref()).unwrap_or(&ends.stdout).as_fd();
                let stdout = pipe.as_ref().map_or(ends.stdout.as_fd(), |(_, writer)| writer.as_fd());
                launcher.send(
                    ToLauncher::Start { step: index as i32, in_place },
                    &[invocation.to_file()?.as_fd(), stdin, stdout, ends.stderr.as_fd()],
                )?;
            }
            upstream = pipe.map(|(reader, _)| reader.into());
        }
        if !in_place || invocations[0].is_none() {
            launcher.send(ToLauncher::Wait, &[])?;
        }
        loop {
            match launcher.receive().await {
                Some((FromLauncher::Exited { step, status }, _)) => {
                    self.settle(step as usize, End::from_wait_status(status))
                }
                Some((FromLauncher::Unstarted { step, field, errno }, _)) => {
                    let invocation = (step as usize)
                        .checked_sub(self.last.start)
                        .and_then(|offset| invocations.get(offset)?.as_ref());
                    let reason = match invocation.and_then(|invocation| invocation.field(field)) {
                        Some((tag::PROGRAM, path)) => Unstarted::Program(self.cwd.join(path), errno),
                        Some((tag, path)) => Unstarted::File {
                            path: self.cwd.join(path),
                            errno,
                            writing: tag != tag::READ && tag != tag::DIRECTORY,
                        },
                        None => Unstarted::Fork(errno),
                    };
                    self.settle(step as usize, End::Unstarted(reason));
                }
                Some((FromLauncher::Done(_), _)) => return Ok(()),
                None => return Err(io::ErrorKind::BrokenPipe.into()),
            }
        }
    }

    fn invocation(&self, index: usize, step: &Step, program: &Path, command: &Command<'_>, ends: &Ends) -> Invocation {
        let mut invocation = Invocation::default();
        invocation.add(tag::DIRECTORY, &self.cwd);
        if ends.stdin.is_none() && index == self.last.start {
            invocation.add(tag::READ, "/dev/null");
        }
        for (fd, stream) in &ends.copies {
            invocation.add(stream.map_or(tag::NULL, |stream| tag::COPY[stream as usize]), fd.to_string());
        }
        for redirect in &step.redirects {
            if let Redirect::Read(path) | Redirect::Write { path, .. } = redirect {
                self.announced.add(path.as_ref(), &self.cwd);
            }
            let stream = |fd: i32| usize::from(fd == 2);
            match redirect {
                Redirect::Read(path) => invocation.add(tag::READ, path),
                Redirect::Write { fd, path, append } => {
                    invocation.add(if *append { tag::APPEND } else { tag::WRITE }[stream(*fd)], path)
                }
                Redirect::Duplicate { fd, from } if fd != from => invocation.add(tag::JOIN[stream(*fd)], ""),
                Redirect::Duplicate { .. } => {}
            }
        }
        let mut variables: BTreeMap<&OsStr, &OsStr> =
            command.environment.iter().map(|(name, value)| (&**name, &**value)).collect();
        // The caller's own spelling, which may lead through links, stays for as long as it is true.
        let spelled = variables.get(OsStr::new("PWD")).map(Path::new).filter(|it| it.is_absolute());
        let is_true = spelled.is_some_and(|it| it == self.cwd || paths::real(it) == self.cwd);
        if !is_true || self.cwd != command.cwd {
            variables.insert("PWD".as_ref(), self.cwd.as_ref());
        }
        variables.extend(step.env.iter().map(|(name, value)| (name.as_ref(), &**value)));
        variables.into_iter().for_each(|(name, value)| invocation.add(tag::VARIABLE, [name, value].join("=".as_ref())));
        self.steps[index].argv.iter().for_each(|argument| invocation.add(tag::ARGUMENT, argument));
        self.announced.add(program, &self.cwd);
        invocation.add(tag::PROGRAM, program);
        invocation
    }

    fn change_directory(&mut self, launcher: &Launcher, target: &OsStr) -> io::Result<()> {
        // As in a shell, `..` undoes the name before it, even if that is a link.
        let path = paths::normalize(&self.cwd.join(target));
        let end = match ask_for_directory(launcher, &path, true)? {
            Ok(_) => {
                self.cwd = path;
                End::Exited(0)
            }
            Err(errno) => End::Unstarted(Unstarted::File { path, errno, writing: false }),
        };
        self.settle_the_rest(&end);
        Ok(())
    }
}

fn ask_for_directory(launcher: &Launcher, path: &Path, enter: bool) -> io::Result<Result<Option<OwnedFd>, Errno>> {
    let mut invocation = Invocation::default();
    invocation.add(tag::DIRECTORY, path);
    launcher.send(ToLauncher::Directory { enter }, &[invocation.to_file()?.as_fd()])?;
    match launcher.receive_soon() {
        Some((FromLauncher::Done(result), [directory, ..])) => Ok(result.map(|()| directory)),
        _ => Err(io::ErrorKind::BrokenPipe.into()),
    }
}

fn expand(step: &Step, launcher: &Launcher, cwd: &Path) -> Result<Vec<OsString>, Unstarted> {
    let (mut listings, mut has_launcher) = (0, true);
    let mut list = |path: &Path| {
        listings += 1;
        if listings > MOST_LISTINGS || !has_launcher {
            return None;
        }
        let answer = ask_for_directory(launcher, &cwd.join(path), false);
        has_launcher = answer.is_ok();
        let directory = answer.ok()?.ok()??;
        let mut names = Vec::new();
        let collect = |name: &std::ffi::CStr| {
            names.push(OsStr::from_bytes(name.to_bytes()).to_owned());
            None::<()>
        };
        sys::fs::find_entry(directory, collect).ok().map(|_| names)
    };
    let argv = step.words.iter().flat_map(|word| glob::expand(word, &mut list)).collect();
    if listings > MOST_LISTINGS {
        let reason = "the step's globs look into over 100,000 directories; narrow them, or use `find`";
        return Err(Unstarted::Refused(Refusal::too_large(reason)));
    }
    Ok(argv)
}
