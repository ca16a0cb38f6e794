//! Where Palisade keeps what a command must not reach: logs, trust and approvals.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access, geteuid};

use crate::base::{
    error::{Context, Result},
    paths,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StateDir {
    pub path: PathBuf,
    /// Set when the usual place could not be used.
    pub fallback_notice: Option<String>,
    /// The usual place, if it is there and cannot be written, as inside an agent's own sandbox. Its trust still counts.
    pub read_only: Option<PathBuf>,
}

/// The state directory, created if need be.
pub(crate) fn state_dir() -> Result<StateDir> {
    choose(usual_base(), &env::temp_dir())
}

/// The same, for a caller that only reads. If there is none yet, the path holds nothing.
pub(crate) fn existing_state_dir() -> Result<StateDir> {
    let has_fallback = || fallback(&env::temp_dir()).exists();
    match usual_base().map(|base| base.join("palisade")) {
        Some(path) if !path.exists() && (may_be_made(&path) || !has_fallback()) => {
            Ok(StateDir { path, fallback_notice: None, read_only: None })
        }
        _ => state_dir(),
    }
}

fn usual_base() -> Option<PathBuf> {
    let base = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    base.or_else(|| Some(paths::home()?.join(".local/state")))
}

fn fallback(temp: &Path) -> PathBuf {
    let temp = if temp.is_absolute() { temp } else { Path::new("/tmp") };
    temp.join(format!("palisade-state-{}", geteuid()))
}

fn may_be_made(path: &Path) -> bool {
    let closest = path.ancestors().find(|above| above.exists());
    closest.is_some_and(|above| above.is_dir() && access(above, AccessFlags::W_OK).is_ok())
}

pub(super) fn choose(base: Option<PathBuf>, temp: &Path) -> Result<StateDir> {
    let usual = base.map(|base| base.join("palisade"));
    let cause = match usual.clone() {
        Some(path) => match make_writable(&path) {
            Ok(()) => return Ok(StateDir { path, fallback_notice: None, read_only: None }),
            Err(cause) => format!("cannot write to {} ({cause})", path.display()),
        },
        None => "there is no home directory".to_owned(),
    };
    let path = fallback(temp);
    make_private(&path).context(|| format!("set XDG_STATE_HOME: {cause}, and {} cannot be used", path.display()))?;
    let notice = format!("{cause}, so state is kept in {}; set XDG_STATE_HOME to move it", path.display());
    let read_only = usual.filter(|usual| is_own_and_readable(&usual.join("trust")));
    Ok(StateDir { path, fallback_notice: Some(notice), read_only })
}

/// Under `sudo`, the home directory may be another user's, whose trust is not ours.
fn is_own_and_readable(directory: &Path) -> bool {
    fs::File::open(directory).and_then(|open| open.metadata()).is_ok_and(|found| found.uid() == geteuid().as_raw())
}

impl StateDir {
    /// Whether `is_trusted` holds in one of the places that keep trust.
    pub(crate) fn any_trusts(&self, is_trusted: impl Fn(&Path) -> Result<bool>) -> Result<bool> {
        match &self.read_only {
            Some(usual) if is_trusted(usual)? => Ok(true),
            _ => is_trusted(&self.path),
        }
    }
}

fn make_writable(path: &Path) -> io::Result<()> {
    // The trailing dot makes a plain file of that name fail.
    // `access` does not ask Landlock, which is what refuses inside another sandbox.
    let usable = || {
        access(&path.join("."), AccessFlags::W_OK | AccessFlags::X_OK)
            .map_err(io::Error::from)
            .and_then(|()| fs::File::open(path))
    };
    if usable().is_err() {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        usable()?;
    }
    Ok(())
}

/// Anyone can write to the temp directory, so what is already there may be another user's trap.
fn make_private(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause),
        _ => {}
    }
    let found = fs::symlink_metadata(path)?;
    if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("it is not a directory that only this user can write to"));
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))
}

/// A short file name for `workspace`, a real path: its last component and a hash of the whole.
pub(crate) fn workspace_key(workspace: &Path) -> String {
    let name = workspace.file_name().unwrap_or_default().to_string_lossy();
    let plain = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c));
    let plain: String = plain.skip_while(|c| *c == '-').take(24).collect();
    let hash = super::digest(workspace.as_os_str().as_bytes());
    format!("{}-{}", if plain.is_empty() { "workspace" } else { &plain }, &hash[..16])
}
