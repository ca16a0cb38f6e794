//! Starts a program in a directory that the broker looks after.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    time::{Duration, Instant},
};

use nix::errno::Errno;

use super::{
    locate::kind,
    open::{Subject, pin, subject},
    places::{Enforcer, Places},
    programs::Programs,
};
use crate::{
    base::programs::interpreter,
    sandbox::{
        broker::{
            caller::{Answer, Caller, through_proc},
            identity::inspecting,
        },
        plan::ancestors::{Part, inode},
        trace::{Target, Trace},
    },
};

/// A script whose interpreter is a script, and so on, as far as the kernel goes.
const MOST_INTERPRETERS: usize = 5;
const MOST_TRIES: usize = 8;
const LONGEST_EXEC: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_micros(50);

/// `None` leaves the call to the kernel.
pub(super) fn handle(
    caller: &Caller,
    (places, programs): (&Places, &mut Programs),
    trace: &Trace,
    (mut directory, mut path): (i32, PathBuf),
) -> Option<nix::Result<Answer>> {
    let mut is_brokered = false;
    for _ in 0..MOST_INTERPRETERS {
        let mut prepared = prepare(caller, places, programs, directory, &path);
        for _ in 1..MOST_TRIES {
            // The host has replaced the program meanwhile.
            if prepared.as_ref().is_err_and(|cause| cause.raw_os_error() == Some(libc::ESTALE)) {
                prepared = prepare(caller, places, programs, directory, &path);
            }
        }
        let start = match prepared {
            Ok(Some((enforcer, start))) => {
                is_brokered |= enforcer != Enforcer::Landlock;
                start
            }
            Ok(None) => break,
            Err(cause) if cause.raw_os_error() == Some(libc::ETXTBSY) => return Some(Err(Errno::ETXTBSY)),
            Err(cause) => {
                let what = format!("{}, which has to be copied before it can run here: {cause}", path.display());
                caller.report(trace, "exec", Target::Other(what));
                return Some(Err(cause.raw_os_error().map_or(Errno::EAGAIN, Errno::from_raw)));
            }
        };
        let Some(next) = interpreter(&start).next() else { break };
        (directory, path) = (libc::AT_FDCWD, next.into());
    }
    is_brokered.then(|| Ok(see_through(caller)))
}

/// Lends the program a file with a rule, if it needs one. Returns who looks after it, and its first bytes.
fn prepare(
    caller: &Caller,
    places: &Places,
    programs: &mut Programs,
    directory: i32,
    path: &std::path::Path,
) -> io::Result<Option<(Enforcer, Vec<u8>)>> {
    let Some(Subject::Slot(slot)) = subject(caller, places, directory, path, true) else { return Ok(None) };
    let Some(file) = pin(&slot.parent, &slot.name) else { return Ok(None) };
    let part = places.part(&slot.real, Some(&file.found));
    if kind(&file.found) != libc::S_IFREG || file.found.st_mode & 0o111 == 0 || part.is_some_and(Part::is_fixed) {
        return Ok(None);
    }
    let has_a_rule = slot.enforcer == Enforcer::Landlock
        || part.is_some()
        || matches!(places.ancestors.closest(&slot.real), Some((_, Part::AboveProtected)));
    let mut start = Vec::new();
    let _ = File::open(through_proc(&file.fd)).and_then(|file| file.take(256).read_to_end(&mut start));
    if !has_a_rule && !programs.is_a_copy(inode(&file.found)) {
        inspecting(|| programs.lend(&slot, &file))?;
    }
    Ok(Some((slot.enforcer, start)))
}

/// Resumes the call, and waits until the kernel has opened the program. Until then, the broker must change no name.
fn see_through(caller: &Caller) -> Answer {
    let read = |name| inspecting(|| fs::read(caller.in_proc(name))).ok();
    let (before, deadline) = (read("auxv"), Instant::now() + LONGEST_EXEC);
    caller.listener.resume(caller.id);
    let has_ended =
        |status: Vec<u8>| memchr::memrchr(b')', &status).is_some_and(|end| status.get(end + 2) == Some(&b'Z'));
    let is_another_call = |line: Vec<u8>| {
        let number = line.split(|byte| *byte == b' ').next().and_then(|word| str::from_utf8(word).ok()?.parse().ok());
        number.is_some_and(|number: i64| number != caller.call)
    };
    while Instant::now() < deadline {
        std::thread::sleep(PAUSE);
        if read("auxv") != before || read("stat").is_none_or(has_ended) || read("syscall").is_some_and(is_another_call)
        {
            break;
        }
    }
    Answer::Later
}
