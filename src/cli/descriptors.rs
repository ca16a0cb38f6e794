//! Which of Palisade's descriptors were opened for the command, as by `3<file` or `<(program)`.
//!
//! Any other was left open by accident, and would be a way out of the sandbox.

use std::{
    env,
    fs::{self, Metadata},
    os::{
        fd::RawFd,
        unix::{
            fs::{FileTypeExt, MetadataExt},
            process::parent_id,
        },
    },
    path::Path,
};

use nix::sys::stat::makedev;

use crate::{
    base::{files::is_same, store::trees, stream::OutputStream},
    config::request::{
        Request,
        stdio::{Inherited, Passing},
    },
};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];

/// To be called before Palisade opens a file of its own.
pub(super) fn pass_on(request: &mut Request) {
    if !request.stated_source().is_trusted() {
        return;
    }
    for fd in open_descriptors() {
        let Ok(found) = fs::metadata(format!("/proc/self/fd/{fd}")) else { continue };
        let leads_there = |stream| fs::metadata(format!("/proc/self/fd/{stream}")).is_ok_and(|it| is_same(&it, &found));
        let joins = [(1, OutputStream::Stdout), (2, OutputStream::Stderr)].into_iter().find(|(it, _)| leads_there(*it));
        let (kind, is_named) = (found.file_type(), is_named(fd, request));
        let passing = match joins {
            Some((_, stream)) => Passing::Joined(stream),
            None if kind.is_char_device() && found.rdev() == makedev(1, 3) => Passing::Null,
            None => Passing::AsItIs,
        };
        let is_meant = if passing != Passing::AsItIs || kind.is_fifo() {
            is_named || !parent_holds(fd, &found)
        } else if kind.is_file() {
            !parent_holds(fd, &found) || (is_named && parent_is_a_shell())
        } else {
            kind.is_socket() && is_named_by_a_variable(fd)
        };
        if is_meant {
            request.stdio.inherited.push(Inherited { fd, passing });
        }
        // To open `/dev/fd/N` is to open the file anew, which takes a grant.
        if is_meant
            && passing == Passing::AsItIs
            && kind.is_file()
            && is_in_the_words(&format!("/fd/{fd}"), request)
            && let Ok(link) = fs::symlink_metadata(format!("/proc/self/fd/{fd}"))
            && let Ok(path) = fs::canonicalize(format!("/proc/self/fd/{fd}"))
        {
            let is_for_writing = link.mode() & 0o200 != 0;
            if is_for_writing { &mut request.grants.write } else { &mut request.grants.read }.push(path);
        }
    }
}

/// Those above the three streams. The listing's own is among them, and closed by now.
fn open_descriptors() -> Vec<RawFd> {
    let names = trees::entries(Path::new("/proc/self/fd"));
    names.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).filter(|fd| *fd > 2).collect()
}

/// True also where that cannot be told.
fn parent_holds(fd: RawFd, file: &Metadata) -> bool {
    match fs::metadata(format!("/proc/{}/fd/{fd}", parent_id())) {
        Ok(found) => is_same(&found, file),
        Err(cause) => cause.kind() != std::io::ErrorKind::NotFound || parent_id() == 0,
    }
}

fn parent_is_a_shell() -> bool {
    let program = fs::read_link(format!("/proc/{}/exe", parent_id())).unwrap_or_default();
    SHELLS.iter().any(|shell| program.ends_with(shell))
}

fn is_named(fd: RawFd, request: &Request) -> bool {
    let mut spellings = ["/fd/", "<&", ">&", "fd=", "fd ", "read -u ", "read -u"].into_iter();
    spellings.any(|lead| is_in_the_words(&format!("{lead}{fd}"), request)) || is_named_by_a_variable(fd)
}

fn is_in_the_words(text: &str, request: &Request) -> bool {
    let mut words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    words.extend(request.script.as_ref().map(|script| script.text.clone()));
    let words = words.join(" ");
    words.match_indices(text).any(|(at, _)| !words[at + text.len()..].starts_with(|next: char| next.is_ascii_digit()))
}

/// As for Node's channel to its parent, and for make's jobserver.
fn is_named_by_a_variable(fd: RawFd) -> bool {
    let number = fd.to_string();
    env::vars_os().any(|(name, value)| {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let mut jobservers =
            value.split(' ').filter_map(|word| Some(word.strip_prefix("--jobserver-")?.split_once('=')?.1));
        (name.ends_with("FD") && value == number)
            || (name.ends_with("MAKEFLAGS") && jobservers.any(|pair| pair.split(',').any(|each| each == number)))
    })
}
