//! Counts tests from the summaries that the common runners print. A line in no known form counts for nothing.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::{memchr, memrchr};

use super::counts::Counts;
use crate::base::stream::OutputStream;

/// No summary is longer, with its colours.
const LONGEST_LINE: usize = 1024;
const ESCAPE: u8 = 0x1b;

/// Each summary's first line has one of these, which no colour code splits. Their first four bytes are rare in logs.
#[rustfmt::skip]
const MARKS: [&str; 25] = [
    "ult: ", "Summary", "Tests", "No test", "Ran ", "# tests", "ℹ tests", "> Task", "ple, ", "ples, ",
    "--- ", "ok  ", "?   ", "FAIL\t", "FAIL\\t",
    "in 0", "in 1", "in 2", "in 3", "in 4", "in 5", "in 6", "in 7", "in 8", "in 9",
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(MARKS).expect("the marks are few and short")
});

/// Reads a check's output, and keeps none of it.
#[derive(Default)]
pub(crate) struct Summaries {
    counts: Counts,
    /// Each stream's unfinished line.
    lines: [Vec<u8>; 2],
    /// From unittest's `Ran N tests`, whose verdict follows.
    unittest_ran: Option<u64>,
    /// Node's totals have begun, and not ended.
    in_node_totals: bool,
    /// Go has named a test since its last package.
    go_named_a_test: bool,
    /// A runner ran tests, and did not say how many.
    has_uncounted: bool,
}

impl Summaries {
    pub(crate) fn push(&mut self, stream: OutputStream, bytes: &[u8]) {
        let mut unfinished = std::mem::take(&mut self.lines[stream as usize]);
        let mut rest = bytes;
        if let Some((first, last)) = memchr(b'\n', bytes).zip(memrchr(b'\n', bytes)) {
            unfinished.extend_from_slice(&bytes[..first.min(LONGEST_LINE + 1)]);
            self.look_at(&unfinished);
            unfinished.clear();
            self.look_through(&bytes[first + 1..=last]);
            rest = &bytes[last + 1..];
        }
        let room = (LONGEST_LINE + 1).saturating_sub(unfinished.len());
        unfinished.extend_from_slice(&rest[..rest.len().min(room)]);
        self.lines[stream as usize] = unfinished;
    }

    /// Skips from one mark to the next, so that a long log costs little.
    fn look_through(&mut self, mut lines: &[u8]) {
        loop {
            if self.unittest_ran.is_none() && !self.in_node_totals {
                let Some(mark) = FINDER.find(lines) else { return };
                lines = &lines[memrchr(b'\n', &lines[..mark.start()]).map_or(0, |end| end + 1)..];
            }
            let Some(end) = memchr(b'\n', lines) else { return };
            self.look_at(&lines[..end]);
            lines = &lines[end + 1..];
        }
    }

    /// `None` if no known runner said how many tests it ran.
    pub(crate) fn finish(&mut self) -> Option<Counts> {
        for unfinished in std::mem::take(&mut self.lines) {
            self.look_at(&unfinished);
        }
        Some(self.counts.clone()).filter(|counts| !counts.from.is_empty() && !self.has_uncounted)
    }

    #[cold]
    fn look_at(&mut self, line: &[u8]) {
        if line.len() > LONGEST_LINE {
            return;
        }
        let plain = without_colours(line);
        let Ok(line) = str::from_utf8(&plain) else { return };
        if let Some((runner, counts)) = self.read(line.trim_end()) {
            self.counts.add(runner, counts);
        }
    }

    fn read(&mut self, line: &str) -> Option<(&'static str, [u64; 3])> {
        let indented = line.trim_start();
        if let Some(rest) = line.strip_prefix("test result: ") {
            return Some(("cargo", tally(rest.split_once(". ")?.1.split("; finished").next()?, "; ")?));
        }
        if let Some(rest) = indented.strip_prefix("Summary [") {
            return Some(("nextest", tally(rest.split_once(" run: ")?.1, ", ")?));
        }
        if let Some(rest) = line.strip_prefix("Tests: ") {
            return Some(("jest", tally(rest.strip_suffix(" total")?.rsplit_once(", ").unwrap_or_default().0, ", ")?));
        }
        if let Some(rest) = line.strip_prefix("      Tests  ") {
            return Some(("vitest", if rest == "no tests" { [0; 3] } else { tally(rest, " | ")? }));
        }
        match line {
            "No tests found, exiting with code 0" => Some(("jest", [0; 3])),
            "No test files found, exiting with code 0" => Some(("vitest", [0; 3])),
            _ => (self.unittest(line).map(|counts| ("unittest", counts)))
                .or_else(|| self.node(line).map(|counts| ("node", counts)))
                .or_else(|| self.go(line).map(|counts| ("go", counts)))
                .or_else(|| self.gradle(line).map(|counts| ("gradle", counts)))
                .or_else(|| maven(line).map(|counts| ("maven", counts)))
                .or_else(|| rspec(line).map(|counts| ("rspec", counts)))
                .or_else(|| pytest(line).map(|counts| ("pytest", counts))),
        }
    }

    fn unittest(&mut self, line: &str) -> Option<[u64; 3]> {
        if let ["Ran", count, "test" | "tests", "in", _] = line.split(' ').collect::<Vec<_>>()[..] {
            self.unittest_ran = count.parse().ok();
            return None;
        }
        let (verdict, details) = line.split_once(" (").unwrap_or((line, ""));
        let ran = self.unittest_ran.take_if(|_| matches!(verdict, "OK" | "FAILED" | "NO TESTS RAN"))?;
        let (mut failed, mut skipped) = (0u64, 0);
        for (name, count) in details.trim_end_matches(')').split(", ").filter_map(|part| part.split_once('=')) {
            match name {
                "failures" | "errors" | "unexpected successes" => failed = failed.saturating_add(count.parse().ok()?),
                "skipped" => skipped = count.parse().ok()?,
                _ => {}
            }
        }
        Some([ran.saturating_sub(failed).saturating_sub(skipped), failed, skipped])
    }

    fn node(&mut self, line: &str) -> Option<[u64; 3]> {
        let (name, count) = line.strip_prefix("# ").or(line.strip_prefix("ℹ "))?.split_once(' ')?;
        self.in_node_totals &= name != "duration_ms";
        let count = count.trim().parse().ok()?;
        self.in_node_totals |= name == "tests";
        match name {
            _ if !self.in_node_totals => None,
            "pass" => Some([count, 0, 0]),
            "fail" | "cancelled" => Some([0, count, 0]),
            "skipped" | "todo" => Some([0, 0, count]),
            _ => None,
        }
    }

    /// Go names its tests only with `-v` or `-json`.
    fn go(&mut self, line: &str) -> Option<[u64; 3]> {
        if line.starts_with(r#"{"Time":"#) {
            let event: serde_json::Value = serde_json::from_str(line).ok()?;
            return self.go(event["Output"].as_str()?.trim_end());
        }
        for (start, counts) in [("--- PASS: ", [1, 0, 0]), ("--- FAIL: ", [0, 1, 0]), ("--- SKIP: ", [0, 0, 1])] {
            if line.trim_start().starts_with(start) && line.ends_with("s)") {
                self.go_named_a_test = true;
                return Some(counts);
            }
        }
        if !["ok  \t", "?   \t", "FAIL\t"].iter().any(|start| line.starts_with(start)) {
            return None;
        }
        let has_none = line.ends_with("[no tests to run]") || line.ends_with("[no test files]");
        self.has_uncounted |= !std::mem::take(&mut self.go_named_a_test) && !has_none;
        Some([0; 3])
    }

    /// Gradle counts only after a failure. Its JUnit files tell the rest.
    fn gradle(&mut self, line: &str) -> Option<[u64; 3]> {
        let task = line.strip_prefix("> Task ")?;
        let (name, state) = task.split_once(' ').unwrap_or((task, ""));
        name.ends_with(":test").then_some(())?;
        self.has_uncounted |= !matches!(state, "NO-SOURCE" | "SKIPPED");
        Some([0; 3])
    }
}

fn maven(line: &str) -> Option<[u64; 3]> {
    let text = ["[INFO] ", "[WARNING] ", "[ERROR] "].iter().find_map(|level| line.strip_prefix(level)).unwrap_or(line);
    if text != line && matches!(text, "No tests to run." | "Tests are skipped.") {
        return Some([0; 3]);
    }
    // The line of one class goes on with its time.
    let parts = text.strip_prefix("Tests run").filter(|rest| !rest.contains("Time elapsed"))?.split(", ");
    let counts: Option<Vec<u64>> = parts.map(|part| part.split_once(": ")?.1.parse().ok()).collect();
    let [ran, failures, errors, skipped, ..] = counts?[..] else { return None };
    let failed = failures.saturating_add(errors);
    Some([ran.saturating_sub(failed).saturating_sub(skipped), failed, skipped])
}

fn rspec(line: &str) -> Option<[u64; 3]> {
    let (all, rest) = line.split_once(" examples, ").or(line.split_once(" example, "))?;
    let [_, failed, skipped] = tally(rest, ", ")?;
    Some([all.parse::<u64>().ok()?.saturating_sub(failed).saturating_sub(skipped), failed, skipped])
}

fn pytest(line: &str) -> Option<[u64; 3]> {
    let (counts, time) = line.trim_matches(['=', ' ']).rsplit_once(" in ")?;
    time.split(' ').next()?.strip_suffix('s').filter(|number| number.contains('.'))?.parse::<f64>().ok()?;
    let only_collected = counts.contains(" tests collected") || counts.contains(" test collected");
    if counts == "no tests ran" || only_collected { Some([0; 3]) } else { tally(counts, ", ") }
}

/// Adds up a list such as `3 passed, 1 skipped`. `None` if a part has another form.
fn tally(list: &str, separator: &str) -> Option<[u64; 3]> {
    let mut counts = [0u64; 3];
    for part in list.split(" (").flat_map(|piece| piece.split(separator)).map(str::trim) {
        // What stands in brackets is counted elsewhere.
        if part.is_empty() || part.ends_with(')') {
            continue;
        }
        let (count, word) = part.split_once(' ')?;
        let index = match word {
            "passed" | "xpassed" | "xfailed" | "expected fail" => 0,
            "failed" | "failure" | "failures" | "error" | "errors" | "timed out" | "exec failed" => 1,
            "skipped" | "ignored" | "pending" | "todo" => 2,
            "warning" | "warnings" | "deselected" | "rerun" | "measured" | "filtered out" | "slow" | "flaky" => {
                continue;
            }
            _ if word.starts_with("subtest") || word.ends_with("outside of examples") => continue,
            _ => return None,
        };
        counts[index] = counts[index].saturating_add(count.parse().ok()?);
    }
    Some(counts)
}

/// What follows the code that `text` has the rest of.
fn after_code(text: &[u8]) -> &[u8] {
    &text[text.iter().position(u8::is_ascii_alphabetic).map_or(text.len(), |end| end + 1)..]
}

/// What a terminal would show of the line.
fn without_colours(line: &[u8]) -> Vec<u8> {
    let mut pieces =
        line.trim_ascii_end().rsplit(|byte| *byte == b'\r').next().unwrap_or(line).split(|byte| *byte == ESCAPE);
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        plain.extend_from_slice(after_code(piece));
    }
    plain
}
