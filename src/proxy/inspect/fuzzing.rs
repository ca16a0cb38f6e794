//! What must hold for any request to an inspected host, and for any reply.

use std::sync::{Arc, LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper::{Method, Request, http::request::Parts};
use memchr::memmem;

use super::{
    echo::Echoes,
    git,
    login::{self, Channel},
    rules::{self, Download},
    terms::Uploads,
};
use crate::{policy::hosts::Destination, proxy::Credential};

pub(super) const VALUE: &str = "real/Value+0123456789";
pub(super) const STAND_IN: &str = "heldStandIn9876543210";

static CREDENTIALS: LazyLock<[Arc<Credential>; 1]> = LazyLock::new(|| {
    [Arc::new(Credential { name: "TOKEN".into(), hosts: Vec::new(), value: VALUE.into(), stand_in: STAND_IN.into() })]
});
static ECHOES: LazyLock<Echoes> = LazyLock::new(|| Echoes::of(&*CREDENTIALS));

/// The rules of `--fetch` and `--credential`. The input is `METHOD TARGET`, headers, an empty line and a body.
#[cfg_attr(not(fuzzing), allow(unreachable_pub))]
pub fn inspection(data: &[u8]) {
    replies_are_masked_however_they_are_cut(data);
    let Some((head, body)) = parse(data) else { return };
    only_downloads_pass(head.clone(), body);
    if !holds_value(&head) {
        the_value_only_authenticates(&head);
    }
}

pub(super) fn parse(data: &[u8]) -> Option<(Parts, &[u8])> {
    let (head, body) = memmem::find(data, b"\n\n").map_or((data, &[][..]), |at| (&data[..at], &data[at + 2..]));
    let mut lines = str::from_utf8(head).ok()?.split('\n');
    let (method, target) = lines.next()?.split_once(' ')?;
    let mut request = Request::builder().method(method).uri(target);
    for line in lines.take(100) {
        let (name, value) = line.split_once(':')?;
        request = request.header(name, value.trim());
    }
    Some((request.body(()).ok()?.into_parts().0, body))
}

pub(super) fn destination() -> Destination {
    Destination::parse("a.test", 443).expect("a host")
}

pub(super) fn with_value(head: &Parts, channel: Channel) -> Option<Parts> {
    let mut head = head.clone();
    login::put_in(&mut head, &*CREDENTIALS, channel).ok().map(|()| head)
}

fn only_downloads_pass(mut head: Parts, body: &[u8]) {
    let Ok(download) = rules::judge(&head, &destination(), Uploads::Refused) else { return };
    assert!(head.uri.path().starts_with('/') && head.uri.to_string().len() < 2 * rules::LONGEST_TARGET);
    let hosts = head.headers.get_all("host").iter().map(|host| host.to_str().expect("text"));
    for host in hosts.chain(head.uri.authority().map(|authority| authority.as_str())) {
        let host = host.to_lowercase();
        let (name, port) = host.split_once(':').unwrap_or((&host, "443"));
        assert!(matches!(name, "a.test" | "a.test.") && port.parse() == Ok(443));
    }
    assert!(!head.headers.get_all("upgrade").iter().any(|offer| offer == "websocket"));
    assert!(!head.headers.contains_key("x-http-method-override"));
    match download.expect("a verdict on its kind") {
        Download::Read => {
            assert!(matches!(head.method, Method::GET | Method::HEAD));
            assert!(!head.headers.contains_key("transfer-encoding"));
            assert!(head.headers.get("content-length").is_none_or(|length| length == "0"));
        }
        Download::GitFetch => {
            let target = head.uri.path_and_query().expect("a path").as_str();
            assert!(head.method == Method::POST && target.ends_with("/git-upload-pack"));
            assert!(!target.contains(['?', ';']) && !target.contains("/../"));
            if let Ok(sent) = git::checked(&mut head.headers, body) {
                let text = String::from_utf8(sent).expect("text, and so no pack or archive");
                assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'));
                assert_eq!(head.headers["content-length"], text.len().to_string());
                assert!(!head.headers.contains_key("content-encoding"));
            }
        }
    }
}

fn the_value_only_authenticates(asked: &Parts) {
    assert!(with_value(asked, Channel::Exposed).is_none_or(|sent| !holds_value(&sent)));
    let Some(sent) = with_value(asked, Channel::Private) else { return };
    assert_eq!((&sent.method, &sent.uri), (&asked.method, &asked.uri));
    for (name, value) in &sent.headers {
        if login::authenticates(name.as_str()) {
            assert!(value.is_empty() || is_in(value.as_bytes()));
        } else {
            assert!(asked.headers.get_all(name).iter().any(|before| before == value));
        }
    }
}

fn holds_value(head: &Parts) -> bool {
    head.headers.values().any(|value| is_in(value.as_bytes()))
}

fn is_in(header: &[u8]) -> bool {
    let login = STANDARD.decode(header.rsplit(|byte| *byte == b' ').next().unwrap_or_default()).unwrap_or_default();
    [header, &login].iter().any(|text| memmem::find(text, VALUE.as_bytes()).is_some())
}

fn replies_are_masked_however_they_are_cut(data: &[u8]) {
    let (before, after) = data.split_at(data.len() / 2);
    let reply = [before, VALUE.as_bytes(), after].concat();
    for size in [1 + usize::from(data.first().copied().unwrap_or(0)) % 32, reply.len()] {
        let (mut held, mut passed) = (Vec::new(), Vec::new());
        for piece in reply.chunks(size) {
            passed.extend(ECHOES.pass(&mut held, piece, &|| ()));
            // A line is never held back, so that a stream of events flows.
            assert!(!held.contains(&b'\n'));
        }
        passed.extend(held);
        assert!(passed.len() == reply.len() && memmem::find(&passed, VALUE.as_bytes()).is_none());
    }
}
