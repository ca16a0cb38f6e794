//! The one dialect of globs, which is that of `.gitignore`. Only the words of a `run` string follow bash's.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::error::{Error, Result, bail};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];
const MOST_LISTINGS: usize = 100_000;

/// Lines as a `.gitignore` has them, for relative paths.
pub(crate) struct Globs(Gitignore);

impl Globs {
    /// A line that is no pattern matches nothing.
    pub(crate) fn lenient(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut builder = GitignoreBuilder::new("");
        for line in lines {
            let _ = builder.add_line(None, line.as_ref());
        }
        Self(builder.build().unwrap_or_else(|_| Gitignore::empty()))
    }

    /// One pattern, in which a first `#` or `!` is an ordinary letter.
    pub(crate) fn one(pattern: &str) -> Result<Self> {
        let line = if pattern.starts_with(['#', '!']) { format!("\\{pattern}") } else { pattern.into() };
        let mut builder = GitignoreBuilder::new("");
        match builder.allow_unclosed_class(false).add_line(None, &line).and_then(|builder| builder.build()) {
            Ok(compiled) => Ok(Self(compiled)),
            Err(ignore::Error::Glob { err, .. }) => Err(Error::new(err)),
            Err(other) => Err(Error::new(other.to_string())),
        }
    }

    pub(crate) fn match_file(&self, path: &Path) -> bool {
        self.0.matched(path, false).is_ignore()
    }

    /// Whether `path` matches, or lies in a directory that does.
    pub(crate) fn cover(&self, path: &Path, is_dir: bool) -> bool {
        self.0.matched_path_or_any_parents(path, is_dir).is_ignore()
    }
}

pub(crate) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(SPECIAL)
}

/// A pattern that matches just this text.
pub(crate) fn escape(text: &str) -> String {
    let mut pattern = String::new();
    for (at, letter) in text.char_indices() {
        let is_at_an_end = at == 0 || at + 1 == text.len();
        match letter {
            '\\' => pattern += "\\\\",
            '!' if at == 0 => pattern += "\\!",
            '*' | '?' | '[' | ']' | '{' | '}' => pattern.extend(['[', letter, ']']),
            ' ' if is_at_an_end || text[at..].starts_with(" #") => pattern += "[ ]",
            _ => pattern.push(letter),
        }
    }
    pattern
}

pub(crate) fn is_listed(patterns: &[impl AsRef<str>], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern.as_ref(), name))
}

/// For one name, of a file, a program or a variable.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    if pattern.contains(['[', '{', '\\']) {
        return Globs::one(pattern).is_ok_and(|glob| glob.match_file(name.as_ref()));
    }
    matches_stars(pattern, name)
}

/// For a pattern with only `*` and `?`. Every start tries hundreds of these, which would be slow to compile.
fn matches_stars(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    // What follows the last `*`, and where in the name to try it next.
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, name, retry) {
            ([], [], _) => return true,
            ([b'*', rest @ ..], ..) => (pattern, retry) = (rest, Some((rest, name))),
            ([wanted, rest @ ..], [found, more @ ..], _) if wanted == found || *wanted == b'?' => {
                (pattern, name) = (rest, more)
            }
            (.., Some((after_star, [_, later @ ..]))) => {
                (pattern, name, retry) = (after_star, later, Some((after_star, later)))
            }
            _ => return false,
        }
    }
}

/// What `pattern` matches on the disk, starting at `base`. Past its first wildcard, no link is followed.
pub(crate) fn expand(base: &Path, pattern: &Path) -> Result<Vec<PathBuf>> {
    let names: Vec<_> = pattern.iter().map(|name| name.to_string_lossy()).collect();
    let plain = names.iter().take_while(|name| !has_wildcard(name)).count();
    let start = base.join(PathBuf::from_iter(pattern.iter().take(plain)));
    if plain == names.len() {
        return Ok(Vec::from_iter(start.symlink_metadata().map(|_| start)));
    }
    let (mut found, mut waiting, mut listings) = (Vec::new(), vec![(start, &names[plain..])], 0);
    while let Some((directory, names)) = waiting.pop() {
        listings += 1;
        if listings > MOST_LISTINGS {
            bail!("`{}` looks into over 100,000 directories; narrow it", pattern.display());
        }
        let is_any_depth = names.len() > 1 && names[0] == "**";
        let Some((wanted, rest)) = names[usize::from(is_any_depth)..].split_first() else { continue };
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let fits = matches(wanted, &entry.file_name().to_string_lossy());
            if fits && rest.is_empty() {
                found.push(entry.path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if fits {
                    waiting.push((entry.path(), rest));
                }
                if is_any_depth {
                    waiting.push((entry.path(), names));
                }
            }
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_text(random: &mut fastrand::Rng, letters: &str, longest: usize) -> String {
        let letters: Vec<_> = letters.chars().collect();
        (0..random.usize(1..=longest)).map(|_| letters[random.usize(..letters.len())]).collect()
    }

    #[test]
    fn the_quick_matcher_agrees_with_the_crate() {
        let (mut random, mut matched) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300 {
            let pattern = random_text(&mut random, "ab#!*?", 5);
            let glob = Globs::one(&pattern).unwrap();
            for _ in 0..20 {
                let name = random_text(&mut random, "ab#!", 5);
                assert_eq!(matches(&pattern, &name), glob.match_file(name.as_ref()), "{pattern} {name}");
                matched += usize::from(matches(&pattern, &name));
            }
        }
        assert!(matched > 300, "{matched}");
    }

    #[test]
    fn an_escaped_name_matches_itself() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let name = random_text(&mut random, "a*?[]{}\\!# ", 6);
            assert!(matches(&escape(&name), &name), "{name:?}");
            assert!(!matches(&escape(&name), &format!("{name}a")), "{name:?}");
        }
    }
}
