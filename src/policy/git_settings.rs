//! Which of git's settings are known to run no program.

use std::collections::BTreeSet;

use crate::base::git_config::{Entry, parse};

/// By section. Any other setting may run something, or may in a later git.
const HARMLESS: [(&str, &str); 13] = [
    ("core", "repositoryformatversion filemode bare logallrefupdates symlinks ignorecase precomposeunicode autocrlf"),
    ("core", "eol safecrlf quotepath sparsecheckout sparsecheckoutcone untrackedcache compression abbrev"),
    ("user", "name email useconfigonly"),
    ("branch", "merge rebase description autosetupmerge autosetuprebase vscode-merge-base gh-merge-base"),
    ("remote", "fetch tagopt prune promisor partialclonefilter gh-resolved"),
    ("extensions", "objectformat refstorage"),
    ("init", "defaultbranch"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote followtags"),
    ("gc", "auto autodetach"),
    ("receive", "denycurrentbranch denydeletes denynonfastforwards"),
    ("submodule", "active"),
    ("lfs", "repositoryformatversion"),
];
const HARMLESS_SECTIONS: [&str; 4] = ["advice", "color", "rerere", "status"];

/// Whether the config `new` differs from `old` only in settings that run no program.
pub(crate) fn runs_nothing_new(old: &[u8], new: &[u8]) -> bool {
    let (Ok(old), Ok(new)) = (parse(old), parse(new)) else { return false };
    let remotes: BTreeSet<_> = new.iter().filter_map(remote_of).collect();
    let is_harmless = |entry: &Entry| match entry.section_and_name() {
        // What is no remote's name is taken for a path, and a push there runs that repository's hooks.
        ("branch", "remote" | "pushremote") => entry.value == "." || remotes.iter().any(|name| entry.value == *name),
        ("remote" | "submodule", "url") => is_on_a_server(&entry.value.to_string_lossy()),
        _ => is_harmless(entry),
    };
    // A remote that exists keeps its address, so that the user's next push goes where it did.
    let old_remotes: BTreeSet<_> = old.iter().filter_map(remote_of).collect();
    let redirects =
        |entry: &Entry| remote_of(entry).is_some_and(|name| old_remotes.contains(name)) && !old.contains(entry);
    let mut guarded_before = old.iter().filter(|entry| !is_harmless(entry) && !names_a_remote(entry));
    let mut guarded_now = new.iter().filter(|entry| !is_harmless(entry) && !names_a_remote(entry));
    let adds_no_path = new.iter().all(|entry| !names_a_remote(entry) || is_harmless(entry) || old.contains(entry));
    adds_no_path && !new.iter().any(redirects) && guarded_before.by_ref().eq(guarded_now.by_ref())
}

/// Whether the setting is harmless whatever its value.
pub(crate) fn is_harmless(entry: &Entry) -> bool {
    let (section, name) = entry.section_and_name();
    let switches_off =
        matches!(&*entry.key, "commit.gpgsign" | "tag.gpgsign" | "core.fsmonitor") && entry.value == "false";
    let is_listed = |(known, names): &(&str, &str)| *known == section && names.split(' ').any(|known| known == name);
    switches_off || HARMLESS_SECTIONS.contains(&section) || HARMLESS.iter().any(is_listed)
}

/// Removing such a setting is harmless too.
pub(crate) fn names_a_remote(entry: &Entry) -> bool {
    matches!(entry.section_and_name(), ("branch", "remote" | "pushremote") | ("remote" | "submodule", "url"))
}

fn remote_of(entry: &Entry) -> Option<&str> {
    entry.key.strip_prefix("remote.")?.strip_suffix(".url")
}

fn is_on_a_server(url: &str) -> bool {
    let starts_with_a_host = |text: &str| text.starts_with(|letter: char| letter.is_ascii_alphanumeric());
    match (url.split_once("://"), url.split_once(':')) {
        (Some((scheme, rest)), _) => ["https", "http", "ssh", "git"].contains(&scheme) && starts_with_a_host(rest),
        (None, Some((host, path))) => starts_with_a_host(host) && !host.contains('/') && !path.starts_with(':'),
        (None, None) => false,
    }
}
