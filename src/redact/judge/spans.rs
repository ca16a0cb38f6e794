//! Stretches of a text, and the paths among them.

use std::{ops::Range, os::unix::ffi::OsStrExt, path::Path};

pub(crate) type Parts = Vec<Range<usize>>;

/// These separate the items of a list, and a flag from its value.
pub(crate) const SEPARATORS: &[u8] = b",;=|:(){}[]<>\"'`";

const TOP_DIRECTORIES: &str =
    "home root usr opt var tmp etc run mnt media srv nix gnu snap app data builds workspace workspaces Users";

/// The stretches of `range` between separators, less the empty ones.
pub(crate) fn split(text: &[u8], range: Range<usize>, is_separator: impl Fn(u8) -> bool) -> Parts {
    let (mut stretches, mut start) = (Parts::new(), range.start);
    for stretch in text[range].split(|byte| is_separator(*byte)) {
        if !stretch.is_empty() {
            stretches.push(start..start + stretch.len());
        }
        start += stretch.len() + 1;
    }
    stretches
}

/// Where the path that starts at `start` ends. Base64 can start with a slash too, but not with a directory's name.
pub(crate) fn path_at(text: &[u8], start: usize) -> Option<usize> {
    let rest = &text[start..];
    let is_end = |byte: &u8| byte.is_ascii_whitespace() || SEPARATORS.contains(byte);
    let is_path = match rest {
        [b'~' | b'.', b'/', ..] | [b'.', b'.', b'/', ..] => true,
        [b'/', below @ ..] => {
            let below = below.strip_prefix(b"/").unwrap_or(below);
            let top = below.split(|byte| *byte == b'/' || is_end(byte)).next().unwrap_or_default();
            let exists = || Path::new("/").join(std::ffi::OsStr::from_bytes(top)).is_dir();
            TOP_DIRECTORIES.split(' ').any(|usual| usual.as_bytes() == top) || (top.len() > 2 && exists())
        }
        [b'$', ..] => ["$HOME/", "$PWD/"].iter().any(|start| rest.starts_with(start.as_bytes())),
        _ => false,
    };
    is_path.then(|| start + rest.iter().position(is_end).unwrap_or(rest.len()))
}

/// `range` of `text`, less the white space around it.
pub(crate) fn trimmed(text: &[u8], range: Range<usize>) -> Range<usize> {
    let inside = &text[range.clone()];
    let start = range.end - inside.trim_ascii_start().len();
    start..start + inside.trim_ascii().len()
}

pub(crate) fn shifted(parts: Parts, offset: usize) -> impl Iterator<Item = Range<usize>> {
    parts.into_iter().map(move |part| part.start + offset..part.end + offset)
}
