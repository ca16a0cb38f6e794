//! `palisade redact` and `palisade fence`: filters from standard input to standard output.

use std::{
    io::{self, Read},
    os::fd::AsFd,
    path::PathBuf,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{options::ConfigOptions, print};
use crate::{
    api,
    base::{
        error::{Context, Result},
        paths,
        stream::OutputStream,
    },
    config::{Format, request::Target, units::parse_size},
    facts::redactor_for,
    redact::{Preset, Redactor, Secrets, fence},
    run::{enlarge_pipe, streams::flow},
};

/// Read beyond a fence's cap, so that a secret which straddles it is still recognized.
const OVERREAD: u64 = 64 * 1024;

#[derive(clap::Args, Default)]
pub(super) struct RedactArgs {
    /// Mask this variable's value too
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Mask what this regular expression matches
    #[arg(long, value_name = "REGEX")]
    pattern: Vec<String>,
    /// Take patterns from a gitleaks.toml, or from a file with one a line
    #[arg(long, value_name = "FILE")]
    pattern_file: Vec<PathBuf>,
    /// Mask e-mail addresses
    #[arg(long)]
    emails: bool,
    /// What stands in for a secret [default: [redacted]]
    #[arg(long, value_name = "TEXT")]
    marker: Option<String>,
    #[command(flatten)]
    config: ConfigOptions,
}

#[derive(clap::Args)]
pub(super) struct FenceArgs {
    /// What the text is, such as ISSUE
    #[arg(long, value_name = "NAME")]
    label: String,
    /// Cut the text at this size, and say so
    #[arg(long, value_name = "SIZE", default_value = "256K", value_parser = parse_size)]
    max_bytes: u64,
}

/// `preset` counts where that tool's config or pattern source is in use.
fn redactor(args: RedactArgs, preset: Option<Preset>) -> Result<Redactor> {
    let mut request = args.config.request(Target::Argv(Vec::new()));
    request.grants.secrets = args.secret;
    let mut project = api::project(&request)?;
    if project.config.format == Format::Correctless || project.pattern_source().is_some() {
        project.config.redact.preset = preset;
    }
    let settings = &mut project.config.redact;
    settings.patterns.extend(args.pattern);
    settings.pattern_files.extend(args.pattern_file.iter().map(|file| paths::absolute(file, &project.origin)));
    settings.emails |= args.emails;
    settings.marker = args.marker.or(settings.marker.take());
    let (redactor, warnings) = redactor_for(&request, &project, &Secrets::default())?;
    warnings.iter().for_each(|warning| print::warning(&redactor.text(warning)));
    Ok(redactor)
}

pub(super) fn redact(args: RedactArgs) -> Result<u8> {
    let (mut masker, mut failure) = (redactor(args, Some(Preset::Correctless))?.stream(), Ok(()));
    enlarge_pipe(io::stdin());
    enlarge_pipe(io::stdout());
    let next = |buffer: &mut [u8]| read_input(buffer).inspect_err(|cause| failure = Err(*cause)).unwrap_or(0);
    let written = flow(next, |piece| print::stream(OutputStream::Stdout, masker.push(piece)));
    failure.context(|| "cannot read standard input".into())?;
    print::unless_reader_left(written.and_then(|()| print::stream(OutputStream::Stdout, masker.finish()))).map(|()| 0)
}

/// Waits even if another program has made the input non-blocking.
fn read_input(buffer: &mut [u8]) -> nix::Result<usize> {
    loop {
        match nix::unistd::read(io::stdin(), buffer) {
            Err(nix::Error::EAGAIN | nix::Error::EINTR) => {
                let _ = poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
            }
            result => return result,
        }
    }
}

pub(super) fn fence(args: &FenceArgs) -> Result<u8> {
    let (redactor, mut bytes) = (redactor(RedactArgs::default(), None)?, Vec::new());
    let limit = args.max_bytes.saturating_add(OVERREAD);
    io::stdin().take(limit).read_to_end(&mut bytes).context(|| "cannot read standard input".into())?;
    let text = fence::clean(&String::from_utf8_lossy(&bytes), &redactor);
    // Where the reading stopped early, the end may be half of a secret.
    let goes_on = bytes.len() as u64 == limit;
    let whole = text.len().saturating_sub(if goes_on { OVERREAD as usize } else { 0 });
    let shown = fence::cut(&text, whole.min(args.max_bytes as usize));
    print::ours(&print::harmless(fence::wrap(&args.label, shown, goes_on || shown.len() < text.len())?)).map(|()| 0)
}
