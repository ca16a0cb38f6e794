//! Gives the processes that a command has left behind time to finish, for as long as they work.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    fs,
    time::Duration,
};

use nix::{sys::signal::Signal, unistd::Pid};
use tokio::time::{Instant, sleep};

use crate::sandbox::Sandbox;

/// A process that does nothing for this long is idle. An idle daemon costs at most two of these.
const WINDOW: Duration = Duration::from_millis(105);
const GRACE: Duration = Duration::from_secs(3);
/// After a SIGTERM that ends the grace.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// What a process has done so far.
struct Activity {
    program: String,
    parent: i32,
    /// It runs, or waits for a CPU or a disk.
    is_busy: bool,
    ticks: u64,
    /// It grows with each child that ends, however brief its life.
    childrens_faults: u64,
    bytes_written: u64,
    writes: u64,
}

type Processes = BTreeMap<i32, Activity>;

/// Waits, sends SIGTERM, and has the rest killed. The monitor ends the run once nothing is left, so this never returns.
/// `killed` gets the programs that were still working.
pub(super) async fn see_out(sandbox: &Sandbox, killed: &mut BTreeSet<String>) -> Infallible {
    let (monitor, deadline) = (&sandbox.monitor, Instant::now() + GRACE);
    killed.extend(until_idle(monitor.pid, deadline).await);
    monitor.signal(Signal::SIGTERM, false);
    monitor.signal(Signal::SIGCONT, false);
    killed.extend(until_idle(monitor.pid, deadline.max(Instant::now() + LAST_WORDS)).await);
    monitor.sweep();
    std::future::pending().await
}

/// Returns the programs that still work at the `deadline`.
async fn until_idle(monitor: Pid, deadline: Instant) -> BTreeSet<String> {
    let mut before = descendants(monitor);
    loop {
        sleep(WINDOW).await;
        let now = descendants(monitor);
        let mut working = BTreeSet::new();
        for (id, activity) in &now {
            if before.get(id).is_none_or(|earlier| activity.has_worked_since(earlier)) {
                working.insert(activity.program.clone());
            }
        }
        if working.is_empty() || Instant::now() >= deadline {
            return working;
        }
        before = now;
    }
}

impl Activity {
    fn read(id: i32) -> Option<Self> {
        let line = fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name is in brackets, and may hold anything.
        let (start, end) = (memchr::memchr(b'(', &line)?, memchr::memrchr(b')', &line)?);
        let fields: Vec<_> = str::from_utf8(line.get(end + 2..)?).ok()?.split(' ').collect();
        // Its own time and its children's, in user and in kernel mode.
        let ticks = fields.get(11..15)?.iter().filter_map(|field| field.parse::<u64>().ok()).sum();
        Some(Self {
            program: String::from_utf8_lossy(line.get(start + 1..end)?).into_owned(),
            parent: fields[1].parse().ok()?,
            is_busy: matches!(fields[0], "R" | "D"),
            ticks,
            childrens_faults: fields[8].parse().ok()?,
            bytes_written: 0,
            writes: 0,
        })
    }

    fn count_writes(&mut self, id: i32) {
        let text = fs::read_to_string(format!("/proc/{id}/io")).unwrap_or_default();
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0);
        (self.bytes_written, self.writes) = (field("wchar:"), field("syscw:"));
    }

    fn has_worked_since(&self, earlier: &Self) -> bool {
        let bytes = self.bytes_written.saturating_sub(earlier.bytes_written);
        let writes = self.writes.saturating_sub(earlier.writes);
        // An idle event loop wakes itself with one byte in a pipe, or eight in an eventfd. A timer can cost a tick.
        let has_written = bytes != writes && bytes != 8 * writes;
        has_written
            || self.is_busy
            || self.childrens_faults != earlier.childrens_faults
            || self.ticks >= earlier.ticks + 2
    }
}

/// The monitor adopts every orphan, so each process of the run descends from it.
fn descendants(monitor: Pid) -> Processes {
    let mut children: BTreeMap<i32, Vec<(i32, Activity)>> = BTreeMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok())
            && let Some(activity) = Activity::read(id)
        {
            children.entry(activity.parent).or_default().push((id, activity));
        }
    }
    let (mut found, mut waiting) = (Processes::new(), vec![monitor.as_raw()]);
    while let Some(parent) = waiting.pop() {
        for (id, mut activity) in children.remove(&parent).unwrap_or_default() {
            activity.count_writes(id);
            found.insert(id, activity);
            waiting.push(id);
        }
    }
    found
}
