//! `palisade write`, and the same as a request to `palisade exec`.

use crate::base::error::bail;
use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{options::Options, print};
use crate::{
    api::{MAX_CONTENT_BYTES, WriteRequest, WriteResult, WriteStatus, write_file},
    base::error::{Context, Result},
    compat::write_request,
    config::request::{Request, Target},
    facts::fallback_redactor,
    policy::names::Source,
    run::{FAULT, REFUSED},
};

const CONFLICT: u8 = 1;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("condition").required(true))]
pub(super) struct Args {
    /// The file in the workspace that gets standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Replace it only if its content has this hash
    #[arg(long, value_name = "SHA256", group = "condition")]
    if_match: Option<String>,
    /// Create it only if nothing has its name
    #[arg(long, group = "condition")]
    if_absent: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn write(args: &Args) -> Result<u8> {
    let mut request = args.options.request(Target::Text(String::new()))?;
    request.source.get_or_insert(Source::CliFlag);
    if crate::sys::start::input_was_closed() {
        bail!("standard input is closed; pipe the new content in, or give `< /dev/null` to empty the file");
    }
    let mut content = Vec::new();
    let read = io::stdin().take(MAX_CONTENT_BYTES as u64 + 1).read_to_end(&mut content);
    read.context(|| "cannot read standard input".into())?;

    let result = carry_out(request, &args.file, args.if_match.as_deref(), &content);
    for warning in &result.warnings {
        print::line("warning: ", "33", warning);
    }
    if let Some(reason) = &result.reason {
        print::line(&format!("{}: ", result.status), "31", reason);
    }
    match &result.sha256 {
        _ if args.json => print::json(&result)?,
        Some(hash) => print::ours(hash)?,
        None => {}
    }
    Ok(match result.status {
        WriteStatus::Written => 0,
        WriteStatus::Conflict => CONFLICT,
        WriteStatus::Blocked => REFUSED,
        WriteStatus::Error => FAULT,
    })
}

/// Answers a request to `palisade exec`. `enter` lays its directory and source over the launcher's options.
pub(super) fn answer(
    operator: &Request,
    bytes: &[u8],
    enter: fn(Request, &Path, Option<Source>) -> Result<Request>,
) -> Result<u8> {
    let written = write_request::parse(bytes).and_then(|json| {
        let request = enter(operator.clone(), &json.cwd, json.source)?;
        Ok(carry_out(request, &json.path, json.if_match.as_deref(), &json.content))
    });
    let unusable = |error| WriteResult::unwritten(WriteStatus::Error, &error, &fallback_redactor(operator, None));
    print::json(&written.unwrap_or_else(unusable)).map(|()| 0)
}

fn carry_out(request: Request, file: &Path, if_match: Option<&str>, content: &[u8]) -> WriteResult {
    let mut write = match if_match {
        Some(hash) => WriteRequest::if_match(file, hash, content),
        None => WriteRequest::if_absent(file, content),
    };
    write.request = request;
    write_file(write)
}
