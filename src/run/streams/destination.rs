//! Whether Palisade's standard output is a log, or data that a program will read.

use std::{fs, io, path::PathBuf};

use nix::{
    sys::stat::{FileStat, fstat, stat},
    unistd::getppid,
};

/// Whether a shell has redirected it alone: into a file, or into a pipe while standard error stayed as it was.
pub(crate) fn stdout_is_data() -> bool {
    let (Ok(stdout), Ok(stderr)) = (fstat(io::stdout()), fstat(io::stderr())) else { return false };
    if is_same(&stdout, &stderr) {
        return false;
    }
    let parents = |fd: i32| stat(format!("/proc/{}/fd/{fd}", getppid()).as_str());
    match stdout.st_mode & libc::S_IFMT {
        libc::S_IFREG => true,
        libc::S_IFIFO => {
            !parents(1).is_ok_and(|it| is_same(&it, &stdout)) && parents(2).is_ok_and(|it| is_same(&it, &stderr))
        }
        _ => false,
    }
}

/// The real path of the file that holds that data, if one does.
pub(crate) fn data_file() -> Option<PathBuf> {
    let is_a_file = fstat(io::stdout()).ok()?.st_mode & libc::S_IFMT == libc::S_IFREG;
    (is_a_file && stdout_is_data()).then(|| fs::read_link("/proc/self/fd/1").ok())?
}

fn is_same(one: &FileStat, other: &FileStat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}
