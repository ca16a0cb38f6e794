//! What a name says of its value, and the values that no name makes secret.

use std::ops::Range;

use super::{harmless::is_harmless, spans::path_at};
use crate::redact::names::{Named, classify, is_secret_name, is_stock_word, listed, words};

/// Frameworks put the variables with these prefixes into what they send to every browser.
const PUBLISHED: [&str; 10] = [
    "VITE_",
    "NEXT_PUBLIC_",
    "NUXT_PUBLIC_",
    "EXPO_PUBLIC_",
    "REACT_APP_",
    "VUE_APP_",
    "NG_APP_",
    "GATSBY_",
    "STORYBOOK_",
    "PUBLIC_",
];
/// Shells, desktops and runners put ids and free text under names that start with these.
const HARMLESS: &str = "HOSTNAME LS_COLORS LSCOLORS GREP_COLOR GCC_COLORS LESS PS1 PS2 PS4 PROMPT BASH_FUNC_ FZF_ \
    INVOCATION_ID MEMORY_PRESSURE_ TERM_SESSION_ID ITERM_SESSION_ID WT_ KITTY_ GNOME_ XDG_ DESKTOP_ STARSHIP_ ATUIN_ \
    GPG_KEY RUNNER_NAME RUNNER_TRACKING_ID GITHUB_ACT GITHUB_HEAD_REF GITHUB_REF GITHUB_WORKFLOW CI_COMMIT_ \
    CI_MERGE_REQUEST_ CI_PROJECT_ CI_RUNNER_ CI_JOB_NAME GITLAB_FEATURES BUILDKITE_MESSAGE BUILDKITE_BRANCH \
    BUILDKITE_BUILD_ BUILDKITE_JOB_ID CIRCLE_BRANCH CIRCLE_WORKFLOW_ GIT_AUTHOR_ GIT_COMMITTER_ GIT_REFLOG_ACTION \
    PYTEST_CURRENT_TEST npm_lifecycle_ npm_package_";
/// These end the name of a secret too, though they are too common for the masker to look for.
const SECRET_WORDS: &str = "mnemonic phrase pin passcode salt pepper sk psk pass pw smtppass";
/// After a secret's word, these make the name a setting's, as in `PASSWORD_HASH_ROUNDS`.
const SETTINGS: &str = "days hours minutes secs ms rounds iterations cost hasher strength attempts secure domain";
const COMMIT_WORDS: &str =
    "sha sha1 sha256 sha512 commit rev revision ref base head git version release tag digest checksum";
/// Images and manuals come with these passwords, and these words choose a way to log in.
const STOCK: &str = "root admin guest test mysql redis mongo minio minioadmin elastic docker yes off auto login plain \
    basic bearer jwt oauth oauth2 ldap trust";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    Secret,
    /// It has a secret's word before its last, so a number under it is a quantity, as in `TOKEN_BUDGET`.
    AboutASecret,
    Commit,
    Vouched,
    Other,
}

impl Name {
    pub(super) fn of(name: &str, vouched: Vouched) -> Self {
        let last = words(name.as_bytes()).last().unwrap_or_default();
        let is_harmless = || HARMLESS.split(' ').any(|start| name.starts_with(start));
        match classify(name.as_bytes()) {
            Some(Named::AnyKey) if is_harmless() => Self::Vouched,
            Some(_) if listed(SETTINGS, last) => Self::Other,
            Some(Named::Password) => Self::Secret,
            Some(_) if classify(&[b"a_", last].concat()).is_some() => Self::Secret,
            Some(_) => Self::AboutASecret,
            None if listed(SECRET_WORDS, last) || is_registry_login(name) => Self::Secret,
            None if name.strip_suffix(['s', 'S']).is_some_and(is_secret_name) => Self::AboutASecret,
            None if vouched == Vouched::Yes || is_harmless() => Self::Vouched,
            None if words(name.as_bytes()).any(|word| listed(COMMIT_WORDS, word)) => Self::Commit,
            None => Self::Other,
        }
    }

    pub(super) fn is_secret(self) -> bool {
        matches!(self, Self::Secret | Self::AboutASecret)
    }
}

pub(crate) fn is_published(name: &str) -> bool {
    PUBLISHED.iter().any(|prefix| name.starts_with(prefix))
}

/// Bundler keeps a login under its host's name, as in `BUNDLE_GEMS__EXAMPLE__COM`.
fn is_registry_login(name: &str) -> bool {
    let group = name.strip_prefix("BUNDLE_").and_then(|rest| rest.split_once("__"));
    group.is_some_and(|(group, _)| !listed("build local gem path mirror", group.as_bytes()))
        || ["npmAuthIdent", "auth", "_auth"].contains(&name)
}

/// Whether a value under a secret's name is a switch, a stock password, a reference or a path.
pub(super) fn is_placeholder(value: &[u8], name: Name) -> bool {
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_quantity = name == Name::AboutASecret && (1..12).contains(&digits) && value.len() - digits <= 3;
    let is_blank = value.iter().all(|byte| b"*xX.".contains(byte));
    let is_described = matches!(value, [b'<', .., b'>'] | [b'{', b'{', .., b'}', b'}']) && is_harmless(value);
    value.len() <= 2
        || is_quantity
        || is_blank
        || is_described
        || is_stock_word(value)
        || listed(STOCK, value)
        || reference_at(value, 0).is_some_and(|(_, end)| end == value.len())
        || path_at(value, 0) == Some(value.len())
}

/// The name in a `$NAME`, `${NAME}`, `$(NAME)` or `${env.NAME}` at `start`, and where that ends.
fn reference_at(text: &[u8], start: usize) -> Option<(&[u8], usize)> {
    let length = |name: &[u8], more: &[u8]| {
        name.iter().take_while(|byte| byte.is_ascii_alphanumeric() || more.contains(byte)).count()
    };
    let (name, end) = match &text[start..] {
        [b'$', b'{' | b'(', rest @ ..] => {
            let length = length(rest, b"_.");
            matches!(rest.get(length), Some(b'}' | b')')).then_some((&rest[..length], start + length + 3))?
        }
        [b'$', rest @ ..] => {
            // A password can start with a dollar sign too, but is hardly in capitals then.
            let name = &rest[..length(rest, b"_")];
            (!name.iter().any(u8::is_ascii_lowercase)).then_some((name, start + name.len() + 1))?
        }
        _ => return None,
    };
    (!name.is_empty() && is_harmless(name)).then_some((name, end))
}

/// The variables that `value` refers to, each with its place.
pub(in crate::redact) fn references(value: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    memchr::memchr_iter(b'$', value).filter_map(|at| reference_at(value, at).map(|(name, end)| (name, at..end)))
}

/// The default in a value that is all `${NAME:-default}`. It is empty for `${NAME:?message}`.
pub(super) fn default_of_reference(value: &[u8]) -> Option<Range<usize>> {
    let inside = value.strip_prefix(b"${")?.strip_suffix(b"}")?;
    let name = inside.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    let operator = 2 + name + usize::from(inside.get(name) == Some(&b':'));
    match value[operator] {
        _ if !is_harmless(&inside[..name]) => None,
        b'-' | b'=' => Some(operator + 1..value.len() - 1),
        b'?' if is_harmless(inside) => Some(0..0),
        _ => None,
    }
}

/// Whether someone has said that a name's value is plain, however random it looks. A login in it stays secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vouched {
    Yes,
    No,
}

pub(crate) fn names_a_secret(name: &str) -> bool {
    Name::of(name, Vouched::No).is_secret()
}

/// Whether `value` would be secret under a secret's name.
pub(crate) fn is_password(value: &[u8]) -> bool {
    !is_placeholder(value, Name::Secret)
}

/// The name that `key` has within `parent`. All in a table of passwords are passwords.
pub(crate) fn name_within(parent: &str, key: &str) -> String {
    if listed("secrets passwords", parent.as_bytes()) && !names_a_secret(key) {
        return format!("{key}.secret");
    }
    key.to_owned()
}
