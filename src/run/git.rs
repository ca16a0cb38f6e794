//! Git, for Palisade's own needs. A repository's config can make git run anything, so it runs in the sandbox.
//! A FIFO in the repository can make it wait for ever, so it also obeys the run's timeout and signals.

use std::{ffi::OsString, path::Path, time::Duration};

use nix::sys::signal::Signal;
use tokio::sync::watch;

use super::{
    admit::admit,
    launch::launch,
    runtime::{Controls, block_on},
    streams::Control,
};
use crate::{
    base::{
        error::{Context, Error, Result, bail},
        fix::{Fix, Message},
    },
    config::request::Request,
    decide::{Verdict, decide},
    facts::{Client, Project, gather},
    policy::names::{Network, Protection},
    sandbox::{Command, End, process},
};

/// The timeout is meant for the command, so git's stays between these.
const LEAST_TIME: Duration = Duration::from_secs(2);
const MOST_TIME: Duration = Duration::from_secs(60);

/// How long to wait for git.
pub(crate) struct Deadline {
    limit: Duration,
    /// Its sender is dropped to give up.
    wanted: Option<watch::Receiver<()>>,
}

impl Deadline {
    /// For a caller that a signal simply kills.
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Self { limit: timeout.unwrap_or(MOST_TIME).clamp(LEAST_TIME, MOST_TIME), wanted: None }
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.wanted.as_ref().is_some_and(|wanted| wanted.has_changed().is_err())
    }

    async fn given_up(&self) {
        match self.wanted.clone() {
            Some(mut wanted) => _ = wanted.changed().await,
            None => std::future::pending().await,
        }
    }
}

/// Does `work` on another thread. Its git is killed if this future is dropped, or if a signal cancels the
/// run; that signal is then returned too.
pub(crate) async fn interruptibly<T: Send + 'static>(
    timeout: Option<Duration>,
    controls: &mut Controls,
    work: impl FnOnce(&Deadline) -> Result<T> + Send + 'static,
) -> (Result<T>, Option<Signal>) {
    let (wanting, wanted) = watch::channel(());
    let mut task =
        tokio::task::spawn_blocking(move || work(&Deadline { wanted: Some(wanted), ..Deadline::new(timeout) }));
    let (done, signal) = loop {
        tokio::select! {
            done = &mut task => break (done, None),
            Some(control) = controls.recv() => if let Control::Cancel(signal) = control {
                drop(wanting);
                break (task.await, Some(signal));
            },
        }
    };
    (done.context(|| "a helper thread failed".into()).flatten(), signal)
}

/// The output of `git ARGUMENTS` in `directory`, which git can read but not write.
pub(crate) fn confined_git(directory: &Path, arguments: &[&str], input: &[u8], deadline: &Deadline) -> Result<Vec<u8>> {
    let settings = ["safe.directory=*", "core.fsmonitor=false", "protocol.allow=never"].map(|setting| ["-c", setting]);
    let request = Request::argv(["git", "--no-replace-objects"])
        .args(settings.as_flattened())
        .args(arguments)
        .directory(directory);
    let request = request.profile("git").profile("read-only").network(Network::None).require(Protection::FsWrite);
    let project = Project::around(&request)?;
    let facts = gather(request, project, Client::Git)?;
    let Verdict::Allowed(permit) = decide(&facts)? else { bail!("git was refused") };
    let script = &permit.scripts[0];
    let (end, stdout, stderr) = block_on(async {
        let launched = launch(&permit, None).await?;
        if launched.required.is_err() {
            bail!(
                "git cannot be confined on this host, and Palisade does not run it unconfined; see `palisade doctor`"
            );
        }
        let admit = |step: &_, argv: &[OsString]| admit(&facts, step, argv);
        let command =
            Command { script, cwd: &permit.boundary.files.cwd, environment: &launched.environment, admit: &admit };
        tokio::select! {
            captured = process::capture(&launched.sandbox, &command, input) => captured.context(|| "cannot run git".into()),
            () = deadline.given_up() => bail!("git was stopped"),
            () = tokio::time::sleep(deadline.limit) => {
                let (limit, directory) = (humantime::format_duration(deadline.limit), directory.display());
                let lead = format!("git did not finish in {limit}; look for a FIFO in {directory}, or ");
                Err(Error::new(Message::new(lead, Fix::RaiseTimeout)))
            }
        }
    })??;
    match end {
        End::Exited(0) => Ok(stdout),
        End::Unstarted(_) => bail!("git cannot be started; install it"),
        _ => {
            let complaint = String::from_utf8_lossy(&stderr);
            bail!("git {} failed: {}", arguments[0], complaint.lines().next().unwrap_or("no reason given"))
        }
    }
}
