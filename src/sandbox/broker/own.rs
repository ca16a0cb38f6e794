//! What an unconfined command made for itself, and so would also have in a sandbox.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::asked::Asked;
use crate::sandbox::{boundary::Boundary, trace::Attempt};

const TEMP_DIRECTORIES: [&str; 2] = ["/tmp", "/dev/shm"];

#[derive(Default)]
pub(super) struct Own {
    /// The inodes of its listening sockets, and of its UDP sockets.
    pub(super) listeners: HashSet<u64>,
    pub(super) asked: Asked,
    /// What it made in a temp directory.
    made: HashSet<PathBuf>,
    /// The directories there that it would have made, had an earlier run not left them.
    adopted: HashSet<PathBuf>,
    temp: Vec<PathBuf>,
}

impl Own {
    /// Whether this is the command's use of its own temporary files. `makes_directory` is true of any `mkdir`.
    pub(super) fn is_temporary(
        &mut self,
        boundary: &Boundary,
        real: &Path,
        attempt: Attempt,
        makes_directory: bool,
    ) -> bool {
        if self.temp.is_empty() {
            self.temp.extend(TEMP_DIRECTORIES.map(PathBuf::from));
            self.temp.extend(std::env::temp_dir().canonicalize());
        }
        if self.temp.iter().any(|temp| temp == real) || real.ancestors().any(|above| self.made.contains(above)) {
            return true;
        }
        let is_adopted = real.ancestors().any(|above| self.adopted.contains(above));
        let is_at_the_top = self.temp.iter().any(|temp| Some(&**temp) == real.parent());
        if (is_at_the_top || is_adopted) && real.symlink_metadata().is_err() {
            self.made.insert(real.to_owned());
            return true;
        }
        if is_at_the_top && makes_directory && !boundary.files.leads_to_a_grant(real) {
            self.adopted.insert(real.to_owned());
            return true;
        }
        // What an earlier run left there may be this one's input.
        is_adopted && !(attempt == Attempt::Read && real.is_file())
    }
}
