//! Notes the uses of files that the kernel is about to refuse, or in a rehearsal would. It decides nothing: the call resumes either way.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::AT_FDCWD;
use nix::unistd::{AccessFlags, access};

use super::caller::Caller;
use super::capabilities;
use super::home::{self, Meaning};
use super::listeners::Address;
use super::metadata::{self, Place};
use super::supervised::Supervised;
use crate::sandbox::cover::Cover;
use crate::sandbox::host::Tier;
use crate::sandbox::observed::{Attempt, Target, bars};
use crate::sandbox::syscalls::SYS_RENAMEAT;
use crate::workspace::paths::{self, Resolved, normalize, resolve};
use crate::workspace::programs::interpreter_of;
use crate::workspace::read_start;

/// What a call needs of the file that it names.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Existing(Attempt),
    /// A new name.
    Absent,
    /// A new directory, though one that exists will often do.
    Directory,
    /// The file if it exists, or else a new name.
    Either(Attempt),
}

pub(super) fn note(caller: &Caller, run: &Supervised) -> Option<()> {
    if !run.duties.observe && !run.duties.protected {
        return None;
    }
    let (operation, need, names) = match caller.call {
        libc::SYS_connect => ("connect", Need::Existing(Attempt::Change), Vec::new()),
        libc::SYS_bind => ("create", Need::Absent, Vec::new()),
        _ => files_of(caller),
    };
    if matches!(caller.call, libc::SYS_connect | libc::SYS_bind)
        && let Address::Path(path) = Address::parse(&caller.address().ok()?)
    {
        note_file(caller, run, operation, need, AT_FDCWD, path);
    }
    for (directory, index) in names {
        let Ok(path) = caller.path(index) else { continue };
        note_file(caller, run, operation, need, directory, &path);
    }
    Some(())
}

/// The operation, and the directory and argument index of each path in it.
fn files_of(caller: &Caller) -> (&'static str, Need, Vec<(i32, usize)>) {
    use Attempt::{Change, Look, Read, Rename};
    let at = |index: usize| (caller.int(index), index + 1);
    let named = |index: usize| (AT_FDCWD, index);
    let open = |flags: i32, name| match (flags & libc::O_PATH, flags & libc::O_ACCMODE, flags & libc::O_CREAT) {
        (1.., _, _) => ("read", Need::Existing(Look), vec![name]),
        (_, libc::O_RDONLY, 0) => ("read", Need::Existing(Read), vec![name]),
        (_, libc::O_RDONLY, _) => ("read", Need::Either(Read), vec![name]),
        (_, _, 0) => ("write", Need::Existing(Change), vec![name]),
        _ => ("write", Need::Either(Change), vec![name]),
    };
    let first_int = |bytes: Vec<u8>| bytes.try_into().map_or(0, i32::from_ne_bytes);
    match caller.call {
        libc::SYS_openat => open(caller.int(2), at(0)),
        libc::SYS_openat2 => open(caller.bytes(2, 4).map_or(0, first_int), at(0)),
        libc::SYS_execve => ("exec", Need::Existing(Read), vec![named(0)]),
        libc::SYS_statx | libc::SYS_newfstatat | libc::SYS_faccessat | libc::SYS_faccessat2 => {
            ("read", Need::Existing(Look), vec![at(0)])
        }
        libc::SYS_chdir => ("read", Need::Existing(Look), vec![named(0)]),
        libc::SYS_mkdirat => ("create", Need::Directory, vec![at(0)]),
        libc::SYS_mknodat => ("create", Need::Absent, vec![at(0)]),
        libc::SYS_symlinkat => ("create", Need::Absent, vec![at(1)]),
        libc::SYS_linkat => ("create", Need::Absent, vec![at(2)]),
        libc::SYS_unlinkat => ("remove", Need::Existing(Rename), vec![at(0)]),
        SYS_RENAMEAT | libc::SYS_renameat2 => ("rename", Need::Either(Rename), vec![at(0), at(2)]),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => open(caller.int(1), named(0)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat => open(libc::O_WRONLY | libc::O_CREAT, named(0)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_stat | libc::SYS_lstat | libc::SYS_access => ("read", Need::Existing(Look), vec![named(0)]),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir => ("create", Need::Directory, vec![named(0)]),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mknod => ("create", Need::Absent, vec![named(0)]),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_symlink | libc::SYS_link => ("create", Need::Absent, vec![named(1)]),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink | libc::SYS_rmdir => ("remove", Need::Existing(Rename), vec![named(0)]),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => ("rename", Need::Either(Rename), vec![named(0), named(1)]),
        _ => match metadata::classify(caller) {
            Some((Place::At(_), change)) => (change.operation(), Need::Existing(Change), vec![at(0)]),
            Some((Place::Named(_), change)) => (change.operation(), Need::Existing(Change), vec![named(0)]),
            _ => ("", Need::Absent, Vec::new()),
        },
    }
}

fn note_file(
    caller: &Caller,
    run: &Supervised,
    operation: &'static str,
    need: Need,
    directory: i32,
    path: &Path,
) -> Option<()> {
    // These mean something else to the caller than to us.
    let personal = ["/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];
    let path = match path {
        _ if path.as_os_str().is_empty() || personal.iter().any(|prefix| path.starts_with(prefix)) => {
            return None;
        }
        _ if path.is_absolute() => path.to_owned(),
        _ => fs::read_link(caller.descriptor(directory)).ok()?.join(path),
    };
    let (path, cover) = match home::meaning(run, &path) {
        Meaning::Plain => (path, run.cover),
        Meaning::Real(real) => (real, run.cover),
        Meaning::Dotted(real) => (real, Cover { tier: Tier::Namespaces, ..run.cover }),
        Meaning::Private(real) => return note_missing(caller, run, need, &real),
    };
    let found = match need {
        Need::Absent | Need::Directory | Need::Existing(Attempt::Rename) | Need::Either(Attempt::Rename) => {
            let above = resolve(path.parent()?).ok()?;
            Resolved { real: above.real.join(path.file_name()?), ..above }
        }
        _ => resolve(&path).ok()?,
    };
    let (boundary, mut real) = (&run.boundary, found.real);
    if !run.duties.observe && boundary.protecting(&real).is_none() {
        return None;
    }
    if need == Need::Directory && !run.duties.rehearses && is_unmakeable(run, cover.tier, &real) {
        real = whole_path(caller, run, real);
    }
    let attempt = match (need, real.symlink_metadata().is_ok()) {
        (Need::Existing(attempt) | Need::Either(attempt), true) => attempt,
        (Need::Absent | Need::Either(_), false) => Attempt::Rename,
        (Need::Directory, false) => Attempt::MakeDirectory,
        // A rehearsal goes on to show what the directory is for.
        (Need::Directory, true) if run.duties.rehearses => Attempt::Look,
        (Need::Directory, true) if is_unmakeable(run, cover.tier, &real) => Attempt::Change,
        _ => return None,
    };
    let is_own = match run.duties.rehearses {
        true => run.own.borrow_mut().is_temporary(boundary, &real, attempt, need == Need::Directory),
        false if run.has_made(&real) => true,
        false => {
            run.tier == Tier::Namespaces && boundary.granted(&real).is_none() && is_private(caller, &real, attempt)
        }
    };
    if is_own || (run.duties.rehearses && is_optional_lock(caller, &real)) || real.starts_with("/dev/pts") {
        return None;
    }
    judge(caller, run, cover, operation, &real, attempt);
    // The view has only the links that lead to a grant.
    let is_missing = |link: &(PathBuf, PathBuf)| {
        boundary.granted(&link.0).is_none()
            && !boundary.links.contains(link)
            && !link.0.starts_with("/dev")
            && !run.own.borrow_mut().is_temporary(boundary, &link.0, Attempt::Look, false)
    };
    if run.duties.rehearses && run.tier == Tier::Namespaces && found.links.iter().any(is_missing) {
        let spelled = if attempt >= Attempt::Rename { path.parent()? } else { &path };
        run.saw(caller, operation, Target::File(normalize(spelled), attempt.min(Attempt::Read)));
    }
    if operation == "exec" {
        if is_foreign(&real) {
            run.saw(caller, operation, Target::Foreign(real.clone()));
        }
        let named = interpreter_of(&real).into_iter().next().filter(|path| path.is_absolute() && path.exists())?;
        // An interpreter that is itself a script could name the first again.
        if interpreter_of(&named).is_empty() {
            return note_file(caller, run, operation, need, AT_FDCWD, &named);
        }
        judge(caller, run, run.cover, operation, &resolve(&named).ok()?.real, attempt);
    }
    Some(())
}

/// The real home has a file that a tool's private directory lacks. Most tools do without.
fn note_missing(caller: &Caller, run: &Supervised, need: Need, real: &Path) -> Option<()> {
    let is_read = matches!(need, Need::Existing(Attempt::Read | Attempt::Look));
    let home = run.boundary.private_home.as_ref()?;
    if is_read && run.duties.observe && real.is_file() && !home.state.join(real.strip_prefix(&home.real).ok()?).exists()
    {
        run.saw(caller, "read", Target::File(real.to_owned(), Attempt::Look));
    }
    Some(())
}

fn judge(caller: &Caller, run: &Supervised, cover: Cover, operation: &'static str, real: &Path, attempt: Attempt) {
    let (subject, needed) = attempt.needs(real);
    let needs_override = || run.duties.observe && capabilities::needs_override(run, subject, needed);
    if bars(&run.boundary, cover, real, attempt) {
        if access(subject, needed).is_ok() || needs_override() {
            run.saw(caller, operation, Target::File(real.to_owned(), attempt));
        }
    } else if needs_override() {
        run.saw(caller, operation, Target::Capability("CAP_DAC_OVERRIDE".into(), subject.display().to_string()));
    }
}

/// Whether the command neither sees a directory at `real` nor may make one.
fn is_unmakeable(run: &Supervised, tier: Tier, real: &Path) -> bool {
    let boundary = &run.boundary;
    let is_shown = match tier {
        Tier::Namespaces => {
            boundary.leads_to_a_grant(real)
                || boundary.commons.iter().any(|common| common.starts_with(real))
                || (real.exists() && boundary.granted(real).is_some())
        }
        Tier::Shared | Tier::Off => real.exists(),
    };
    !is_shown && !boundary.holds_writable_file(real)
}

/// `mkdir -p` stops at the first directory that it cannot make. Its arguments say which one it was after.
fn whole_path(caller: &Caller, run: &Supervised, first: PathBuf) -> PathBuf {
    if caller.program() != "mkdir" {
        return first;
    }
    let words = fs::read(caller.in_proc("cmdline")).unwrap_or_default();
    let words: Vec<_> = words.split(|byte| *byte == 0).map(|word| Path::new(OsStr::from_bytes(word))).collect();
    for pair in words.windows(2) {
        let (word, next) = match home::meaning(run, pair[0]) {
            Meaning::Real(real) | Meaning::Dotted(real) | Meaning::Private(real) => (paths::real(&real), pair[1]),
            Meaning::Plain => (paths::real(pair[0]), pair[1]),
        };
        if word == first && next.is_relative() && !next.as_os_str().is_empty() {
            // GNU's cuts its argument in two at the directory that it is making.
            return paths::real(&word.join(next));
        }
        if word.starts_with(&first) {
            return word;
        }
    }
    first
}

/// `git status` and its like refresh the index if they can, and do without in a sandbox.
fn is_optional_lock(caller: &Caller, real: &Path) -> bool {
    if !(real.ends_with("index.lock") || real.ends_with("index")) || caller.program() != "git" {
        return false;
    }
    let words = fs::read(caller.in_proc("cmdline")).unwrap_or_default();
    let mut words = words.split(|byte| *byte == 0).skip(1);
    while let Some(word) = words.next() {
        match word {
            b"-C" | b"-c" | b"--git-dir" | b"--work-tree" => _ = words.next(),
            [b'-', ..] => {}
            subcommand => return matches!(subcommand, b"status" | b"diff" | b"describe"),
        }
    }
    false
}

/// Whether this is a 32-bit program.
fn is_foreign(program: &Path) -> bool {
    read_start(program, 5).is_some_and(|start| start == b"\x7fELF\x01")
}

/// Whether the view has a file or directory of its own there.
fn is_private(caller: &Caller, real: &Path, attempt: Attempt) -> bool {
    let inside = |path: &Path| caller.in_proc(format_args!("root{}", path.display()));
    let usable = || match attempt {
        Attempt::Look | Attempt::Read => access(&inside(real), AccessFlags::R_OK).is_ok(),
        Attempt::Change | Attempt::Rename | Attempt::MakeDirectory => {
            real.parent().is_some_and(|parent| access(&inside(parent), AccessFlags::W_OK).is_ok())
        }
    };
    let masked = || {
        fs::metadata(inside(real)).is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_char_device(&found.file_type()))
    };
    (real.starts_with("/tmp") || real.starts_with("/dev/shm")) && usable() && !masked()
}
