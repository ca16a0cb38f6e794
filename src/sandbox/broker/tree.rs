//! Which processes belong to the run, and the calls that may aim only at them.

use std::fs::{self, DirEntry};

use nix::{errno::Errno, unistd::Pid};

use super::caller::{Answer, Caller};

/// Ends the walk up if ids are reused under it.
const DEEPEST: usize = 4096;

pub(super) struct Tree {
    monitor: i32,
}

/// A task's parent, process group, session and controlling terminal.
fn relations(task: i32) -> Option<[i32; 4]> {
    let line = fs::read(format!("/proc/{task}/stat")).ok()?;
    // The name comes before them, in brackets, and may hold anything.
    let mut fields = str::from_utf8(&line[memchr::memrchr(b')', &line)?..]).ok()?.split(' ').skip(2);
    let mut next = || fields.next()?.parse().ok();
    Some([next()?, next()?, next()?, next()?])
}

/// A task's parent and process group.
fn family(task: i32) -> Option<(i32, i32)> {
    relations(task).map(|[parent, group, ..]| (parent, group))
}

/// The session that this task's process leads, if that has no controlling terminal.
pub(super) fn session_without_terminal(task: i32) -> Option<i32> {
    let [_, _, session, terminal] = relations(task)?;
    (terminal == 0 && fs::exists(format!("/proc/{session}/task/{task}")).ok()?).then_some(session)
}

fn processes() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

impl Tree {
    pub(super) fn under(monitor: Pid) -> Self {
        Self { monitor: monitor.as_raw() }
    }

    /// The monitor adopts every orphan, so each task of the run descends from it.
    fn contains(&self, task: i32) -> bool {
        std::iter::successors(Some(task), |task| Some(family(*task)?.0))
            .skip(1)
            .take(DEEPEST)
            .any(|above| above == self.monitor)
    }

    /// Every open descriptor of the run, as entries of `/proc/PID/{listing}`.
    pub(super) fn descriptors(&self, listing: &'static str) -> impl Iterator<Item = DirEntry> {
        let members = processes().filter(|process| self.contains(*process));
        members
            .flat_map(move |process| fs::read_dir(format!("/proc/{process}/{listing}")).into_iter().flatten().flatten())
    }

    /// Signals and limits name their target in a register, so the call can be resumed once that is checked.
    pub(super) fn guard(&self, caller: &Caller) -> Option<nix::Result<Answer>> {
        let inside = match (caller.call, caller.int(0)) {
            (libc::SYS_kill, -1) => Some(false),
            (libc::SYS_kill, 0) => family(caller.thread).map(|(_, group)| group != self.monitor),
            // A group lies within one session, and the run has sessions of its own.
            (libc::SYS_kill, negative @ ..0) => {
                let group = negative.wrapping_neg();
                let member = processes().find(|process| family(*process).is_some_and(|(_, its)| its == group));
                member.map(|member| group != self.monitor && self.contains(member))
            }
            (
                libc::SYS_kill
                | libc::SYS_tkill
                | libc::SYS_tgkill
                | libc::SYS_rt_sigqueueinfo
                | libc::SYS_rt_tgsigqueueinfo
                | libc::SYS_prlimit64,
                task,
            ) => family(task).map(|_| self.contains(task)),
            _ => return None,
        };
        Some(inside.ok_or(Errno::ESRCH).and_then(|inside| if inside { Ok(Answer::Resume) } else { Err(Errno::EPERM) }))
    }
}
