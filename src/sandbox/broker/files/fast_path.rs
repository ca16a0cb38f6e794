//! Tells most of the calls that the handlers would leave to the kernel, for a fraction of their work.
//!
//! Nothing confirms that a path read here is the caller's, and nothing holds an answer true. So an answer can only be
//! a reason to leave a call alone, where it meets Landlock.

use std::{borrow::Cow, path::Path};

use nix::sys::stat::lstat;

use super::{handle::Files, setting::Setting};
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

/// What a call wants with a path.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Ask(Question),
    /// To ask about the name itself, and not where it leads.
    Look,
    Read,
    List,
    /// Only a program of the system is plain: a script elsewhere may name an interpreter that has no rule.
    Execute,
    Write,
    /// To make or remove the name.
    Entry,
    /// To make a file without a name in this directory.
    Nameless,
}

impl Files {
    /// False also where it cannot tell.
    pub(in crate::sandbox::broker) fn takes_fast_path(&mut self, caller: &Caller, run: &Setting) -> bool {
        self.programs.end_idle_loans();
        self.take_later_copies();
        let is_plain = |name, wanted| self.is_plain(caller, run, name, wanted);
        match Call::of(caller) {
            Some(Call::Ask { name, question }) => is_plain(name, Use::Ask(question)),
            Some(Call::Look { name }) if !run.features.observe => is_plain(name, Use::Look),
            Some(Call::Open(how)) if how.flags & libc::O_TMPFILE == libc::O_TMPFILE => {
                is_plain(how.name, Use::Nameless)
            }
            Some(Call::Open(how)) if how.flags & libc::O_DIRECTORY != 0 => is_plain(how.name, Use::List),
            Some(Call::Open(how)) if how.flags & (libc::O_ACCMODE | libc::O_TRUNC | libc::O_CREAT) == 0 => {
                is_plain(how.name, Use::Read)
            }
            Some(Call::Open(how)) => is_plain(how.name, Use::Write),
            Some(Call::MakeDirectory { name, .. } | Call::Remove { name, .. } | Call::Symlink { name }) => {
                is_plain(name, Use::Entry)
            }
            Some(Call::Execute { name }) => is_plain(name, Use::Execute),
            Some(Call::Rename { from, to, .. } | Call::Link { from, to, .. }) => {
                is_plain(from, Use::Entry) && is_plain(to, Use::Entry)
            }
            _ => false,
        }
    }

    fn is_plain(&self, caller: &Caller, run: &Setting, name: Name, wanted: Use) -> bool {
        let mut buffer = [0; SHORT_PATH];
        let Some(path) = caller.glimpse(name.index, &mut buffer) else { return false };
        match wanted {
            Use::Ask(_) if self.absent.has_name(path) => return false,
            Use::Ask(_) | Use::Look | Use::Read | Use::List | Use::Execute | Use::Write if self.remote.holds(path) => {
                return true;
            }
            Use::Execute => return false,
            Use::Ask(_) | Use::Look | Use::Read if self.copies.has_name(path) => return false,
            // Programs make more of these than of all other calls together.
            Use::Ask(Question::Status) => return !self.copies.may_be_at(caller, name, path),
            Use::Look => return true,
            _ => {}
        }
        let Some(path) = linkless(caller, name, path) else { return false };
        let Some(directory) = (if matches!(wanted, Use::Nameless | Use::List) { Some(&*path) } else { path.parent() })
        else {
            return false;
        };
        // A write grant can lie above the virtual home, whose new directories still belong in the private home.
        if wanted == Use::Entry
            && run.virtual_home.is_some_and(|virtual_home| directory.starts_with(&virtual_home.path))
        {
            return false;
        }
        let ancestors = &self.places.ancestors;
        match (self.places.reach(directory), wanted) {
            (Reach::Landlock, _) => true,
            (_, Use::Write | Use::Entry | Use::Nameless) => false,
            (Reach::Nobody, _) => matches!(ancestors.closest(directory), Some((_, Part::Protected))),
            (Reach::Broker, Use::List) => ancestors.closest(directory).is_some() && path.is_dir(),
            (Reach::Broker, Use::Read) => matches!(ancestors.closest(directory), Some((_, Part::AboveProtected))),
            (Reach::Broker, _) => lstat(&*path).is_ok_and(|found| ancestors.of(inode(&found)) != Some(Part::Hidden)),
        }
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
