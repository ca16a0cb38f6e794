//! Masks a credential's value in what its host sends back. No length changes, so a reply streams as it is framed.

use super::range::{self, Wanted};
use hyper::StatusCode;
use std::{
    ops::Range,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use http_body_util::BodyExt;
use hyper::{
    Response,
    body::{Body, Bytes, Frame, Incoming},
    header::{self, HeaderMap, HeaderValue},
};
use memchr::memmem::Finder;

use crate::{
    proxy::{
        Credential,
        http::{Reply, drop_hop_by_hop},
    },
    redact,
};

type OnEcho = Box<dyn Fn() + Send>;

pub(super) struct Echoes {
    /// Each way to write a value, and what takes its place.
    spellings: Vec<(Finder<'static>, Vec<u8>)>,
    /// The bytes that can be part of one.
    alphabet: [bool; 256],
    longest: usize,
}

impl Echoes {
    pub(super) fn of(credentials: &[Arc<Credential>]) -> Self {
        let mut echoes = Self { spellings: Vec::new(), alphabet: [false; 256], longest: 0 };
        for byte in (0..=u8::MAX).filter(|byte| byte.is_ascii_alphanumeric() || b"-_.~+/=%\\".contains(byte)) {
            echoes.alphabet[usize::from(byte)] = true;
        }
        for credential in credentials {
            for spelling in redact::spellings_of(&credential.value) {
                let mask =
                    if spelling == credential.value { credential.stand_in.clone() } else { vec![b'*'; spelling.len()] };
                for byte in &spelling {
                    echoes.alphabet[usize::from(*byte)] = true;
                }
                echoes.longest = echoes.longest.max(spelling.len());
                echoes.spellings.push((Finder::new(&spelling).into_owned(), mask));
            }
        }
        echoes
    }

    /// True if there was something to mask.
    fn mask(&self, text: &mut [u8]) -> bool {
        let mut found = false;
        for (finder, mask) in &self.spellings {
            let mut start = 0;
            while let Some(offset) = finder.find(&text[start..]) {
                start += offset + mask.len();
                text[start - mask.len()..start].copy_from_slice(mask);
                found = true;
            }
        }
        found
    }

    /// Masks `held` and `more`, and returns all but the end, where a value may have begun. That end is chosen by its
    /// kind of character: holding back just a real beginning would tell the command that it had guessed one.
    pub(super) fn pass(&self, held: &mut Vec<u8>, more: &[u8], on_echo: &dyn Fn()) -> Vec<u8> {
        let mut text = [held, more].concat();
        if self.mask(&mut text) {
            on_echo();
        }
        let open = text.iter().rev().take(self.longest).take_while(|byte| self.alphabet[usize::from(**byte)]).count();
        *held = text.split_off(text.len() - open);
        text
    }
}

/// A value could not be found in a compressed reply. Returns the part that the client wants, if not the whole.
pub(super) fn ask_for_plain_reply(headers: &mut HeaderMap, echoes: &Echoes) -> Option<Wanted> {
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    range::widen(headers, echoes.longest as u64)
}

/// A new reply, since the server's also carries its reason phrase and its spelling of each header's name.
pub(super) fn masked(
    response: Response<Incoming>,
    wanted: Option<Wanted>,
    echoes: Arc<Echoes>,
    on_echo: OnEcho,
) -> Result<Reply, &'static str> {
    let (mut head, body) = response.into_parts();
    let is_only = |name, coding: &str| {
        head.headers.get_all(name).iter().all(|it| it.as_bytes().eq_ignore_ascii_case(coding.as_bytes()))
    };
    let is_plain = is_only(header::CONTENT_ENCODING, "identity") && is_only(header::TRANSFER_ENCODING, "chunked");
    if !is_plain && !body.is_end_stream() {
        return Err("the server compressed its reply unasked, so that cannot be checked for the credential");
    }
    drop_hop_by_hop(&mut head.headers);
    let mut part = 0..u64::MAX;
    if head.status == StatusCode::PARTIAL_CONTENT {
        let narrowed = wanted.and_then(|wanted| wanted.narrow(&mut head.headers, echoes.longest as u64));
        part = narrowed
            .ok_or("the server sent another part than it was asked for, which cannot be checked for the credential")?;
        if part.is_empty() {
            head.status = StatusCode::RANGE_NOT_SATISFIABLE;
        }
    }
    let mut headers = HeaderMap::new();
    for (name, value) in &head.headers {
        // A session's cookie is as good as the credential that earned it.
        let is_dropped = [header::SET_COOKIE, header::TRAILER].contains(name);
        let (name_bytes, mut bytes) = (name.as_str().as_bytes(), value.as_bytes().to_vec());
        let is_named_so = echoes.spellings.iter().any(|(finder, _)| {
            name_bytes.windows(finder.needle().len()).any(|part| part.eq_ignore_ascii_case(finder.needle()))
        });
        if echoes.mask(&mut bytes) || is_named_so {
            on_echo();
        }
        if let Ok(value) = HeaderValue::from_bytes(&bytes)
            && !is_dropped
            && !is_named_so
        {
            headers.append(name, value);
        }
    }
    let mut reply = Response::new(Masked { body, part, held: Vec::new(), echoes, on_echo }.boxed_unsync());
    (*reply.status_mut(), *reply.headers_mut()) = (head.status, headers);
    Ok(reply)
}

struct Masked {
    body: Incoming,
    /// Which of the bytes to come are passed on.
    part: Range<u64>,
    held: Vec<u8>,
    echoes: Arc<Echoes>,
    on_echo: OnEcho,
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, part, held, echoes, on_echo } = self.get_mut();
        loop {
            let mut text = match ready!(Pin::new(&mut *body).poll_frame(task)?).map(Frame::into_data) {
                Some(Ok(data)) => echoes.pass(held, &data, on_echo),
                // Trailers are dropped.
                Some(Err(_)) => continue,
                None if held.is_empty() => return Poll::Ready(None),
                None => std::mem::take(held),
            };
            if body.is_end_stream() {
                text.append(held);
            }
            let length = text.len() as u64;
            let text = Bytes::from(text).slice(part.start.min(length) as usize..part.end.min(length) as usize);
            *part = part.start.saturating_sub(length)..part.end.saturating_sub(length);
            if !text.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(text))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.held.is_empty()
    }
}
