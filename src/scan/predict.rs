//! What a search would make of a file that need not exist yet.

use crate::base::files::is_dotenv;
use std::path::Path;

use super::result::Scan;

impl Scan {
    pub(crate) fn would_hide(&self, real: &Path, exists: bool) -> bool {
        let is_new_dotenv = !exists && real.file_name().is_some_and(is_dotenv);
        let is_named =
            |path: &Path| (is_new_dotenv && path == real) || self.search.wanted.hide.matching(path).is_some();
        real.ancestors().any(|path| is_named(path) && self.unhide.matching(path).is_none())
    }

    /// Whether a file of this name gets stand-ins, if it holds a secret.
    pub(crate) fn would_cover(&self, real: &Path) -> bool {
        let is_found = self.is_named_like_a_secret(real) && self.was_scanned(real) && !self.public.contains(real);
        is_found && self.unhide.matching(real).is_none()
    }

    pub(crate) fn would_protect(&self, real: &Path, may_arm: bool) -> bool {
        let wanted = &self.search.wanted;
        real.ancestors()
            .take_while(|path| self.was_scanned(path))
            .any(|path| wanted.protect.matching(path).is_some() || (!may_arm && wanted.auto_run.has(path)))
    }
}
