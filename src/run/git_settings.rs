//! Settings for the command's git, which make up for a repository that it cannot write and keys that it cannot reach.

use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use crate::{
    base::{
        error::{Context, Result},
        git_config::Entry,
        text::quote_word,
        variables::Variables,
    },
    facts::Facts,
    sandbox::{FileEnforcement, Files, Permission},
};

const SIGNING: [&str; 3] = ["commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated"];

pub(super) fn prepare(facts: &Facts, files: &Files, environment: &mut Variables) -> Result<()> {
    move_lfs_storage(facts, files, environment)?;
    sign_only_in_the_project(facts, files, environment)
}

/// The filter of LFS writes beside its objects even for `git status`. It gets a store of its own, with the real one behind.
fn move_lfs_storage(Facts { scan, .. }: &Facts, files: &Files, environment: &mut Variables) -> Result<()> {
    let store = quote_word(files.temp.join("lfs"));
    let objects = "GIT_ALTERNATE_OBJECT_DIRECTORIES=\"$(git rev-parse --path-format=absolute --git-path objects)\"";
    let config = format!(
        "[filter \"lfs\"]\nprocess = {}\n",
        quoted(format!("{objects} git -c lfs.storage={store} lfs filter-process"))
    );
    for controls in [&scan.own_git].into_iter().chain(&scan.nested_git) {
        let mut settings = scan.user_git.entries.iter().chain(&controls.entries);
        if let Some(common_dir) = controls.git_dirs.last()
            && settings.any(|entry| entry.key == "filter.lfs.process" || entry.key == "filter.lfs.clean")
            && (common_dir.join("lfs").is_dir() || common_dir.with_file_name(".gitattributes").exists())
            && files.permission(&common_dir.join("lfs"), FileEnforcement::WHOLE) == Permission::Read
        {
            include(environment, common_dir, &files.temp.join(".gitconfig-lfs"), &config)?;
        }
    }
    Ok(())
}

/// A test's own repository needs no signature. The project's keeps asking for one, so that no commit goes without in silence.
fn sign_only_in_the_project(Facts { scan, .. }: &Facts, files: &Files, environment: &mut Variables) -> Result<()> {
    let is_on = |key: &str, entries: &[Entry]| {
        let value = &entries.iter().rfind(|entry| entry.key == key)?.value;
        Some(!["false", "no", "off", "0"].iter().any(|off| value.eq_ignore_ascii_case(off)))
    };
    let mut config = String::new();
    for key in SIGNING.into_iter().filter(|key| is_on(key, &scan.user_git.entries) == Some(true)) {
        set(environment, key.into(), "false".into());
        if is_on(key, &scan.own_git.entries) != Some(false) {
            config += &format!("[{} = true\n", key.replace('.', "]\n"));
        }
    }
    match scan.own_git.git_dirs.last().filter(|_| !config.is_empty()) {
        Some(common_dir) => include(environment, common_dir, &files.temp.join(".gitconfig-signing"), &config),
        None => Ok(()),
    }
}

/// Writes `config` to `file`, which holds for `git_dir` and for the submodules and worktrees in it.
fn include(environment: &mut Variables, git_dir: &Path, file: &Path, config: &str) -> Result<()> {
    fs::write(file, config).context(|| format!("cannot write {}", file.display()))?;
    for pattern in [escaped(git_dir), [&escaped(git_dir)[..], b"/"].concat()] {
        include_where(environment, &pattern, file);
    }
    Ok(())
}

pub(super) fn include_where(environment: &mut Variables, git_dirs: &[u8], file: &Path) {
    set(environment, OsString::from_vec([b"includeIf.gitdir:", git_dirs, b".path"].concat()), file.into());
}

fn set(environment: &mut Variables, key: OsString, value: OsString) {
    let count = environment.get(OsStr::new("GIT_CONFIG_COUNT")).and_then(|text| text.to_str()?.parse().ok());
    let count: u32 = count.unwrap_or(0);
    environment.insert(format!("GIT_CONFIG_KEY_{count}").into(), key);
    environment.insert(format!("GIT_CONFIG_VALUE_{count}").into(), value);
    environment.insert("GIT_CONFIG_COUNT".into(), count.saturating_add(1).to_string().into());
}

/// As a value in git's config.
pub(super) fn quoted(text: impl AsRef<OsStr>) -> String {
    format!("\"{}\"", text.as_ref().to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

/// As a pattern of git's.
pub(super) fn escaped(path: &Path) -> Vec<u8> {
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
