//! Which names announce a secret, and which values are too ordinary to be one.

/// What a name says of its value.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Named {
    /// Such as `STRIPE_KEY`, but many keys only look things up.
    AnyKey,
    Token,
    Authorization,
    /// Chosen by a person, so it may be a plain word.
    Password,
}

/// A shorter value turns up in ordinary output by chance, and masking it there would reveal it.
pub(super) const SHORTEST: usize = 6;

/// A word that ends in one of these names a secret, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[(&str, Named)] = &[
    ("password", Named::Password),
    ("passwd", Named::Password),
    ("passphrase", Named::Password),
    ("sshpass", Named::Password),
    ("authorization", Named::Authorization),
    ("token", Named::Token),
    ("secret", Named::Token),
    ("credential", Named::Token),
    ("credentials", Named::Token),
    ("apikey", Named::Token),
    ("accesskey", Named::Token),
    ("secretkey", Named::Token),
    ("privatekey", Named::Token),
];
/// A name that ends in one of these tells about a secret, and does not hold it.
const DESCRIPTIONS: &str = "file files path dir directory url uri endpoint host port sock name \
    names id ids arn type kind mode method format prefix suffix header field length len size \
    count limit max min timeout ttl lifetime expiry expires expiration at in seconds enabled \
    required policy provider providers helper command cmd stdin fd env var source store backend \
    user username email issuer audience scope scopes version algorithm regex pattern prompt \
    label error usage index ref location region re chars class hint message text";
/// After one of these, `key` is certainly a secret.
const SECRET_KEYS: &str = "api access secret private signing encryption auth license master \
    account client app subscription shared admin deploy service";
/// After one of these, `key` is a lookup key or a public one.
const PLAIN_KEYS: &str = "cache public pub publishable primary foreign sort partition hash range \
    config gpg host lookup map dict object row group unique idempotency restore project \
    routing meta index s3 lock parent shard search order dedup translation";
const PLACEHOLDERS: &str = "none null nil true false undefined unknown empty unset default \
    enabled disabled required optional always include string secret password passwd pass pwd token \
    example changeme placeholder redacted hidden masked filtered postgres postgresql mariadb \
    mongodb rabbitmq localhost testing development production x-oauth-basic";

pub(super) fn listed(list: &str, word: &[u8]) -> bool {
    list.as_bytes().split(|&byte| byte == b' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

/// The words of a name in any style: `API_KEY`, `api-key`, `apiKey`. Numbers are left out.
pub(super) fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.split(|byte| !byte.is_ascii_alphanumeric())
        .flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())))
        .filter(|word| !word.iter().all(u8::is_ascii_digit))
}

fn by_ending(word: &[u8]) -> Option<Named> {
    let word = &word[..word.iter().rposition(u8::is_ascii_alphabetic)? + 1];
    let ends_in =
        |ending: &str| word[word.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes());
    SECRET_ENDINGS.iter().find(|(ending, _)| ends_in(ending)).map(|&(_, named)| named)
}

pub(super) fn classify(name: &[u8]) -> Option<Named> {
    let mut words = words(name);
    let first = words.next()?;
    let (mut named, mut last, mut last_is_telling) = (by_ending(first), first, true);
    for word in words {
        let this = match word.eq_ignore_ascii_case(b"key") {
            true if listed(SECRET_KEYS, last) => Some(Named::Token),
            true if !listed(PLAIN_KEYS, last) => Some(Named::AnyKey),
            _ => by_ending(word),
        };
        (named, last, last_is_telling) = (named.max(this), word, this.is_some());
    }
    // These short words count only at the end of a longer name: `DB_PASS`, but not `PWD`.
    if !last_is_telling && listed("pass pwd pw", last) {
        named = Some(Named::Password);
    } else if !last_is_telling && listed("auth pat jwt cookie webhook creds secrets", last) {
        named = named.max(Some(Named::Token));
    }
    named.filter(|_| (last_is_telling || !listed(DESCRIPTIONS, last)) && !listed("no max min num jobserver", first))
}

/// Whether a variable, flag or field of this name is expected to hold a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    classify(name.as_bytes()).is_some()
}

/// Whether a value is a word such as `postgres` or `changeme`.
pub(super) fn is_stock_word(value: &[u8]) -> bool {
    value.len() < 16 && listed(PLACEHOLDERS, value)
}

/// Whether a value under a secret's name is a placeholder, a reference or a path.
pub(super) fn is_ordinary(value: &[u8]) -> bool {
    let is_name = |name: &[u8]| {
        name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_')
            || name.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'_')
    };
    match value {
        [b'$', b'{' | b'(', ..] | [b'%', b'('] | [b'%', b's'] | [b'{', b'{', ..] => true,
        [b'<', .., b'>'] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] => true,
        [b'$', name @ ..] | [b'{', name @ .., b'}'] | [b'%', name @ .., b'%'] => is_name(name),
        [b'[', word @ .., b']'] => listed(PLACEHOLDERS, word),
        // Base64 can start with a slash too, but not with a directory's kind of name.
        [b'/', path @ ..] => {
            let top = path.split(|&byte| byte == b'/').next().unwrap_or(path);
            top.len() > 2 && top.iter().all(|b| b.is_ascii_lowercase() || b"._-".contains(b))
        }
        _ => value.iter().all(|byte| b"*xX.".contains(byte)) || is_stock_word(value),
    }
}

/// Whether a login is one that manuals and test cases use, such as `u:p`, `foo:bar` or `user1:pass%20word`.
pub(super) fn is_example_login(user: &[u8], password: &[u8]) -> bool {
    const USERS: &str = "user username usr name login myuser testuser foo test";
    const PASSWORDS: &str = "pass password passwd pwd pw word secret token my your mypass mypassword testpass \
        testpassword foo bar baz qux test example dummy fake xxx yyy";
    // A test's id may repeat the login, so that `password` is all of `p@host-u:p`.
    let first = password.split(|&byte| byte == b'@').next().unwrap_or(password);
    let password = if password.ends_with(&[user, b":", first].concat()) { first } else { password };
    let is_stock = |list, text: &[u8]| {
        let decoded: Vec<u8> = percent_encoding::percent_decode(text).collect();
        let mut words = decoded.split(|byte| byte.is_ascii_punctuation() || *byte == b' ');
        words.clone().count() <= 3
            && words.all(|word| match word {
                [] | [_] => true,
                [stem @ .., b'0'..=b'9'] => stem.len() == 1 || listed(list, stem),
                _ => listed(list, word),
            })
    };
    is_stock(PASSWORDS, password) || (is_stock(USERS, user) && listed("p@ss p%40ss 123 1234 abc abc123 xyz", password))
}

pub(super) fn is_mixed(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic)
}

/// Whether a value is a quantity, as in `TOKEN_BUDGET=100000`. A password may be a PIN.
pub(super) fn is_quantity(value: &[u8], named: Named) -> bool {
    let digits = match value {
        [b'0', b'x', digits @ ..] | [digits @ .., b'i' | b'u', b'3', b'2'] => digits,
        _ => value,
    };
    named != Named::Password && digits.len() < 12 && digits.iter().all(u8::is_ascii_digit)
}

/// Whether digits and letter cases alternate as in generated text, more often than in names.
pub(super) fn is_random(value: &[u8]) -> bool {
    let changes = value.windows(2).filter(|pair| {
        let (a, b) = (pair[0], pair[1]);
        (a.is_ascii_lowercase() && b.is_ascii_uppercase())
            || (a.is_ascii_alphabetic() && b.is_ascii_digit())
            || (a.is_ascii_digit() && b.is_ascii_alphabetic())
    });
    let per_change = if value.iter().any(u8::is_ascii_digit) { 5 } else { 4 };
    changes.count() >= (value.len() / per_change).max(4)
}

/// Whether a value is a label or a message, such as `access_token` or `Password is required`.
pub(super) fn talks_of_secrets(value: &[u8]) -> bool {
    let is_topic = |word| by_ending(word).is_some() || listed("key required invalid must", word);
    words(value).count() <= 4 && words(value).any(is_topic) && value.len() < 24
        || value.contains(&b' ') && words(value).any(is_topic)
}
