//! Git's fetch over HTTP: the one POST that is a download. Its body must be git's request for objects, and no more.

use std::io::Read;

use flate2::read::GzDecoder;
use hyper::{
    Method,
    header::{self, HeaderMap},
    http::request::Parts,
};

use super::refusal::Refusal;

/// What git's own server takes by default.
pub(super) const LARGEST_REQUEST: usize = 10 << 20;
pub(super) const TOO_LARGE: Refusal = Refusal::Upload("this git fetch is cut short, or over 10 MiB");
const NOT_GITS: Refusal = Refusal::Upload("the body of this request is not that of a git fetch");
const LONGEST_LINE: usize = 1024;

/// How the lines of a fetch begin, in versions 0 to 2 of the protocol.
const KEYWORDS: &str = "want have done shallow deepen deepen-since deepen-not deepen-relative filter \
    agent object-format session-id promisor-remote peel symrefs unborn ref-prefix \
    thin-pack no-progress include-tag ofs-delta want-ref sideband-all packfile-uris wait-for-done";
const COMMANDS: [&str; 3] = ["command=ls-refs", "command=fetch", "command=bundle-uri"];

/// The path must be one that every server reads alike, or another endpoint could hide before the suffix.
pub(super) fn is_fetch(head: &Parts) -> bool {
    let Some(repository) = head.uri.path().strip_suffix("/git-upload-pack") else { return false };
    let is_plain = |segment: &str| {
        let name = percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
        !matches!(&*name, "." | "..")
            && !name.contains(|letter: char| letter.is_control() || "/\\;?#%".contains(letter))
    };
    head.method == Method::POST
        && head.uri.query().is_none()
        && repository.split('/').all(is_plain)
        && head.headers.get_all(header::CONTENT_TYPE).iter().eq(["application/x-git-upload-pack-request"])
}

/// The body to send on. It is unpacked, so that the server gets nothing but what was checked.
pub(super) fn checked(headers: &mut HeaderMap, sent: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut body = Vec::new();
    match headers.remove(header::CONTENT_ENCODING) {
        None => body.extend_from_slice(sent),
        Some(coding) if coding == "gzip" => {
            GzDecoder::new(sent).take(LARGEST_REQUEST as u64 + 1).read_to_end(&mut body).or(Err(NOT_GITS))?;
        }
        Some(_) => return Err(NOT_GITS),
    }
    if body.len() > LARGEST_REQUEST {
        return Err(TOO_LARGE);
    }
    let mut rest = &body[..];
    while !rest.is_empty() {
        rest = after_packet(rest).ok_or(NOT_GITS)?;
    }
    headers.remove(header::TRANSFER_ENCODING);
    headers.insert(header::CONTENT_LENGTH, body.len().into());
    Ok(body)
}

/// A packet starts with its whole length, in four hexadecimal digits. The lengths 0 and 1 are separators.
fn after_packet(bytes: &[u8]) -> Option<&[u8]> {
    let digits = bytes.get(..4).filter(|digits| digits.iter().all(u8::is_ascii_hexdigit))?;
    match usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()? {
        0 | 1 => bytes.get(4..),
        length @ 5..=LONGEST_LINE if is_line(bytes.get(4..length)?) => bytes.get(length..),
        _ => None,
    }
}

fn is_line(bytes: &[u8]) -> bool {
    let Ok(line) = str::from_utf8(bytes.strip_suffix(b"\n").unwrap_or(bytes)) else { return false };
    let keyword = line.split([' ', '=']).next().unwrap_or_default();
    !line.contains(char::is_control) && (COMMANDS.contains(&line) || KEYWORDS.split(' ').any(|known| known == keyword))
}
