//! The only ways onto Palisade's own streams. Each takes redacted text, or text that is all ours.

use super::{asides, screen::Screen};
use crate::run::streams::stdout_is_data;
use nix::sys::stat::{FileStat, fstat};
use std::{
    env,
    ffi::OsString,
    fmt,
    io::{self, IsTerminal},
    os::fd::AsFd,
    sync::{LazyLock, Mutex, PoisonError},
};

use serde::Serialize;

use crate::{
    base::{
        error::{Context, Result},
        store::write_fully,
        stream::OutputStream,
        text::printable,
    },
    commands::ci::{self, Commands},
    config::request::Request,
    redact::{Clean, Redacted, Redactor},
};

/// On GitHub's runner, a filter for each of the two streams that leads to the job's log.
static FILTERS: LazyLock<[Option<Mutex<Commands>>; 2]> = LazyLock::new(|| {
    [OutputStream::Stdout, OutputStream::Stderr].map(|stream| (ci::is_github() && is_log(stream)).then(Mutex::default))
});

/// A filter for each of the two streams on which Palisade's own words appear, or that is a terminal.
static SCREENS: LazyLock<[Option<Mutex<Screen>>; 2]> = LazyLock::new(|| {
    let is_read = is_log(OutputStream::Stderr);
    let shows_stdout = io::stdout().is_terminal() || (is_read && *STREAMS_MEET);
    [shows_stdout, is_read].map(|is_shown| is_shown.then(Mutex::default))
});

/// Whether both streams lead to one place.
static STREAMS_MEET: LazyLock<bool> = LazyLock::new(|| {
    let place = |fd| fstat(fd).ok().map(|found| (found.st_dev, found.st_ino));
    place(io::stdout().as_fd()) == place(io::stderr().as_fd())
});

/// The runner reads no file, and a program that reads data needs every byte of it.
pub(super) fn is_log(stream: OutputStream) -> bool {
    let is_file = |found: FileStat| found.st_mode & libc::S_IFMT == libc::S_IFREG;
    match stream {
        OutputStream::Stdout => !fstat(io::stdout()).is_ok_and(is_file) && !stdout_is_data(),
        OutputStream::Stderr => !fstat(io::stderr()).is_ok_and(is_file),
    }
}

/// The command line as a request, as far as its secrets go. It need not be well formed.
pub(super) fn typed_request() -> Request {
    let arguments: Vec<_> = env::args_os().collect();
    // What follows `--` is the command's, and its `-C` means something else.
    let options = arguments.iter().take_while(|word| *word != "--");
    let request = values_of(&["--secret"], arguments.iter()).fold(Request::argv(&arguments), Request::secret);
    values_of(&["--cwd", "-C"], options).take(1).fold(request, Request::directory)
}

/// The values that `words` give to any of `flags`.
fn values_of<'a>(flags: &[&str], words: impl Iterator<Item = &'a OsString>) -> impl Iterator<Item = &'a str> {
    let mut follows_flag = false;
    words.filter_map(move |word| {
        let text = word.to_str();
        let is_value = std::mem::replace(&mut follows_flag, flags.iter().any(|flag| word == flag));
        if is_value {
            text
        } else {
            text?.split_once('=').filter(|(flag, _)| flags.contains(flag)).map(|(_, value)| value)
        }
    })
}

/// For messages that no request's own redactor has seen.
pub(super) fn fallback_redactor() -> Redactor {
    crate::facts::fallback_redactor(&typed_request(), None)
}

pub(super) fn error(text: &Redacted) {
    line("error: ", "31", text);
}

pub(super) fn warning(text: &Redacted) {
    line("warning: ", "33", text);
}

pub(super) fn note(text: &Redacted) {
    line("", "", text);
}

/// One line on stderr. `text` has been redacted, in whole or in each of its parts.
pub(super) fn line(label: &str, colour: &str, text: &dyn fmt::Display) {
    let coloured = !label.is_empty()
        && io::stderr().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|term| term != "dumb");
    let label = if coloured { format!("\x1b[{colour}m{label}\x1b[0m") } else { label.to_owned() };
    // A command can leave a terminal in the middle of a sequence, or with its text concealed.
    let has_escaped = |screen: &Mutex<Screen>| screen.lock().unwrap_or_else(PoisonError::into_inner).has_escaped;
    let has_styles = io::stderr().is_terminal() && SCREENS.iter().flatten().any(has_escaped);
    let reset = if has_styles { "\x18\x1b[0m" } else { "" };
    // There is nowhere left to report a failure.
    let _ = write_fully(
        io::stderr().as_fd(),
        harmless(format!("{reset}palisade: {label}{}\n", printable(&text.to_string()))).as_bytes(),
    );
}

/// `text`, without what GitHub's runner would take for a command.
pub(super) fn harmless(text: String) -> String {
    if ci::is_github() { ci::inert(&text) } else { text }
}

pub(super) fn stream(stream: OutputStream, clean: Clean<'_>) -> io::Result<()> {
    write_to(stream, clean.as_bytes())
}

/// Like [`stream`], for a command's output, which may only fold and annotate the log of GitHub's runner.
pub(super) fn command_output(stream: OutputStream, clean: Clean<'_>) -> io::Result<()> {
    let screen = SCREENS[stream as usize].as_ref();
    let screened = screen.map(|it| it.lock().unwrap_or_else(PoisonError::into_inner).push(clean.as_bytes()));
    let bytes = screened.as_deref().unwrap_or(clean.as_bytes());
    let filtered = with_filter(stream, |filter| filter.push(bytes));
    let bytes = filtered.as_deref().unwrap_or(bytes);
    if stream == OutputStream::Stderr || *STREAMS_MEET {
        return asides::around(bytes, || write_to(stream, bytes));
    }
    write_to(stream, bytes)
}

/// A [`line`] while the command is printing.
pub(super) fn aside(text: &str) {
    asides::say(harmless(format!("palisade: {}", printable(text))));
}

pub(super) fn end_command_output() {
    for stream in [OutputStream::Stdout, OutputStream::Stderr] {
        let ending = with_filter(stream, |filter| std::mem::take(filter).finish());
        let _ = write_to(stream, &ending.unwrap_or_default());
    }
}

/// Has the runner mask a value that the command declared on `stream`.
pub(super) fn add_mask(stream: OutputStream, value: &[u8]) {
    let line = with_filter(stream, |filter| filter.add_mask(value));
    let _ = write_to(stream, &line.unwrap_or_default());
}

/// Palisade's own workflow commands. The runner reads both streams, and this one holds no data.
pub(super) fn annotations(commands: &str) {
    let _ = write_to(OutputStream::Stderr, commands.as_bytes());
}

fn with_filter<T>(stream: OutputStream, act: impl FnOnce(&mut Commands) -> T) -> Option<T> {
    let filter = FILTERS[stream as usize].as_ref()?;
    Some(act(&mut filter.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn write_to(stream: OutputStream, bytes: &[u8]) -> io::Result<()> {
    match stream {
        OutputStream::Stdout => write_fully(io::stdout().as_fd(), bytes),
        OutputStream::Stderr => write_fully(io::stderr().as_fd(), bytes),
    }
}

/// A reader that has left is no error.
pub(super) fn unless_reader_left(result: io::Result<()>) -> Result<()> {
    result
        .or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) })
        .context(|| "cannot write the output".into())
}

/// Text on stdout that is made of our own words and of redacted parts.
pub(super) fn ours(text: &str) -> Result<()> {
    let end = if text.ends_with('\n') { "" } else { "\n" };
    unless_reader_left(write_fully(io::stdout().as_fd(), format!("{text}{end}").as_bytes()))
}

/// One line of JSON, for a value whose texts have all been redacted.
pub(super) fn json(value: &impl Serialize) -> Result<()> {
    ours(&encode(value)?)
}

pub(super) fn encode(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value).context(|| "cannot encode the result".into())?;
    Ok(if ci::is_github() { ci::inert_json(&json) } else { json })
}
