//! A request for a part of a file, to a host that gets a credential.
//!
//! A value could not be found in a reply that is fetched a few bytes at a time. So the server is asked for a margin on
//! either side, which is cut off after the masking.

use std::ops::Range;

use hyper::header::{self, HeaderMap, HeaderValue};

/// What the client asked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    From { first: u64, last: Option<u64> },
    Last(u64),
}

/// Widens the request by `margin`. One for several parts becomes one for the whole, as a server may choose too.
pub(super) fn widen(headers: &mut HeaderMap, margin: u64) -> Option<Wanted> {
    headers.remove("request-range");
    let asked = headers.remove(header::RANGE)?;
    let (wanted, wider) = match asked.to_str().ok()?.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", count) => {
            let count: u64 = count.parse().ok()?;
            (Wanted::Last(count), format!("-{}", count.saturating_add(margin)))
        }
        (first, last) => {
            let first: u64 = first.parse().ok()?;
            let last: Option<u64> = if last.is_empty() { None } else { Some(last.parse().ok()?) };
            let end = last.map(|last| last.saturating_add(margin).to_string()).unwrap_or_default();
            (Wanted::From { first, last }, format!("{}-{end}", first.saturating_sub(margin)))
        }
    };
    headers.insert(header::RANGE, HeaderValue::from_str(&format!("bytes={wider}")).ok()?);
    Some(wanted)
}

impl Wanted {
    /// Rewrites the headers of the server's partial reply, and returns the bytes of its body to pass on. They are none if
    /// the file has no such part. `None` if the reply lacks the margins.
    pub(super) fn narrow(self, headers: &mut HeaderMap, margin: u64) -> Option<Range<u64>> {
        let stated = headers.get(header::CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
        let (span, size) = stated.split_once('/')?;
        let (start, last) = span.split_once('-')?;
        let (start, end, size): (u64, u64, u64) =
            (start.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?, size.parse().ok()?);
        let mut part = match self {
            Self::From { first, last } => first..last.map_or(size, |last| size.min(last.saturating_add(1))),
            Self::Last(count) => size.saturating_sub(count)..size,
        };
        // A server may send less than it was asked for.
        if end < size {
            part.end = part.end.min(end.saturating_sub(margin));
        }
        if start > part.start.saturating_sub(margin) {
            return None;
        }
        let range = if part.is_empty() { "*".into() } else { format!("{}-{}", part.start, part.end - 1) };
        headers.insert(header::CONTENT_RANGE, HeaderValue::from_str(&format!("bytes {range}/{size}")).ok()?);
        headers.insert(header::CONTENT_LENGTH, part.end.saturating_sub(part.start).into());
        Some(part.start - start..part.end.max(part.start) - start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_asked_for_with_margins_and_passed_on_without() {
        for (asked, wider, sent, passed) in [
            ("50-59", "40-69", "40-69/100", Some(("50-59/100", 10..20))),
            ("3-", "0-", "0-99/100", Some(("3-99/100", 3..100))),
            ("-5", "-15", "85-99/100", Some(("95-99/100", 10..15))),
            ("100-", "90-", "90-99/100", Some(("*/100", 10..10))),
            ("50-", "40-", "40-79/100", Some(("50-69/100", 10..30))),
            ("50-59", "40-69", "50-59/100", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(header::RANGE, format!("bytes={asked}").parse().unwrap());
            let wanted = widen(&mut headers, 10).unwrap();
            assert_eq!(headers[header::RANGE], format!("bytes={wider}"));
            headers.insert(header::CONTENT_RANGE, format!("bytes {sent}").parse().unwrap());
            assert_eq!(wanted.narrow(&mut headers, 10), passed.clone().map(|(_, bytes)| bytes), "{asked}");
            assert_eq!(headers[header::CONTENT_RANGE], format!("bytes {}", passed.map_or(sent, |(text, _)| text)));
        }
    }
}
