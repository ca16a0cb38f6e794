//! What git says of the checkout: what the reviewer may not read, and the change that it is to judge.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::spec::MAX_SPEC_BYTES;
use crate::{
    base::{
        error::{Context, Result, bail},
        files::try_read_start,
        glob::Globs,
    },
    run::{Deadline, confined_git},
    scan::Scan,
    toolchain::profile::BuiltIn,
};

/// All that git ignores in the checkouts, but for installed packages.
pub(super) fn ignored(checkouts: &[PathBuf], deadline: &Deadline) -> Result<Vec<PathBuf>> {
    let dependencies = Globs::lenient(BuiltIn::named("base")?.load()?.dependencies);
    let mut found = Vec::new();
    for root in checkouts {
        let words = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let listing = confined_git(root, &words, &[], deadline)?;
        let mut names = names(&listing).peekable();
        while let Some(name) = names.next() {
            // Git also lists a directory that holds nothing but ignored files, and then those.
            if names.peek().is_some_and(|next| next.starts_with(name)) {
                continue;
            }
            let name = name.components().as_path();
            let path = root.join(name);
            if !dependencies.cover(name, path.is_dir()) && !path.join("pyvenv.cfg").is_file() {
                found.push(path);
            }
        }
    }
    Ok(found)
}

pub(super) struct Change {
    pub patch: String,
    /// The untracked files that the patch only names, since they hold secrets.
    pub withheld: Vec<PathBuf>,
}

/// The change since `base` parted from this branch, with what is not committed yet.
pub(super) fn change(root: &Path, base: &str, scan: &Scan, deadline: &Deadline) -> Result<Change> {
    let git = |words: &[&str]| confined_git(root, words, &[], deadline);
    let start = git(&["merge-base", "--end-of-options", base, "HEAD"])
        .context(|| format!("--base {base} names no commit that HEAD comes from; fetch it with its history"))?;
    let start = String::from_utf8_lossy(&start).trim().to_owned();
    let is_hidden = |name: &Path| scan.hidden.iter().any(|(path, _)| root.join(name).starts_with(path));
    let diff = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=dirty"];
    let changed = git(&[&diff[..], &["-z", "--name-only", "--no-renames", &start, "--"]].concat())?;
    let untracked = git(&["ls-files", "-z", "--others", "--exclude-standard"])?;
    let is_secret =
        |name: &Path| scan.secret_files.iter().any(|it| it.path == root.join(name) && it.may_hold_a_secret());
    let (withheld, untracked): (Vec<_>, Vec<_>) = names(&untracked).partition(|name| is_secret(name));
    if let Some(name) = names(&changed).chain(untracked.iter().copied()).find(|name| is_hidden(name)) {
        bail!(
            "the reviewer would not receive {}, which has changed and is hidden; pass --unhide for it",
            name.display()
        );
    }

    // With `--text`, no attribute can keep a file's lines out.
    let whole = git(&[&diff[..], &["--text", &start, "--"]].concat())?;
    let mut starts: Vec<_> = memchr::memmem::find_iter(&whole, b"\ndiff --git ").map(|at| at + 1).collect();
    starts = [&[0], &starts[..], &[whole.len()]].concat();
    let mut patch: String = starts.windows(2).map(|range| as_text(&whole[range[0]..range[1]])).collect();
    for name in untracked {
        if patch.len() as u64 <= MAX_SPEC_BYTES {
            patch += &as_new(root, name).context(|| format!("cannot read {}", name.display()))?;
        }
    }
    if patch.is_empty() {
        let but = withheld.first().map(|name| format!(" but {}, which holds secrets", name.display()));
        bail!("nothing has changed since {base}{}", but.unwrap_or_default());
    }
    for name in &withheld {
        patch += &format!("new file {:?}\n(it holds secrets, and git does not ignore it)\n", name.to_string_lossy());
    }
    if patch.len() as u64 > MAX_SPEC_BYTES {
        bail!(
            "the change is larger than {MAX_SPEC_BYTES} bytes, so the reviewer would not receive it; review it in parts"
        );
    }
    Ok(Change { patch, withheld: withheld.into_iter().map(Path::to_owned).collect() })
}

/// An untracked file's part of the patch.
fn as_new(root: &Path, name: &Path) -> io::Result<String> {
    let (path, name) = (root.join(name), name.to_string_lossy());
    let found = path.symlink_metadata()?;
    if found.is_symlink() {
        return Ok(format!("new link {name:?}\n+{:?}\n", path.read_link()?.to_string_lossy()));
    }
    // Git lists a directory only if it is a repository, and would add it as one.
    if found.is_dir() {
        return Ok(format!("new submodule {name:?}\n"));
    }
    let mut part = format!("new file {name:?}\n").into_bytes();
    for line in try_read_start(&path, MAX_SPEC_BYTES + 1)?.split_inclusive(|byte| *byte == b'\n') {
        part.extend([b"+", line].concat());
    }
    Ok(as_text(&part) + "\n")
}

/// Of a binary file, only the first line of its patch, which names it.
fn as_text(patch: &[u8]) -> String {
    let text = String::from_utf8_lossy(patch);
    // A script can hold a few such bytes, and must not get out of the review by them.
    let odd = text.chars().filter(|letter| matches!(*letter, '\0' | char::REPLACEMENT_CHARACTER)).count();
    if text.contains('\0') && odd > patch.len() / 10 {
        return format!("{}\n(a binary file)\n", text.lines().next().unwrap_or_default());
    }
    text.replace('\0', "\\0")
}

fn names(listing: &[u8]) -> impl Iterator<Item = &Path> {
    listing.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(|name| Path::new(OsStr::from_bytes(name)))
}
