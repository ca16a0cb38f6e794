//! Reads all that a command would publish, so that the decision can look at it.

use crate::facts::pushed_sources;
use std::{
    path::Path,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use super::{
    git::{Deadline, confined_git, interruptibly},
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

/// The same for the commits that it would push and no remote is known to have.
pub(super) async fn read_commits(facts: &mut Facts, controls: &mut Controls) -> Result<Option<Signal>> {
    let Some(mut sources) = outward::is_asked_for(facts).then(|| pushed_sources(facts)).flatten() else {
        return Ok(None);
    };
    let has = |flags: &[&str]| facts.command.argvs().flatten().any(|word| flags.iter().any(|flag| word == *flag));
    let is_wide = sources.iter().any(|source| source.contains('*')) || has(&["--all", "--branches", "--mirror"]);
    sources.retain(|source| !source.contains('*') && !source.starts_with('-'));
    let mut patterns = Vec::from_iter(is_wide.then_some("--branches"));
    patterns.extend(has(&["--tags", "--follow-tags", "--mirror"]).then_some("--tags"));
    // An earlier step may commit what is only staged now.
    let (directory, has_earlier_steps) = (facts.cwd.clone(), facts.command.steps().count() > 1);
    let read = move |deadline: &Deadline| unpushed(&directory, &sources, &patterns, has_earlier_steps, deadline);
    let (read, signal) = interruptibly(facts.grants.timeout, controls, read).await;
    if signal.is_none() {
        facts.pushed = read.context(|| "the command publishes commits, and they cannot be read".into())?;
    }
    Ok(signal)
}

fn unpushed(
    directory: &Path,
    sources: &[String],
    patterns: &[&str],
    with_changes: bool,
    deadline: &Deadline,
) -> Result<Vec<(String, Vec<u8>)>> {
    let git = |words: &[&[&str]], input: &str| confined_git(directory, &words.concat(), input.as_bytes(), deadline);
    let patch = &["--patch", "--text", "--unified=0", "--no-ext-diff", "--no-textconv", "--no-color", "--no-prefix"];
    let names = sources.iter().map(|source| format!("{source}\n")).collect::<String>();
    // This has the message of a tag.
    let tips = ("a commit or a tag that it pushes".to_owned(), git(&[&["cat-file", "--batch"]], &names)?);
    let log = &["log", "--ignore-missing", "--no-show-signature", "--cc", "--format=commit %h%n%w(0,1,1)%B", "--stdin"];
    let mut text = git(&[log, patch, patterns, &["--not", "--remotes", "--"]], &names)?;
    if with_changes {
        text.extend([b"commit HEAD\n".to_vec(), git(&[&["diff"], patch, &["HEAD", "--"]], "")?].concat());
    }
    let (mut parts, mut commit) = (Vec::<(String, Vec<u8>)>::new(), String::new());
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        let rest = |start: usize| String::from_utf8_lossy(&line[start..]).trim().to_owned();
        if line.starts_with(b"commit ") {
            commit = rest(0);
            parts.push((format!("the message of {commit}"), Vec::new()));
        } else if line.starts_with(b"diff --") {
            parts.push((format!("{} in {commit}", rest(0).rsplit(' ').next().unwrap_or_default()), Vec::new()));
        } else if let ([b' ' | b'+', added @ ..], Some((_, part))) = (line, parts.last_mut()) {
            part.extend_from_slice(added);
        }
    }
    parts.push(tips);
    Ok(parts)
}
