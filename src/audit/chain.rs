//! The end of every line: its number, the hash of the line before, and its own hash.
//!
//! A line ends `,"seq":N,"prev":"HEX","hash":"HEX"}`, and `hash` is the SHA-256 of every byte
//! before `,"hash":`. So the chain is checked on bytes, with no canonical form of JSON, and a
//! writer needs only the last few bytes of the log.

use memchr::memmem;

use crate::base::store::digest;

const SEQ: &str = ",\"seq\":";
const PREV: &str = ",\"prev\":\"";
const HASH: &str = ",\"hash\":\"";
const HEX_LEN: usize = 64;

/// More than the longest ending that [`Link::parse`] accepts.
pub(super) const MAX_ENDING: usize = 256;

/// A record's place in the chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Link {
    pub seq: u64,
    pub prev: String,
    pub hash: String,
}

impl Link {
    /// What the first record follows.
    pub(super) fn origin() -> Self {
        Self { seq: 0, prev: String::new(), hash: "0".repeat(HEX_LEN) }
    }

    /// Makes the JSON object `body` the line after this one, newline included.
    pub(super) fn seal(&self, body: &str) -> (String, Self) {
        let (seq, prev) = (self.seq.saturating_add(1), self.hash.clone());
        let fields = body.strip_suffix('}').unwrap_or(body);
        let hashed = format!("{fields}{SEQ}{seq}{PREV}{prev}\"");
        let hash = digest(hashed.as_bytes());
        (format!("{hashed}{HASH}{hash}\"}}\n"), Self { seq, prev, hash })
    }

    /// Reads the ending of a line, or of any piece of one that includes the ending.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let ending = &line[line.len().saturating_sub(MAX_ENDING)..];
        let ending = str::from_utf8(&ending[memmem::rfind(ending, SEQ.as_bytes())?..]).ok()?;
        let (seq, rest) = ending.strip_prefix(SEQ)?.split_once(PREV)?;
        let (prev, hash) = rest.strip_suffix("\"}")?.split_once(HASH)?;
        let prev = prev.strip_suffix('"').filter(|prev| is_hash(prev) && is_hash(hash))?;
        Some(Self { seq: seq.parse().ok()?, prev: prev.into(), hash: hash.into() })
    }

    /// Whether `line`, which this was parsed from, still has the hash that it states.
    pub(super) fn matches(&self, line: &[u8]) -> bool {
        let hashed = line.len() - (HASH.len() + HEX_LEN + "\"}".len());
        digest(&line[..hashed]) == self.hash
    }
}

pub(crate) fn is_hash(text: &str) -> bool {
    text.len() == HEX_LEN && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
