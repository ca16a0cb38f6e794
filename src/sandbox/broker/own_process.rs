//! Lets a process write the files in `/proc` that change only itself, such as a thread's name.
//!
//! `/proc` is read-only for the command, and Landlock has no rule for a process that does not exist yet.

use std::{
    fs,
    path::{Path, PathBuf},
};

use nix::{
    Result,
    fcntl::{OFlag, open},
    sys::stat::Mode,
};

use super::{
    call::Call,
    caller::{Answer, Caller},
    identity::inspecting,
    supervised::Supervised,
};
use crate::sandbox::trace::Target;

const OWN_FILES: [&str; 6] = ["comm", "oom_score_adj", "oom_adj", "coredump_filter", "clear_refs", "timerslack_ns"];

pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
    let Call::Open(how) = Call::of(caller)? else { return None };
    if how.flags & libc::O_ACCMODE == libc::O_RDONLY || how.flags & libc::O_EXCL != 0 {
        return None;
    }
    let path = caller.path(how.name.index).ok()?;
    let names: Vec<_> = path.strip_prefix("/proc").ok()?.iter().map(|name| name.to_str().unwrap_or_default()).collect();
    let Some(file) = own_file(caller, &names) else {
        if run.features.observe && !names.contains(&"fd") {
            run.saw(caller, "write", Target::Other(path.display().to_string()));
        }
        return None;
    };
    let flags = OFlag::from_bits_truncate(how.flags & libc::O_ACCMODE) | OFlag::O_CLOEXEC;
    // The kernel checks each write against the writer's own capabilities. If the caller has gone, `give` fails.
    Some(open(&file, flags, Mode::empty()).and_then(|file| caller.give(file, how.flags)))
}

/// Our path for what the caller knows by these `names` below `/proc`.
fn own_file(caller: &Caller, names: &[&str]) -> Option<PathBuf> {
    let (file, way) = names.split_last().filter(|(file, _)| OWN_FILES.contains(file))?;
    let thread = caller.in_proc(format_args!("task/{}", caller.thread));
    let (process, inner_process) = ids(&thread, "NStgid:")?;
    let is_own = |name: &str| name == "self" || name == inner_process;
    let directory = match way {
        ["thread-self"] => thread,
        [name] if is_own(name) => Path::new("/proc").join(process),
        [name, "task", wanted] if is_own(name) => {
            let threads: Vec<_> = fs::read_dir(caller.in_proc("task")).ok()?.flatten().map(|it| it.path()).collect();
            // A thread names itself, or the one that it has just started.
            let mut likeliest_first = [thread].into_iter().chain(threads.into_iter().rev());
            likeliest_first.find(|thread| ids(thread, "NSpid:").is_some_and(|(_, inner)| inner == *wanted))?
        }
        _ => return None,
    };
    Some(directory.join(file))
}

/// An id as we know it, and as the thread does.
fn ids(thread: &Path, key: &str) -> Option<(String, String)> {
    let status = inspecting(|| fs::read(thread.join("status"))).ok()?;
    let status = String::from_utf8_lossy(&status);
    let ids: Vec<_> = status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().collect();
    Some((ids.first()?.to_string(), ids.last()?.to_string()))
}
