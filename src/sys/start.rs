//! How the process was started, which Rust's runtime hides: it opens `/dev/null` in place of a closed stream.

use std::sync::atomic::{AtomicBool, Ordering};

static INPUT_WAS_CLOSED: AtomicBool = AtomicBool::new(false);

// SAFETY: the loader calls each function of this section once, before `main`, and this one needs nothing set up.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_input;

extern "C" fn note_input() {
    // SAFETY: the call takes no pointer, and only asks.
    let flags = unsafe { libc::fcntl(libc::STDIN_FILENO, libc::F_GETFL) };
    INPUT_WAS_CLOSED.store(flags < 0 || flags & libc::O_ACCMODE == libc::O_WRONLY, Ordering::Relaxed);
}

/// Whether standard input was closed, or open only for writing. Reading it then gives nothing, and no error.
pub(crate) fn input_was_closed() -> bool {
    INPUT_WAS_CLOSED.load(Ordering::Relaxed)
}
