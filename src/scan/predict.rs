//! What a search would make of a file that need not exist yet.

use std::path::Path;

use super::result::Scan;
use crate::policy::grants::Grants;

impl Scan {
    pub(crate) fn would_hide(&self, real: &Path) -> bool {
        real.ancestors()
            .any(|path| self.search.wanted.hide.matching(path).is_some() && self.unhide.matching(path).is_none())
    }

    pub(crate) fn would_protect(&self, real: &Path, grants: &Grants) -> bool {
        let wanted = &self.search.wanted;
        real.ancestors().take_while(|path| self.was_scanned(path)).any(|path| {
            wanted.protect.matching(path).is_some() || (grants.protects_auto_run() && wanted.auto_run.has(path))
        })
    }
}
