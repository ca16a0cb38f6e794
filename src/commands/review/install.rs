//! Finds codex, and makes sure that it is an installation which no confined command could have written.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::base::{
    error::{Result, bail},
    files::read_start,
    paths::resolve,
    programs::{SearchPath, touches},
};

const NPM_LAUNCHER: &str = "node_modules/@openai/codex/bin/codex.js";
const NPM_PLATFORM: &str = if cfg!(target_arch = "x86_64") { "codex-linux-x64" } else { "codex-linux-arm64" };

pub(super) struct Install {
    /// A real path.
    pub program: PathBuf,
    /// The tree that it needs.
    pub root: PathBuf,
}

impl Install {
    /// `writable` holds the real paths that commands can write.
    pub(super) fn find(bin: &str, writable: &[PathBuf]) -> Result<Self> {
        let candidates = match bin {
            "codex" => {
                let SearchPath(directories) = SearchPath::new(env::var_os("PATH").as_deref());
                directories.iter().map(|directory| directory.join(bin)).collect()
            }
            _ if bin.starts_with('/') => vec![PathBuf::from(bin)],
            _ => bail!("the reviewer's `bin` must be `codex` or an absolute path"),
        };
        let tainted = |path: &Path| writable.iter().find(|tree| touches(path, tree));
        let present = candidates.iter().filter(|path| may_execute(path));
        let Some(found) = present.min_by_key(|path| tainted(path).is_some()) else {
            let place = if bin == "codex" { "on PATH".to_owned() } else { format!("at {bin}") };
            bail!("codex is not installed {place}; install it with `npm install -g @openai/codex`")
        };
        let install = resolve(found).ok().and_then(|found| Self::recognise(found.real));
        let parts = install.iter().flat_map(|install| [&install.program, &install.root]);
        let holds = |tree: &&PathBuf| install.as_ref().is_some_and(|it| tree.starts_with(&it.root));
        let reach = parts.chain([found]).find_map(|path| tainted(path));
        if let Some(tree) = reach.or_else(|| writable.iter().find(holds)) {
            bail!(
                "{} is not used, since commands can write to {}; install codex elsewhere",
                found.display(),
                tree.display()
            );
        }
        let Some(install) = install else {
            bail!(
                "{} is not a recognised codex install; set the reviewer's `bin` to the npm package's bin/codex.js, \
                 or to the standalone program",
                found.display()
            )
        };
        Ok(install)
    }

    fn recognise(real: PathBuf) -> Option<Self> {
        let above = real.ancestors().nth(2);
        if real.ends_with(NPM_LAUNCHER) {
            let package = above?.to_owned();
            // The native program needs no node. In a layout that we do not know, the launcher finds it.
            let native = native_program(&package).and_then(Self::recognise);
            return native.or(Some(Self { program: real, root: package }));
        }
        let name = real.file_name()?.to_str()?;
        let is_release =
            name.strip_prefix("codex-").is_some_and(|rest| ["musl", "gnu"].iter().any(|libc| rest == triple(libc)));
        if (name != "codex" && !is_release) || read_start(&real, 4)? != b"\x7fELF" {
            return None;
        }
        let is_package = |root: &&Path| root.join("codex-package.json").is_file() || root.ends_with(triple("musl"));
        Some(Self { root: above.filter(is_package).unwrap_or(&real).to_owned(), program: real })
    }
}

fn native_program(package: &Path) -> Option<PathBuf> {
    let holders = [
        package.join("node_modules/@openai").join(NPM_PLATFORM),
        package.with_file_name(NPM_PLATFORM),
        package.to_owned(),
    ];
    let vendored = holders.map(|holder| holder.join("vendor").join(triple("musl")));
    let places = vendored.iter().flat_map(|root| ["bin/codex", "codex/codex"].map(|it| root.join(it)));
    places.filter_map(|path| path.canonicalize().ok()).find(|path| may_execute(path))
}

fn triple(libc: &str) -> String {
    format!("{}-unknown-linux-{libc}", env::consts::ARCH)
}

/// For this user, which the mode alone does not tell.
fn may_execute(path: &Path) -> bool {
    path.is_file() && nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok()
}
