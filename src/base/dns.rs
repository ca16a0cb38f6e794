//! Just enough of RFC 1035 to read a question and to answer it with one IPv4 address.

use std::net::Ipv4Addr;

const HEADER_BYTES: usize = 12;
const LONGEST_NAME: usize = 255;
const IS_REPLY: u8 = 0x80;
const OPCODE: u8 = 0x78;
const RECURSION_DESIRED: u8 = 0x01;
const RECURSION_AVAILABLE: u8 = 0x80;
const INTERNET: [u8; 2] = [0, 1];
const SECONDS_TO_LIVE: u32 = 60;

pub(crate) struct Question<'a> {
    /// The header and the question, which a reply repeats.
    start: &'a [u8],
    /// A byte that is not text, or a dot inside a label, is a `?`, which no host's name has.
    pub name: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Ipv4,
    Ipv6,
    Other,
}

pub(crate) enum Answer {
    Address(Ipv4Addr),
    /// The name has no record of that kind.
    Nothing,
    NoSuchName,
    Failure,
}

impl<'a> Question<'a> {
    /// `None` unless it is a plain query with one question.
    pub(crate) fn parse(message: &'a [u8]) -> Option<Self> {
        let (header, mut rest) = message.split_at_checked(HEADER_BYTES)?;
        if header[2] & (IS_REPLY | OPCODE) != 0 || header[4..6] != [0, 1] {
            return None;
        }
        let mut labels = Vec::new();
        loop {
            // A greater length is a pointer, and there is nothing before a question to point to.
            let (&length @ 0..64, after) = rest.split_first()? else { return None };
            let (label, after) = after.split_at_checked(length.into())?;
            rest = after;
            if message.len() - rest.len() > HEADER_BYTES + LONGEST_NAME {
                return None;
            } else if label.is_empty() {
                break;
            }
            let letter = |&byte: &u8| if byte.is_ascii_graphic() && byte != b'.' { char::from(byte) } else { '?' };
            labels.push(label.iter().map(letter).collect::<String>());
        }
        let (fields, rest) = rest.split_at_checked(4)?;
        let kind = match fields {
            [0, 1, 0, 1] => Kind::Ipv4,
            [0, 28, 0, 1] => Kind::Ipv6,
            _ => Kind::Other,
        };
        Some(Self { start: &message[..message.len() - rest.len()], name: labels.join(".").to_ascii_lowercase(), kind })
    }

    pub(crate) fn reply(&self, answer: &Answer) -> Vec<u8> {
        let (code, records) = match answer {
            Answer::Address(_) => (0, 1),
            Answer::Nothing => (0, 0),
            Answer::Failure => (2, 0),
            Answer::NoSuchName => (3, 0),
        };
        let mut reply = self.start.to_vec();
        reply[2] = IS_REPLY | reply[2] & RECURSION_DESIRED;
        reply[3] = RECURSION_AVAILABLE | code;
        reply[6..HEADER_BYTES].copy_from_slice(&[0, records, 0, 0, 0, 0]);
        if let Answer::Address(address) = answer {
            let (same_name, kind, length) = ([0xc0, HEADER_BYTES as u8], [0, 1], [0, 4]);
            reply.extend([same_name, kind, INTERNET].concat());
            reply.extend(SECONDS_TO_LIVE.to_be_bytes());
            reply.extend(length);
            reply.extend(address.octets());
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] =
        b"\xab\xcd\x01\x20\0\x01\0\0\0\0\0\x01\x02DB\x04test\0\0\x01\0\x01\0\0\x29\x04\xd0\0\0\0\0\0\0";

    #[test]
    fn a_reply_repeats_the_question_and_drops_the_extensions() {
        let question = Question::parse(QUERY).unwrap();
        assert_eq!((question.name.as_str(), question.kind), ("db.test", Kind::Ipv4));
        assert_eq!(
            question.reply(&Answer::Address([198, 18, 0, 1].into())),
            b"\xab\xcd\x81\x80\0\x01\0\x01\0\0\0\0\x02DB\x04test\0\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc6\x12\0\x01"
        );
        assert_eq!(
            question.reply(&Answer::NoSuchName),
            b"\xab\xcd\x81\x83\0\x01\0\0\0\0\0\0\x02DB\x04test\0\0\x01\0\x01"
        );
    }

    #[test]
    fn a_dot_inside_a_label_does_not_make_a_granted_name() {
        let query = [&QUERY[..HEADER_BYTES], b"\x07db.test\0\0\x01\0\x01"].concat();
        assert_eq!(Question::parse(&query).unwrap().name, "db?test");
    }

    #[test]
    fn any_damage_gives_no_reply_or_a_short_one_that_is_no_query() {
        let (mut random, mut replies) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut query =
                [&QUERY[..HEADER_BYTES], &b"\x05label".repeat(random.usize(..50)), &QUERY[HEADER_BYTES..]].concat();
            let at = random.usize(..query.len());
            query[at] = random.u8(..);
            query.truncate(query.len() - random.usize(..20));
            if let Some(question) = Question::parse(&query) {
                let reply = question.reply(&Answer::Address(Ipv4Addr::LOCALHOST));
                assert!(reply.len() <= 512 && Question::parse(&reply).is_none());
                replies += 1;
            }
        }
        assert!((1000..19_000).contains(&replies), "{replies}");
    }
}
