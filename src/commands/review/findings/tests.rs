//! Whatever the reviewer replies, the findings are bounded, unique and plain.

use super::*;
use crate::redact::Secrets;

fn finding(id: &str, severity: &str, description: &str) -> Value {
    json!({ "id": id, "title": "t", "severity": severity, "category": "c", "location": "l", "description": description })
}

fn read_with(items: Vec<Value>, secrets: Secrets) -> Result<(Vec<Finding>, usize)> {
    parse(json!({ "findings": items }).to_string().as_bytes(), &Redactor::with_defaults(secrets))
}

fn read(items: Vec<Value>) -> (Vec<Finding>, usize) {
    read_with(items, Secrets::default()).unwrap()
}

#[test]
fn only_an_object_with_a_list_passes_the_gate() {
    let redactor = Redactor::with_defaults(Secrets::default());
    let (deep, padded) = ("[".repeat(100_000), format!("{{\"findings\":[]}}{}", " ".repeat(MAX_REPLY_BYTES)));
    for reply in
        ["", "[]", "null", "{}", "{\"findings\":{}}", "{\"findings\":[]} x", "{\"findings\":[1]}", &deep, &padded]
    {
        assert!(parse(reply.as_bytes(), &redactor).is_err(), "{}", fence::cut(reply, 40));
    }
    assert_eq!(parse(b"{\"findings\":[]}", &redactor), Ok((vec![], 0)));
}

#[test]
fn ids_are_ours_and_unique() {
    let ids = ["RS-001", "EXT-1", "EXT-1", "EXT-", "EXT-3", "EXT-2 ] x", "EXT-١", "EXT-123456789"];
    let (findings, _) = read(ids.map(|id| finding(id, "low", "d")).into());
    let ids: Vec<_> = findings.iter().map(|finding| &finding.id[4..]).collect();
    assert_eq!(ids, ["2", "1", "4", "5", "3", "6", "7", "8"]);
}

#[test]
fn malformed_findings_are_dropped_and_counted() {
    let (findings, dropped) = read(vec![
        finding("", "critical", "d"),
        finding("", "urgent", "d"),
        json!("text"),
        json!({ "severity": "LOW" }),
        json!({ "severity": "LOW", "title": { "a": 1 }, "description": "d" }),
        json!({ "severity": " Medium ", "title": "t", "disposition": "accepted" }),
    ]);
    let severities: Vec<_> = findings.iter().map(|finding| finding.severity).collect();
    assert_eq!((severities, dropped), (vec![Severity::Blocking, Severity::Medium], 4));
}

#[test]
fn a_flood_of_trifles_does_not_hide_what_is_grave() {
    let mut items = vec![finding("", "LOW", "d"); 250];
    items.push(finding("", "HIGH", "d"));
    let (findings, dropped) = read(items);
    assert_eq!((findings.len(), dropped, findings[199].severity), (200, 51, Severity::High));
}

#[test]
fn the_cap_counts_bytes() {
    let (findings, _) = read(vec![finding("", "LOW", &"日".repeat(5000))]);
    assert_eq!(findings[0].description, "日".repeat(MAX_FIELD_BYTES / 3));
}

#[test]
fn a_finding_is_one_line_with_nothing_invisible() {
    let (findings, _) = read(vec![finding("", "LOW", "a\u{202e}b\u{9b}c\u{2028}\0\r\n- d\te")]);
    assert_eq!(findings[0].line(), "- [EXT-1 LOW] t: abc - d e (location: l)\n");
}

#[test]
fn a_secret_is_masked_when_split_or_at_the_cap() {
    let secret: String = std::iter::repeat_with(fastrand::alphanumeric).take(24).collect();
    let (start, end) = secret.split_at(12);
    let at_cap = format!("{} {secret}", "x".repeat(MAX_FIELD_BYTES - 13));
    for text in [format!("{start}\u{200b}{end}"), format!("{start}\x1b[0m{end}"), at_cap] {
        let mut secrets = Secrets::default();
        secrets.add_value(secret.as_bytes());
        let (findings, _) = read_with(vec![finding("", "LOW", &text)], secrets).unwrap();
        assert!(!findings[0].description.contains(start));
    }
}
