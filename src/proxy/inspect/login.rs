//! Puts a credential's value where a request authenticates with its stand-in, and refuses any other credential.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper::{
    header::{self, HeaderValue},
    http::request::Parts,
};
use memchr::memmem;

use super::{refusal::Refusal, rules::parameters};
use crate::{policy::listed, proxy::Credential, redact};

/// A header authenticates if its name ends in one of these words,
const ENDINGS: &str = "authorization authentication auth token key apikey secret password credential credentials jwt";
/// unless that comes after one of these.
const HARMLESS: &str =
    "idempotency websocket cache partition routing surrogate public csrf xsrf page continuation lock";
const OTHER_HEADERS: [&str; 2] = ["cookie", "x-jfrog-art-api"];
const PARAMETERS: &str =
    "access_token private_token oauth_token auth_token job_token api_key api-key apikey client_secret";
/// In a download, these are as likely to name a file or to sign its link.
const PARAMETERS_OF_UPLOADS: &str = "key token";
/// Of a scheme such as `Bearer`, and of a password that only fills its place, such as `x-oauth-basic`.
const LONGEST_WORD: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Channel {
    /// TLS, or this machine's loopback.
    Private,
    Exposed,
}

/// `credentials` are those of the request's host.
pub(super) fn put_in(head: &mut Parts, credentials: &[Arc<Credential>], channel: Channel) -> Result<(), Refusal> {
    for (name, value) in parameters(head) {
        let authenticates =
            listed(PARAMETERS, &name) || (listed(PARAMETERS_OF_UPLOADS, &name) && !head.method.is_safe());
        if authenticates && !value.is_empty() && held_as(&value, credentials).is_none() {
            return Err(Refusal::OtherCredential(format!("the parameter {name}")));
        }
    }
    // Only the trailers that this announces are sent on.
    head.headers.remove(header::TRAILER);
    for (name, value) in head.headers.iter_mut().filter(|(name, _)| authenticates(name.as_str())) {
        if value.is_empty() {
            continue;
        }
        let other = || Refusal::OtherCredential(format!("the header {name}"));
        let (credential, real) = real_header(value.as_bytes(), credentials).ok_or_else(other)?;
        if channel == Channel::Exposed {
            return Err(Refusal::Exposed(credential.name.clone()));
        }
        *value = HeaderValue::from_bytes(&real).map_err(|_| other())?;
    }
    Ok(())
}

/// The name of a credential whose stand-in is still in the head, where the server will not know it.
pub(super) fn misplaced<'a>(head: &Parts, credentials: &'a [Arc<Credential>]) -> Option<&'a str> {
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let texts = || head.headers.values().map(HeaderValue::as_bytes).chain([target.as_bytes()]);
    let left = credentials.iter().find(|it| texts().any(|text| memmem::find(text, &it.stand_in).is_some()));
    left.map(|credential| credential.name.as_str())
}

/// `header` is a name in lower case.
pub(crate) fn authenticates(header: &str) -> bool {
    let mut words = header.rsplit(['-', '_']);
    let (last, before) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    (listed(ENDINGS, last) && !listed(HARMLESS, before)) || OTHER_HEADERS.contains(&header)
}

/// The header with the real value, if it is a stand-in and nothing else: bare, after a scheme, or as a Basic login.
fn real_header<'a>(header: &[u8], credentials: &'a [Arc<Credential>]) -> Option<(&'a Credential, Vec<u8>)> {
    if let Some(credential) = held_as(header, credentials) {
        return Some((credential, credential.value.clone()));
    }
    let (scheme, rest) = split_once(header, b' ')?;
    if scheme.len() > LONGEST_WORD || !scheme.iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'-') {
        return None;
    }
    let rest = rest.trim_ascii_start();
    for (before, after) in [(&b""[..], &b""[..]), (b"token=", b""), (b"token=\"", b"\"")] {
        let inside = rest.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        if let Some(credential) = inside.and_then(|inside| held_as(inside, credentials)) {
            return Some((credential, [scheme, b" ", before, &credential.value, after].concat()));
        }
    }
    let login = STANDARD.decode(rest).ok().filter(|_| scheme.eq_ignore_ascii_case(b"basic"))?;
    let (credential, login) = real_login(&login, credentials)?;
    Some((credential, [scheme, b" ", STANDARD.encode(login).as_bytes()].concat()))
}

/// Servers take a token as the user or as the password, so the half that is no stand-in must not be one.
fn real_login<'a>(login: &[u8], credentials: &'a [Arc<Credential>]) -> Option<(&'a Credential, Vec<u8>)> {
    if let Some(credential) = held_as(login, credentials) {
        return Some((credential, credential.value.clone()));
    }
    let (user, password) = split_once(login, b':')?;
    let (credential, user, password) = match (held_as(user, credentials), held_as(password, credentials)) {
        (Some(user), Some(password)) => (password, &user.value[..], &password.value[..]),
        (Some(user), None) if password.len() <= LONGEST_WORD => (user, &user.value[..], password),
        (None, Some(password)) if user.len() <= LONGEST_WORD || redact::token_prefix(user) == 0 => {
            (password, user, &password.value[..])
        }
        _ => return None,
    };
    Some((credential, [user, b":", password].concat()))
}

fn held_as<'a>(text: &[u8], credentials: &'a [Arc<Credential>]) -> Option<&'a Credential> {
    credentials.iter().map(Arc::as_ref).find(|credential| credential.stand_in == text)
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, bytes).map(|at| (&bytes[..at], &bytes[at + 1..]))
}
