//! The job summary: one table, with a note wherever a run was out of the ordinary.

use super::{Entry, complaint, text::markdown};
use crate::policy::result::RunResult;

const MAX_LISTED: usize = 30;

/// At most `room` bytes.
pub(super) fn summary(entries: &[Entry], room: usize) -> String {
    let whole = table(entries, notes);
    if whole.len() <= room {
        return whole;
    }
    let short = table(entries, |_| "The notes did not fit; <code>palisade audit show</code> has them.".into());
    if short.len() <= room { short } else { String::new() }
}

fn table(entries: &[Entry], notes: fn(&RunResult) -> String) -> String {
    let mut page =
        String::from("\n| Palisade | Status | Exit code | Duration | auditHash | Notes |\n|---|---|---|---|---|---|\n");
    for entry in entries {
        let result = entry.result.as_ref();
        let hash = result.and_then(|result| result.audit_hash.as_deref()).map_or("-".into(), markdown);
        let (name, cells) = (markdown(&entry.name), entry.cells().join(" | "));
        page += &format!("| {name} | {cells} | {hash} | {} |\n", result.map(notes).unwrap_or_default());
    }
    page
}

fn notes(result: &RunResult) -> String {
    let mut denials = Vec::new();
    for denial in &result.denials {
        let mut text = format!("{} {}", markdown(&denial.operation), markdown(&denial.target));
        if let Some(fix) = &denial.suggestion {
            text += &format!(" (allow it with {})", markdown(fix));
        }
        denials.push(text);
    }
    let mut differences = Vec::new();
    for difference in &result.differences {
        let cure = difference.suggestion.as_ref().map(|flags| format!(" (cure it with {})", markdown(flags)));
        differences.push(format!("{} {}{}", difference.kind, markdown(&difference.target), cure.unwrap_or_default()));
    }
    let spans = |texts: &[String]| texts.iter().map(|text| markdown(text)).collect();
    let lists = [
        ("Reason", complaint(result).map(markdown).into_iter().collect()),
        ("Gaps", gaps(result)),
        ("Denials", denials),
        ("Changed protected files", spans(&result.changed)),
        ("Differences", differences),
        ("Variables with stand-ins", spans(&result.stand_ins.variables)),
        ("Files with stand-ins", spans(&result.stand_ins.files)),
        ("Withheld variables", spans(&result.withheld.variables)),
        ("Withheld files", spans(&result.withheld.files)),
    ];
    let mut notes = Vec::new();
    if !result.sandbox.mode.confines() {
        notes.push(format!("Not confined: the sandbox mode is {}", result.sandbox.mode));
    }
    for (title, mut items) in lists {
        if items.len() > MAX_LISTED {
            let more = items.split_off(MAX_LISTED).len();
            items.push(format!("and {more} more"));
        }
        if !items.is_empty() {
            notes.push(format!("{title}: {}", items.join(", ")));
        }
    }
    notes.join("<br>")
}

/// Neighbours that share a reason give it once.
fn gaps(result: &RunResult) -> Vec<String> {
    let (mut texts, mut gaps) = (Vec::new(), result.sandbox.gaps().peekable());
    while let Some((protection, held)) = gaps.next() {
        let mut text = format!("{protection} {}", held.state);
        if let Some(reason) = &held.reason
            && gaps.peek().is_none_or(|(_, next)| next.reason != held.reason)
        {
            text += &format!(" ({})", markdown(reason));
        }
        texts.push(text);
    }
    texts
}
