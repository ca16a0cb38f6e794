//! Under `git.mutate`, keeps git from staging a hidden file or a copy with stand-ins.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::{Deadline, confined_git};
use crate::base::error::{Context, Result};
use crate::base::files::read_start;
use crate::decide::{HiddenFromGit, Variables};

const LARGEST_LIST: u64 = 16 << 20;

/// A tracked file stays as the index has it. Any other can only have been named with `--force`, and is refused.
const FILTER: &str = "git cat-file blob :%f 2>/dev/null || { echo palisade: %f holds secrets, so git cannot stage it here >&2 && false; }";

pub(super) struct Ignores {
    /// The hidden files that git neither tracks nor ignores, from the root of the checkout.
    pub untracked: Vec<PathBuf>,
    hidden: HiddenFromGit,
}

impl Ignores {
    pub(super) fn find(hidden: HiddenFromGit, deadline: &Deadline) -> Result<Self> {
        let arguments = ["ls-files", "-z", "--others", "--exclude-standard"];
        let listed = confined_git(&hidden.repository.root, &arguments, &[], deadline)?;
        let mut untracked = Vec::new();
        for name in listed.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name))) {
            if let Some(file) = name.ancestors().find(|above| hidden.files.contains(*above))
                && untracked.last().is_none_or(|last| last != file)
            {
                untracked.push(file.to_owned());
            }
        }
        Ok(Self { untracked, hidden })
    }

    /// Git takes one list of each kind, so ours start with the user's. They apply to this repository alone, and not
    /// to those that the command makes.
    pub(super) fn apply(&self, temp: &Path, environment: &mut Variables) -> Result<()> {
        let users =
            |list: &Option<PathBuf>| list.as_ref().and_then(|it| read_start(it, LARGEST_LIST)).unwrap_or_default();
        let (mut ignores, mut attributes) = (users(&self.hidden.users_ignores), users(&self.hidden.users_attributes));
        for file in &self.hidden.files {
            ignores.extend([b"\n/", &escaped(file)[..]].concat());
            attributes.extend([b"\n/", &escaped(file)[..], b" filter=palisade"].concat());
        }
        let [ignores_file, attributes_file, config_file] =
            [".gitignore-hidden", ".gitattributes-hidden", ".gitconfig-hidden"].map(|name| temp.join(name));
        let quoted = |file: &Path| file.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        let config = format!(
            "[core]\nexcludesFile = \"{}\"\nattributesFile = \"{}\"\n\
             [filter \"palisade\"]\nclean = \"{FILTER}\"\nsmudge = cat\nrequired = true\n",
            quoted(&ignores_file),
            quoted(&attributes_file)
        );
        for (file, content) in [(&ignores_file, ignores), (&attributes_file, attributes), (&config_file, config.into())]
        {
            fs::write(file, content).context(|| format!("cannot write {}", file.display()))?;
        }
        let count = environment.get(OsStr::new("GIT_CONFIG_COUNT")).and_then(|text| text.to_str()?.parse().ok());
        let count: u32 = count.unwrap_or(0);
        let key = [b"includeIf.gitdir:", &escaped(&self.hidden.repository.git_dir)[..], b".path"].concat();
        environment.insert(format!("GIT_CONFIG_KEY_{count}").into(), OsString::from(OsStr::from_bytes(&key)));
        environment.insert(format!("GIT_CONFIG_VALUE_{count}").into(), config_file.into());
        environment.insert("GIT_CONFIG_COUNT".into(), count.saturating_add(1).to_string().into());
        Ok(())
    }
}

/// As a pattern of git's.
fn escaped(path: &Path) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'\\' | b'*' | b'?' | b'[' => pattern.extend([b'\\', byte]),
            b' ' | b'\t' | b'\n' | b'\r' => pattern.extend(b"[[:space:]]"),
            _ => pattern.push(byte),
        }
    }
    pattern
}
