//! Tells most of the calls that the handlers would leave to the kernel, for a fraction of their work.
//!
//! Nothing confirms that a path read here is the caller's, and nothing holds an answer true. So an answer can only be
//! a reason to leave a call alone, where it meets Landlock.

use std::{
    borrow::Cow,
    path::Path,
    time::{Duration, Instant},
};

use nix::sys::stat::lstat;

use super::{
    handle::{Files, Recent},
    setting::Setting,
};
use crate::{
    base::paths,
    sandbox::{
        broker::{
            call::{Call, Name, Question},
            caller::{Caller, SHORT_PATH},
        },
        plan::ancestors::{Part, Reach, inode},
    },
};

/// How long the host's changes to a directory may go unseen. The command's own are seen at once.
const MEMORY: Duration = Duration::from_millis(1);

/// What a call wants with a path.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Ask(Question),
    /// To ask about the name itself, and not where it leads.
    Look,
    Read,
    Write,
    /// To make or remove the name.
    Entry,
    /// To make a file without a name in this directory.
    Nameless,
}

impl Files {
    /// False also where it cannot tell.
    pub(in crate::sandbox::broker) fn takes_fast_path(&mut self, caller: &Caller, run: &Setting) -> bool {
        let is_plain = self.has_plain_paths(caller, run);
        if !is_plain {
            // A handler may move the directory.
            self.recent = None;
        }
        is_plain
    }

    fn has_plain_paths(&mut self, caller: &Caller, run: &Setting) -> bool {
        let mut is_plain = |name, wanted| self.is_plain(caller, run, name, wanted);
        match Call::of(caller) {
            Some(Call::Ask { name, question }) => is_plain(name, Use::Ask(question)),
            Some(Call::Look { name }) if !run.features.observe => is_plain(name, Use::Look),
            Some(Call::Open(how)) if how.flags & libc::O_TMPFILE == libc::O_TMPFILE => {
                is_plain(how.name, Use::Nameless)
            }
            // The home and the directories above a grant have handlers of their own.
            Some(Call::Open(how)) if how.flags & libc::O_DIRECTORY != 0 => false,
            Some(Call::Open(how)) if how.flags & (libc::O_ACCMODE | libc::O_TRUNC) == 0 => {
                is_plain(how.name, Use::Read)
            }
            Some(Call::Open(how)) => is_plain(how.name, Use::Write),
            // So has a directory that root would close to itself.
            Some(Call::MakeDirectory { name, mode }) => mode & libc::S_IWUSR != 0 && is_plain(name, Use::Entry),
            Some(Call::Remove { name, .. } | Call::Symlink { name }) => is_plain(name, Use::Entry),
            Some(Call::Rename { from, to, .. } | Call::Link { from, to, .. }) => {
                is_plain(from, Use::Entry) && is_plain(to, Use::Entry)
            }
            _ => false,
        }
    }

    fn is_plain(&mut self, caller: &Caller, run: &Setting, name: Name, wanted: Use) -> bool {
        let mut buffer = [0; SHORT_PATH];
        let Some(path) = caller.glimpse(name.index, &mut buffer) else { return false };
        match wanted {
            Use::Ask(_) if self.absent.has_name(path) => return false,
            Use::Ask(_) | Use::Look | Use::Read | Use::Write if self.remote.holds(path) => return true,
            Use::Ask(_) | Use::Look | Use::Read if self.copies.has_name(path) => return false,
            // Programs make more of these than of all other calls together.
            Use::Ask(Question::Status) => return !self.copies.may_be_at(caller, name, path),
            Use::Look => return true,
            _ => {}
        }
        let Some(path) = linkless(caller, name, path) else { return false };
        let Some(directory) = (if wanted == Use::Nameless { Some(&*path) } else { path.parent() }) else {
            return false;
        };
        // A write grant can lie above the virtual home, whose new directories still belong in the private home.
        if wanted == Use::Entry
            && run.virtual_home.is_some_and(|virtual_home| directory.starts_with(&virtual_home.path))
        {
            return false;
        }
        let reach = self.reach(directory);
        let ancestors = &self.places.ancestors;
        match (reach, wanted) {
            (Reach::Landlock, _) => true,
            (_, Use::Write | Use::Entry | Use::Nameless) => false,
            (Reach::Nobody, _) => matches!(ancestors.closest(directory), Some((_, Part::Protected))),
            (Reach::Broker, _) => lstat(&*path).is_ok_and(|found| match ancestors.of(inode(&found)) {
                Some(Part::Readable) => true,
                Some(Part::Hidden) => false,
                _ => wanted != Use::Read,
            }),
        }
    }

    fn reach(&mut self, directory: &Path) -> Reach {
        let now = Instant::now();
        if self.recent.as_ref().is_some_and(|recent| now - recent.found < MEMORY && recent.directory == directory) {
            return Reach::Landlock;
        }
        let reach = self.places.reach(directory);
        if reach == Reach::Landlock {
            self.recent = Some(Recent { directory: directory.into(), found: now });
        }
        reach
    }
}

/// Where `path` leads, unless there is a link on the way.
fn linkless<'a>(caller: &Caller, name: Name, path: &'a Path) -> Option<Cow<'a, Path>> {
    let path = caller.absolute(name.directory, path)?;
    if !paths::meets_no_link(&path) {
        return None;
    }
    Some(if paths::goes_up(&path) { paths::normalize(&path).into() } else { path })
}
