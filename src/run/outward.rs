//! Reads all the input of a command that publishes text, so that the decision can look at it.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::{
    git::{Deadline, interruptibly},
    runtime::Controls,
    streams::InputReader,
};
use crate::{
    base::error::{Context as _, Result, bail},
    config::Input,
    decide::outward,
    facts::Facts,
};

/// How soon a signal or the timeout is noticed.
const PAUSE: Duration = Duration::from_millis(50);

/// Returns the signal that cancelled the run meanwhile.
pub(super) async fn read_input(facts: &mut Facts, controls: &mut Controls) -> Result<Option<Signal>> {
    if !outward::is_asked_for(facts) || !matches!(facts.request.stdio.input, Input::Inherit) {
        return Ok(None);
    }
    let timeout = facts.grants.timeout;
    let (read, signal) = interruptibly(timeout, controls, move |deadline| read_all(timeout, deadline)).await;
    if signal.is_none() {
        facts.request.stdio.input = Input::Bytes(read?.into());
    }
    Ok(signal)
}

fn read_all(timeout: Option<Duration>, deadline: &Deadline) -> Result<Vec<u8>> {
    let (started, mut reader) = (Instant::now(), InputReader::default());
    while reader.bytes.len() <= outward::MAX_INPUT_BYTES && !deadline.has_given_up() {
        if reader.has_ended(PAUSE).context(|| "cannot read standard input".into())? {
            break;
        }
        if timeout.is_some_and(|timeout| started.elapsed() > timeout) {
            bail!(
                "the command publishes text, so its input is read first, and it did not end; close it, as with `< /dev/null`"
            );
        }
    }
    Ok(reader.bytes)
}
