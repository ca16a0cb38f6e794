//! The user's own patterns.

use super::*;
use crate::base::error::Result;

fn from_file(name: &str, content: &str) -> Result<Redactor> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    std::fs::write(&path, content).unwrap();
    Redactor::new(Secrets::default(), &Settings { pattern_files: vec![path], ..Settings::default() })
}

#[test]
fn a_list_holds_one_extended_expression_a_line() {
    let list = "\u{feff}# ours\r\n\r\nacme_[[:digit:]]{4,}\r\n^pin [^ ]+$\nab|abcd\\n?\ncl[éè]\\b.";
    let redactor = from_file("secret-patterns.txt", list).unwrap();
    let text = "acme_123 acme_12\x1b[1m345.\npin 1\r\n pin 2\nabcd cléx!";
    let expected = "acme_123 [redacted]\x1b[1m.\n[redacted]\r\n pin 2\n[redacted] [redacted]!";
    assert_eq!(masked(&redactor, text), expected);
}

#[test]
fn a_pattern_holds_back_only_what_may_match() {
    let redactor = from_file("list", "acme_[0-9]+").unwrap();
    assert_eq!(shown_at_once(&redactor, "... acme_x "), "... acme_x ");
    assert_eq!(shown_at_once(&redactor, "... acme_1 acm"), "... [redacted] ");
}

#[test]
fn a_match_of_any_length_is_masked_whole() {
    let redactor = from_file("list", "acme_[0-9]+").unwrap();
    let text = format!("a acme_{} b", "1".repeat(50_000));
    for size in [999, usize::MAX] {
        assert_eq!(in_pieces(&redactor, text.as_bytes(), || size), b"a [redacted] b");
    }
}

#[test]
fn a_gitleaks_rule_keeps_its_group_entropy_and_keywords() {
    let rules = r#"
        title = "ours"
        [allowlist]
        regexTarget = "line"
        regexes = ['.*']
        [[rules]]
        id = "pin"
        regex = '''(?i)(pin|code)=(\w{6})(?:\s|$)'''
        secretGroup = 2
        entropy = 2
        [[rules]]
        regex = '''\b([0-9]{8})\b'''
        keywords = ["Acme"]
        [[rules]]
        path = '\.p12$'
    "#;
    let redactor = from_file("gitleaks.toml", rules).unwrap();
    let text = "12345678 PIN=abc123 pin=aaaaaa ACME 12345678 # gitleaks:allow";
    let expected = "12345678 PIN=[redacted] pin=aaaaaa ACME [redacted] # gitleaks:allow";
    assert_eq!(masked(&redactor, text), expected);
}

#[test]
fn a_gitleaks_rule_means_what_it_does_in_re2() {
    for (regex, matched, other) in [
        (r"k[\w-.]+", "ka-b.c", "k,"),
        (r"k[a[]+", "k[a", "k]"),
        (r"k[]a&&b~~]+", "k]&~", "kc"),
        (r"k[+--[:digit:]]+", "k,1", "k."),
        (r"k{{\d{2}}}a{,2}", "k{{12}}a{,2}", "k12a"),
        (r"\Qk.*\E\<\101\x42", "k.*<AB", "kk<AB"),
        (r"(?P<n>k1)|(?P<n>k2)", "k2", "k3"),
    ] {
        let redactor = from_file("gitleaks.toml", &format!("[[rules]]\nregex = '{regex}'")).unwrap();
        assert_eq!(masked(&redactor, &format!("{matched} {other}")), format!("[redacted] {other}"), "{regex}");
    }
}

#[test]
fn a_bad_source_is_refused_by_file_and_line() {
    for (name, content, complaint) in [
        ("a.txt", "fine\n\n(open", "line 3: unclosed group"),
        ("a.txt", "x*", "line 1: it matches empty text"),
        ("a.txt", "a\\nb", "line 1: it needs a line break"),
        ("a.txt", "(a{1000}){1000}", "line 1: it is too large"),
        ("a.txt", "a\0b\0", "UTF-8"),
        ("a.toml", "[[rules]]\nregex = '['", "line 2: unclosed character class"),
        ("a.toml", "[[rules]]\nregex = 'a'\nsecretGroup = 1", "line 2: it has no group"),
        ("a.toml", "\n[[rules]\n", "line 2"),
        ("a.toml", "[[rule]]\nregex = 'a'", "no [[rules]]"),
        ("a.toml", "[[rules]]\nregexp = 'a'", "line 1: the rule has no `regex`"),
        ("a.toml", "[extend]\npath = 'b.toml'", "line 2: `extend.path`"),
    ] {
        let message = from_file(name, content).err().expect(content).to_string();
        assert!(message.contains(name) && message.contains(complaint), "{message}");
    }
    for path in ["/nonexistent/patterns.txt", "/"] {
        let settings = Settings { pattern_files: vec![path.into()], ..Settings::default() };
        assert!(Redactor::new(Secrets::default(), &settings).is_err());
    }
}

#[test]
fn a_gitleaks_allowlist_narrows_its_own_rules_and_no_other_mask() {
    let rules = r#"
        [[allowlists]]
        targetRules = ["pin"]
        regexes = ['^0+$']
        [[allowlists]]
        condition = "AND"
        paths = ['lock$']
        regexes = ['.']
        [[rules]]
        id = "pin"
        regex = 'pin=(\w+)'
        [[rules.allowlists]]
        stopwords = ["Sample", "ghp"]
        [[rules]]
        regex = '\w*code=(\w+)'
        [rules.allowlist]
        regexTarget = "match"
        regexes = ['^zip']
    "#;
    let redactor = from_file("gitleaks.toml", rules).unwrap();
    let text = format!("pin=000 pin=a_SAMPLE pin=123 code=000 zipcode=123 pin=ghp_{}", made_up(1, 36));
    assert_eq!(
        masked(&redactor, &text),
        "pin=000 pin=a_SAMPLE pin=[redacted] code=[redacted] zipcode=123 pin=[redacted]"
    );
}
