//! Palisade's own lines while a command is printing. They go between the command's lines, and never over them.

use std::{
    io::{self, IsTerminal},
    os::fd::AsFd,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use memchr::{memchr, memmem, memrchr, memrchr2};

use crate::{base::store::write_fully, commands::ci};

/// How long a line waits for the end of the command's.
const PATIENCE: Duration = Duration::from_millis(200);
const LONGEST_LINE: usize = 1024;
/// Ends any escape sequence, and erases the line that the cursor is on.
const ERASE: &str = "\x18\r\x1b[0m\x1b[K";
/// Followed by `h`, each of these switches a terminal to the screen of a full-screen program, and by `l` back.
const OTHER_SCREEN: [&[u8]; 3] = [b"\x1b[?1049", b"\x1b[?1047", b"\x1b[?47"];

/// It is held for each write, so only a thread that may block takes it while the command runs.
static LOG: Mutex<Log> = Mutex::new(Log { line: Vec::new(), is_at_start: true, is_full_screen: false });
static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());
static HAS_WAITING: AtomicBool = AtomicBool::new(false);

/// Where the command has left the place that standard error leads to.
struct Log {
    /// What has been written since the cursor was last at the start of the line. It is cut past its limit.
    line: Vec<u8>,
    is_at_start: bool,
    is_full_screen: bool,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns at once. `line` is safe to print, and has no line break.
pub(super) fn say(line: String) {
    lock(&WAITING).push(line);
    HAS_WAITING.store(true, Ordering::SeqCst);
    // Without a thread, the line comes with the command's next one.
    let _ = thread::Builder::new().spawn(|| {
        if !lock(&LOG).is_at_start {
            thread::sleep(PATIENCE);
        }
        let mut log = lock(&LOG);
        // The rest of a line that was cut in two could pass for a command to GitHub's runner.
        if !log.is_full_screen && (log.is_at_start || !ci::is_github()) {
            log.interrupt(Goes::On);
        }
    });
}

/// Once the command prints no more.
pub(super) fn flush() {
    if HAS_WAITING.load(Ordering::SeqCst) {
        lock(&LOG).interrupt(Goes::NoFurther);
    }
}

/// Has `write` pass on `bytes` of the command's output, which lead where standard error does.
pub(super) fn around(bytes: &[u8], write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut log = lock(&LOG);
    write()?;
    log.follow(bytes);
    if HAS_WAITING.load(Ordering::SeqCst) && log.is_at_start && !log.is_full_screen {
        log.interrupt(Goes::On);
    }
    Ok(())
}

/// Whether the command still prints.
#[derive(PartialEq)]
enum Goes {
    On,
    NoFurther,
}

impl Log {
    fn follow(&mut self, bytes: &[u8]) {
        let before = &self.line[self.line.len().saturating_sub(8)..];
        if before.contains(&0x1b) || memchr(0x1b, bytes).is_some() {
            let recent = [before, bytes].concat();
            let ends = OTHER_SCREEN.iter().flat_map(|it| memmem::find_iter(&recent, it).map(|at| at + it.len()));
            if let Some(end) = ends.filter(|end| matches!(recent.get(*end), Some(b'h' | b'l'))).max() {
                self.is_full_screen = recent[end] == b'h';
            }
        }
        let Some((last, earlier)) = bytes.split_last() else { return };
        self.is_at_start = *last == b'\n';
        // A progress line that ends in a return still shows.
        let start = if self.is_at_start { memrchr(b'\n', bytes) } else { memrchr2(b'\n', b'\r', earlier) };
        if start.is_some() || self.line.ends_with(b"\r") {
            self.line.clear();
        }
        let rest = &bytes[start.map_or(0, |at| at + 1)..];
        self.line.extend_from_slice(&rest[rest.len().saturating_sub(LONGEST_LINE)..]);
        self.line.drain(..self.line.len().saturating_sub(LONGEST_LINE));
    }

    fn interrupt(&mut self, command: Goes) {
        let waiting = std::mem::take(&mut *lock(&WAITING));
        if waiting.is_empty() {
            return;
        }
        let is_terminal = io::stderr().is_terminal();
        let can_be_drawn_again =
            self.line.len() < LONGEST_LINE && !OTHER_SCREEN.iter().any(|it| memmem::find(&self.line, it).is_some());
        let redraws = is_terminal && command == Goes::On && can_be_drawn_again;
        // The terminal may be raw.
        let end = if is_terminal { "\r\n" } else { "\n" };
        let start = match (self.is_at_start, redraws) {
            (true, _) => "",
            (false, true) => ERASE,
            (false, false) => end,
        };
        let mut text = format!("{start}{}{end}", waiting.join(end)).into_bytes();
        if redraws {
            text.extend_from_slice(&self.line);
        } else {
            (self.line, self.is_at_start) = (Vec::new(), true);
        }
        // There is nowhere left to report a failure.
        let _ = write_fully(io::stderr().as_fd(), &text);
    }
}
