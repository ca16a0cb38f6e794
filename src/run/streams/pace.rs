//! Lets a trickle of output gather. Waking a reader for every progress dot costs the writer more than the dot did.

/// Too short to see.
pub(super) const PAUSE_MS: u8 = 10;
/// Less than one read gives when even the smallest pipe or a pty is full.
const BUSY_BYTES: usize = 2048;

/// What to do before a stream is read again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Read,
    /// Its line is unfinished, so whoever reads by lines is not waiting for it.
    Pause,
    /// Read, and never pause again: that could hold up the command.
    Hurry,
}

impl Pace {
    pub(super) fn after(self, piece: &[u8]) -> Self {
        if self == Self::Hurry || piece.len() >= BUSY_BYTES {
            Self::Hurry
        } else if piece.ends_with(b"\n") {
            Self::Read
        } else {
            Self::Pause
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unfinished_line_pauses() {
        assert_eq!(Pace::Read.after(b"collected\n."), Pace::Pause);
        assert_eq!(Pace::Pause.after(b"...."), Pace::Pause);
        assert_eq!(Pace::Pause.after(b". [100%]\r\n"), Pace::Read);
    }

    #[test]
    fn a_stream_that_has_been_busy_never_pauses_again() {
        assert_eq!(Pace::Pause.after(&[b'.'; BUSY_BYTES]).after(b"done\n").after(b"."), Pace::Hurry);
    }
}
