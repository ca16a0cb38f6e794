//! Counts the tests in a JUnit report.

use xmlparser::{Token, Tokenizer};

const PASSED: usize = 0;
const FAILED: usize = 1;
const SKIPPED: usize = 2;

/// How many passed, failed and were skipped. `None` if `bytes` are no whole JUnit report.
pub(crate) fn count_junit(bytes: &[u8]) -> Option<[u64; 3]> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let (mut counts, mut is_open, mut depth) = (None, false, 0u32);
    for token in Tokenizer::from(&*text) {
        match (token.ok()?, &mut counts) {
            (Token::ElementStart { local, .. }, None) => {
                matches!(local.as_str(), "testsuites" | "testsuite").then_some(())?;
                (counts, depth) = (Some([0u64; 3]), 1);
            }
            (Token::ElementStart { local, .. }, Some(counts)) => {
                depth += 1;
                match local.as_str() {
                    "testcase" => (counts[PASSED], is_open) = (counts[PASSED] + 1, true),
                    name @ ("failure" | "error" | "skipped") if std::mem::take(&mut is_open) => {
                        counts[PASSED] -= 1;
                        counts[if name == "skipped" { SKIPPED } else { FAILED }] += 1;
                    }
                    _ => {}
                }
            }
            (Token::ElementEnd { end, .. }, _) if end != xmlparser::ElementEnd::Open => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    counts.filter(|_| depth == 0)
}
