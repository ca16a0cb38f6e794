//! Which names announce a secret, and which values are too ordinary to be one.

/// A word that ends in one of these names a secret, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "token secret password passwd passphrase apikey accesskey secretkey \
    privatekey credential credentials authorization";
/// These name a secret only as the last word after another, as in `DB_PASS`.
const SECRET_LAST_WORDS: &str = "pass pwd pw auth pat jwt cookie webhook creds tokens secrets";
/// A name that ends in one of these tells about a secret, and does not hold it.
const DESCRIPTIONS: &str = "file files path dir directory url uri endpoint host port sock name \
    names id ids arn type kind mode method format prefix suffix header field length len size \
    count limit max min timeout ttl lifetime expiry expires expiration at in seconds enabled \
    required policy provider providers helper command cmd stdin fd env var source store backend \
    user username email issuer audience scope scopes version algorithm regex pattern prompt \
    label error usage index ref location region";
/// After one of these, `key` is a lookup key or a public one.
const PLAIN_KEYS: &str = "cache public pub publishable primary foreign sort partition hash range \
    config gpg host lookup map dict object row group unique idempotency restore project \
    routing meta index s3 lock parent shard search order dedup translation";
const PLACEHOLDERS: &str = "none null nil true false undefined unknown empty unset default \
    enabled disabled required optional string secret password passwd token example changeme \
    placeholder redacted hidden masked filtered postgres postgresql mariadb mongodb rabbitmq \
    localhost testing development production x-oauth-basic";

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

/// The lower-cased words of a name in any style: `API_KEY`, `api-key`, `apiKey`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut after_lower = false;
    for letter in name.chars() {
        if after_lower && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower = letter.is_ascii_lowercase();
        spaced.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    let numbered = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit());
    spaced.split(' ').filter(|word| !numbered(word)).map(str::to_owned).collect()
}

/// Whether a variable, flag or field of this name is expected to hold a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let Some((last, before)) = words.split_last() else { return false };
    let names_secret = |word: &String| SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end));
    let secret_key = |pair: &[String]| pair[1] == "key" && !listed(PLAIN_KEYS, &pair[0]);
    (words.iter().any(names_secret)
        || words.windows(2).any(secret_key)
        || (!before.is_empty() && listed(SECRET_LAST_WORDS, last)))
        && !listed(DESCRIPTIONS, last)
        && !listed("no max min num", &words[0])
}

/// Whether a value under a secret's name is a stand-in, a reference or a path.
pub(super) fn is_ordinary(value: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(value) else { return false };
    let is_reference = ["${", "$(", "{{", "%("].iter().any(|open| text.starts_with(open))
        || text.strip_prefix('$').is_some_and(is_variable_name)
        || (text.starts_with('<') && text.ends_with('>'));
    is_reference
        || is_path(text)
        || listed(PLACEHOLDERS, text.trim_matches(['[', ']']))
        || value.iter().all(|byte| b"*xX.".contains(byte))
}

fn is_variable_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        || text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// Base64 can start with a slash too, but its first part is not a plain lower-case word.
fn is_path(text: &str) -> bool {
    let top = text.strip_prefix('/').and_then(|rest| rest.split('/').next());
    ["./", "../", "~/"].iter().any(|start| text.starts_with(start))
        || top.is_some_and(|top| {
            top.len() > 2 && top.bytes().all(|b| b.is_ascii_lowercase() || b"._-".contains(&b))
        })
}
