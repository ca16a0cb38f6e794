//! Makes the directories above a grant look empty, for a tool that stops if it cannot list them.
//!
//! A Landlock rule for one would open all beneath it, and its real names are none of the command's business.

use std::path::Path;

use nix::{
    Result,
    fcntl::{OFlag, open, openat},
    sys::stat::{Mode, mkdirat},
};

use super::locate::Opened;
use crate::sandbox::{
    boundary::Boundary,
    broker::{
        call::Opening,
        caller::{Answer, Caller},
    },
};

/// In the run's temp directory.
const EMPTY: &str = ".empty";

/// Whether this call opens such a directory to list it.
pub(super) fn is_listed(caller: &Caller, boundary: &Boundary, how: Opening, path: &Path) -> bool {
    if how.flags & (libc::O_DIRECTORY | libc::O_PATH | libc::O_ACCMODE | libc::O_CREAT) != libc::O_DIRECTORY {
        return false;
    }
    let found = caller.locate(how.name.directory, path, how.flags & libc::O_NOFOLLOW == 0);
    let Some(Opened { real, .. }) = found.ok().and_then(Opened::new) else { return false };
    boundary.files.granted(&real).is_none()
        && (boundary.files.leads_to_a_grant(&real) || boundary.files.temp.starts_with(&real))
}

/// The command could have put a link in its place, so none is followed.
pub(super) fn give_empty_directory(caller: &Caller, boundary: &Boundary, how: Opening) -> Result<Answer> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let temp = open(&boundary.files.temp, flags, Mode::empty())?;
    // It is usually there.
    let _ = mkdirat(&temp, EMPTY, Mode::S_IRWXU);
    caller.give(openat(&temp, EMPTY, flags, Mode::empty())?, how.flags)
}
