//! Notes the uses of files that the kernel is about to refuse, or in a dry run would.

use crate::sandbox::boundary::Permission;
use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use libc::AT_FDCWD;
use nix::unistd::{AccessFlags, access};

use super::capabilities;
use crate::{
    base::{
        files::read_start,
        paths::{self, Resolved, normalize, resolve},
        programs::interpreter_of,
    },
    sandbox::{
        boundary::enforcement::{FileEnforcement, Tier},
        broker::{
            call::{Call, Name},
            caller::Caller,
            home::{self, Meaning},
            listeners::Address,
            metadata::{self, Naming},
            supervised::Supervised,
        },
        trace::{Attempt, Target, bars},
    },
};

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

pub(in crate::sandbox::broker) fn note(caller: &Caller, run: &Supervised) -> Option<()> {
    if !run.features.observe && !run.features.protected {
        return None;
    }
    if matches!(caller.call, libc::SYS_connect | libc::SYS_bind) {
        let address = caller.address().ok()?;
        let Address::Path(path) = Address::parse(&address) else { return None };
        return match caller.call {
            libc::SYS_connect => note_file(caller, run, "connect", Need::Existing(Attempt::Change), AT_FDCWD, path),
            _ => note_file(caller, run, "create", Need::Absent, AT_FDCWD, path),
        };
    }
    let (operation, need, names) = files_of(caller)?;
    for name in names {
        let Ok(path) = caller.path(name.index) else { continue };
        note_file(caller, run, operation, need, name.directory, &path);
    }
    Some(())
}

/// The operation, and each path in it.
fn files_of(caller: &Caller) -> Option<(&'static str, Need, Vec<Name>)> {
    use Attempt::{Change, Look, Read, Rename};
    let Some(call) = Call::of(caller) else {
        let (place, change) = metadata::classify(caller)?;
        let name = match place {
            Naming::At(_) => Name { directory: caller.int(0), index: 1 },
            Naming::Named(_) => Name { directory: AT_FDCWD, index: 0 },
            _ => return None,
        };
        return Some((change.operation(), Need::Existing(Change), vec![name]));
    };
    let (operation, need, name) = match call {
        Call::Open(how) => match (how.flags & libc::O_PATH, how.flags & libc::O_ACCMODE, how.flags & libc::O_CREAT) {
            (1.., _, _) => ("read", Need::Existing(Look), how.name),
            (_, libc::O_RDONLY, 0) => ("read", Need::Existing(Read), how.name),
            (_, libc::O_RDONLY, _) => ("read", Need::Either(Read), how.name),
            (_, _, 0) => ("write", Need::Existing(Change), how.name),
            _ => ("write", Need::Either(Change), how.name),
        },
        Call::Execute { name } => ("exec", Need::Existing(Read), name),
        Call::Ask { name, .. } | Call::Look { name } => ("read", Need::Existing(Look), name),
        Call::MakeDirectory { name, .. } => ("create", Need::Directory, name),
        Call::MakeNode { name, .. } | Call::Symlink { name } | Call::Link { to: name, .. } => {
            ("create", Need::Absent, name)
        }
        Call::Remove { name, .. } => ("remove", Need::Existing(Rename), name),
        Call::Rename { from, to, .. } => return Some(("rename", Need::Either(Rename), vec![from, to])),
    };
    Some((operation, need, vec![name]))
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
    if path.as_os_str().is_empty() || personal.iter().any(|prefix| path.starts_with(prefix)) {
        return None;
    }
    let path = caller.absolute(directory, path)?.into_owned();
    let (path, enforcement) = match home::meaning(run, &path) {
        Meaning::Plain => (path, run.enforcement),
        Meaning::Real(real) => (real, run.enforcement),
        Meaning::Dotted(real) => (real, FileEnforcement { tier: Tier::Namespaces, ..run.enforcement }),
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
    if !run.features.observe && boundary.files.permission(&real, enforcement) == Permission::Nothing {
        return None;
    }
    if need == Need::Directory && !run.features.dry_run && is_unmakeable(run, enforcement.tier, &real) {
        real = whole_path(caller, run, real);
    }
    let attempt = match (need, real.symlink_metadata().is_ok()) {
        (Need::Existing(attempt) | Need::Either(attempt), true) => attempt,
        (Need::Absent | Need::Either(_), false) => Attempt::Rename,
        (Need::Directory, false) => Attempt::MakeDirectory,
        // A dry run goes on to show what the directory is for.
        (Need::Directory, true) if run.features.dry_run => Attempt::Look,
        (Need::Directory, true) if is_unmakeable(run, enforcement.tier, &real) => Attempt::Change,
        _ => return None,
    };
    let is_own = match run.features.dry_run {
        true => run.own.borrow_mut().is_temporary(boundary, &real, attempt, need == Need::Directory),
        false if run.has_made(&real) => true,
        false => {
            run.tier == Tier::Namespaces
                && boundary.files.granted(&real).is_none()
                && is_private(caller, &real, attempt)
        }
    };
    if is_own || (run.features.dry_run && is_optional_lock(caller, &real)) || real.starts_with("/dev/pts") {
        return None;
    }
    judge(caller, run, enforcement, operation, &real, attempt);
    // The mount tree has only the links that lead to a grant.
    let is_missing = |link: &(PathBuf, PathBuf)| {
        boundary.files.granted(&link.0).is_none()
            && !boundary.files.links.contains(link)
            && !link.0.starts_with("/dev")
            && !run.own.borrow_mut().is_temporary(boundary, &link.0, Attempt::Look, false)
    };
    if run.features.dry_run && run.tier == Tier::Namespaces && found.links.iter().any(is_missing) {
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
        judge(caller, run, run.enforcement, operation, &resolve(&named).ok()?.real, attempt);
    }
    Some(())
}

/// The real home has a file that a tool's private directory lacks. Most tools do without.
fn note_missing(caller: &Caller, run: &Supervised, need: Need, real: &Path) -> Option<()> {
    let is_read = matches!(need, Need::Existing(Attempt::Read | Attempt::Look));
    let home = run.boundary.files.private_home.as_ref()?;
    if is_read
        && run.features.observe
        && real.is_file()
        && !home.state.join(real.strip_prefix(&home.real).ok()?).exists()
    {
        run.saw(caller, "read", Target::File(real.to_owned(), Attempt::Look));
    }
    Some(())
}

fn judge(
    caller: &Caller,
    run: &Supervised,
    enforcement: FileEnforcement,
    operation: &'static str,
    real: &Path,
    attempt: Attempt,
) {
    let (subject, needed) = attempt.needs(real);
    let needs_override = || run.features.observe && capabilities::needs_override(run, subject, needed);
    if bars(&run.boundary, enforcement, real, attempt) {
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
            boundary.files.leads_to_a_grant(real)
                || boundary.files.xdg_directories.iter().any(|common| common.starts_with(real))
                || (real.exists() && boundary.files.granted(real).is_some())
        }
        Tier::Shared | Tier::Off => real.exists(),
    };
    !is_shown && !boundary.files.holds_writable_file(real)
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

/// Whether the mount tree has a file or directory of its own there.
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
