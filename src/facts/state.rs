//! All that the decision may look at.

use super::{engine::Engine, host_tmp::HostTmp};
use crate::sandbox::{FileCopy, Tmp};
use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{client::Client, command::Requested, directories::Directories, project::Project, secrets};
use crate::{
    audit,
    base::{error::Error, fix::Allow, glob, lookup::PathTable, paths},
    compat::codedecay_config::Safety,
    config::request::Request,
    policy::{Check, grants::Grants},
    redact::{Redactor, Vouched},
    scan::{Scan, SecretFiles},
    toolchain::Toolchains,
};

pub(crate) struct Facts {
    pub request: Request,
    pub client: Client,
    pub project: Project,
    /// Where the command starts.
    pub cwd: PathBuf,
    pub command: Requested,
    /// The grants of all layers, merged.
    pub grants: Grants,
    /// The caller's own, with absolute paths.
    pub flags: Grants,
    pub vetting: Vetting,
    pub scan: Scan,
    pub toolchains: Toolchains,
    /// The files that came with the toolchains, and may hold secrets.
    pub tools_files: SecretFiles,
    pub directories: Directories,
    /// For each guarded file with hard links: its other names in the granted trees, and whether it has no more.
    pub other_names: BTreeMap<PathBuf, (Vec<PathBuf>, bool)>,
    /// The path for the run's own temp directory.
    pub temp: Result<PathBuf, Error>,
    /// The workspace's own `/tmp`. Palisade's own commands have none.
    pub tmp: Option<Tmp>,
    pub host_tmp: HostTmp,
    pub paths: PathTable,
    /// Why no command may run here. Text can still be masked, and a refusal logged.
    pub fault: Option<Error>,
    /// More files that the command must not change, and that are compared after the run. A client may add to them.
    pub protect: Vec<PathBuf>,
    /// The files that Palisade writes during the run.
    pub records: Vec<PathBuf>,
    /// Real paths of directories that a client has made for the command to write.
    pub lent: Vec<PathBuf>,
    /// Files and directories that a client gives the command to read.
    pub shown: Vec<PathBuf>,
    /// The system's files that a tool takes only from root or the user, by their real paths.
    pub owner_checked: Vec<(PathBuf, Arc<FileCopy>)>,
    /// Under `--container`.
    pub engine: Option<Engine>,
    /// The messages and added lines of what an outward command would push, each with the words that name it.
    pub pushed: Vec<(String, Vec<u8>)>,
    pub redactor: Redactor,
    pub warnings: Vec<String>,
}

/// What the stored consent and the disk say of the command itself.
pub(crate) struct Vetting {
    /// Whether someone has agreed to what the repository asks for. It is an error if the stored trust is unreadable.
    pub trust: Result<Check, Error>,
    /// Whether the session has the approval that the command needs.
    pub approval: Check,
    /// Whether the allowlist admits the appended arguments, with the paths in them.
    pub arguments: Check,
    /// The steps that the denylist stops only for an `rm` of temporary files, or of what git ignores.
    pub deletes_only_disposable: Vec<Vec<OsString>>,
    /// The branch that each push would change. `None` where that cannot be told.
    pub pushed_branches: Vec<Option<String>>,
}

impl Facts {
    pub(crate) fn own_policy(&self) -> Option<&Safety> {
        own_policy(&self.request, &self.client)
    }

    pub(crate) fn vouch(&self, name: &str) -> Vouched {
        secrets::vouch(self.scan.secret_files.vouched(), name)
    }

    /// The ids of the denylist's rules that do not hold for this run.
    pub(crate) fn lifted_rules(&self) -> Vec<String> {
        let mut lifted = self.grants.allow_unsafe.clone();
        // Running a command as another user is what the option is for, and the sandbox holds that user too.
        if self.grants.multi_user && self.grants.mode.unwrap_or_default().confines() {
            lifted.push("sudo".into());
        }
        lifted
    }

    /// Whether the operator lets the command write this auto-run file or control of git's. A config cannot.
    pub(crate) fn may_arm(&self, file: &Path) -> bool {
        let named = self.flags.write.iter().chain(&self.project.layers.defaults.grants.write);
        let mut places = named.flat_map(|path| [paths::normalize(path), self.paths.real(path)]);
        places.any(|place| place == file || (file.starts_with(&place) && self.scan.is_for_armed_files(&place)))
    }

    /// The option that shows the real file at `real`.
    pub(crate) fn flag_to_show(&self, real: &Path) -> Allow {
        match real.strip_prefix(self.project.scope()) {
            Ok(inside) => Allow::Unhide(glob::escape(&inside.to_string_lossy())),
            Err(_) => Allow::read(real),
        }
    }

    pub(crate) fn audit_log(&self) -> PathBuf {
        match &self.request.audit_log {
            Some(log) => paths::absolute(log, &self.project.origin),
            None => self.project.state.path.join(audit::FILE_NAME),
        }
    }
}

/// A request cannot authorize itself: its policy counts only if the operator made it, and has not named a
/// revision to take the policy from.
pub(super) fn own_policy<'a>(request: &Request, client: &'a Client) -> Option<&'a Safety> {
    match client {
        Client::CodeDecay { safety, .. } if request.stated_source().is_trusted() && request.config_ref.is_none() => {
            Some(safety)
        }
        _ => None,
    }
}
