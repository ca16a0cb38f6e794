//! Evidence that checks passed on exactly the files that are there now.

mod ledger;
mod shell;
mod snapshot;
#[cfg(test)]
mod tests;
mod verdict;

pub(crate) use ledger::{Changes, Outcome, Recording, clear, default_file};
pub(crate) use shell::lost_failure;
pub(crate) use verdict::{Assessment, Judged, Verdict, assess};

/// Gives the output of `git ls-files -z --cached --others --exclude-standard` in a directory.
pub(crate) type Lister<'a> = &'a dyn Fn(&std::path::Path) -> crate::base::error::Result<Vec<u8>>;
