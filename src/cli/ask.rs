//! A question to the person at the terminal.

use std::io::{self, IsTerminal, Write};

use crate::base::error::{Context, Result};

/// The exit code after a no.
pub(super) const DECLINED: u8 = 1;

pub(super) fn has_a_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Anything but a yes is a no.
pub(super) fn agrees(question: &str) -> Result<bool> {
    let mut answer = String::new();
    let asked = write!(io::stdout(), "{question} [y/N] ").and_then(|()| io::stdout().flush());
    asked.and_then(|()| io::stdin().read_line(&mut answer)).context(|| "cannot read the answer".into())?;
    Ok(["y", "yes"].contains(&&*answer.trim().to_ascii_lowercase()))
}
