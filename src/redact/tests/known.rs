//! Known values, in every spelling.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};

use super::*;

#[test]
fn a_value_is_masked_wherever_it_stands() {
    for length in [6, 15, 16, 17, 40, 64, 65, 113, 1000] {
        let s = made_up(1, length);
        let text = format!("{s} a{s}b\n{s}");
        assert_eq!(masked(&knowing(&[&s]), &text), "[redacted] a[redacted]b\n[redacted]");
    }
}

#[test]
fn base64_is_masked_at_every_alignment_and_line_break() {
    let s = made_up(2, 20) + "???>>>~~~" + &made_up(3, 12);
    let redactor = knowing(&[&s]);
    for plain in [s.clone(), format!("{s}\n")] {
        assert_eq!(masked(&redactor, &(STANDARD.encode(plain) + "\n")), "[redacted]\n");
    }
    for lead in 0..62 {
        let plain = format!("{}{s} and what follows it", "~".repeat(lead));
        for (encoded, columns, separator) in [
            (STANDARD.encode(&plain), 76, "\n"),
            (STANDARD.encode(&plain), 64, "\r\n"),
            (URL_SAFE_NO_PAD.encode(&plain), 64, "\n    "),
        ] {
            let (first, last) = ((lead * 8).div_ceil(6), (lead + s.len()) * 8 / 6);
            let output = masked(&redactor, &wrapped(&encoded, columns, separator));
            // Up to three more characters go with it at the end of a line.
            let expected = |extra| format!("{}[redacted]{}", &encoded[..first], &encoded[last + extra..]);
            assert!((0..4).map(expected).any(|text| text == output.replace(separator, "")), "{output}");
        }
    }
}

#[test]
fn escaped_spellings_are_masked() {
    let redactor = knowing(&["a b/'\"$é<&z9"]);
    for spelling in [
        "6120622f272224c3a93c267a39",
        "6120622F272224C3A93C267A39",
        "a%20b%2F%27%22%24%C3%A9%3C%26z9",
        "a%20b%2f%27%22%24%c3%a9%3c%26z9",
        "a%20b/%27%22%24%C3%A9%3C%26z9",
        "a%20b%2F'%22%24%C3%A9%3C%26z9",
        "a+b%2F%27%22%24%C3%A9%3C%26z9",
        r#"a b/'\"$é<&z9"#,
        r#"a b/'\"$\u00e9<&z9"#,
        r#"a b\/'\"$\u00e9<&z9"#,
        r#"a b/'\"$é\u003c\u0026z9"#,
        r#"a b/'\\\"$é<&z9"#,
        r#"a b/'\''"$é<&z9"#,
        r#"a b/'"'"'"$é<&z9"#,
        r#"a b/'\"\$é<&z9"#,
        r#"a\ b/\'\"\$é\<\&z9"#,
        r#"a b/\'"$é<&z9"#,
        "a b/'&quot;$é&lt;&amp;z9",
    ] {
        assert_eq!(masked(&redactor, &format!("({spelling})")), "([redacted])", "{spelling}");
    }
}

#[test]
fn a_multi_line_value_is_masked_however_its_lines_are_joined() {
    let lines = [made_up(4, 30), made_up(5, 30), made_up(6, 5)];
    let redactor = knowing(&[&lines.join("\n")]);
    for separator in ["\n", "\r\n", " ", "\\n"] {
        assert_eq!(masked(&redactor, &lines.join(separator)), "[redacted]", "{separator:?}");
    }
    assert_eq!(masked(&redactor, &format!("> {}\n", lines[1])), "> [redacted]\n");
}

#[test]
fn a_json_value_hides_its_fields_and_not_its_syntax() {
    let s = made_up(7, 12);
    let redactor = knowing(&[&format!("{{\n  \"kind\": \"user\",\n  \"client_secret\": \"{s}\"\n}}")]);
    assert_eq!(masked(&redactor, &format!("{{\n}}\nuser {s}")), "{\n}\nuser [redacted]");
}

#[test]
fn a_value_cut_short_is_masked_as_far_as_it_goes() {
    let s = made_up(8, 200);
    let redactor = knowing(&[&s]);
    for kept in 16..200 {
        let text = format!("'{}...{}'", &s[..kept], &s[200 - kept..]);
        assert_eq!(masked(&redactor, &text), "'[redacted]...[redacted]'", "{kept}");
    }
    let too_short = format!("{}...{}", &s[..15], &s[185..]);
    assert_eq!(masked(&redactor, &too_short), too_short);
}

#[test]
fn overlapping_values_leave_no_tail() {
    let s = made_up(9, 30);
    let redactor = knowing(&[&s[..10], &s[..12], &s[8..20], &s[19..], "ababab"]);
    assert_eq!(masked(&redactor, &format!("{s} abababab {}", &s[..10])), ["[redacted]"; 3].join(" "));
}

#[test]
fn colour_codes_hide_nothing_and_are_kept() {
    let s = made_up(10, 20);
    let text = format!("\x1b[1m{}\x1b[01;31m\x1b[K{}\x1b(B\x1b[m{}\x1b[0m.", &s[..1], &s[1..9], &s[9..]);
    let expected = "\x1b[1m[redacted]\x1b[01;31m\x1b[K\x1b(B\x1b[m\x1b[0m.";
    assert_eq!(masked(&knowing(&[&s]), &text), expected);
    let title = format!("\x1b]0;{s}\x07");
    assert_eq!(masked(&knowing(&[&s]), &title), "\x1b]0;[redacted]\x07");
}

#[test]
fn the_marker_can_be_changed_and_is_counted() {
    let settings = Settings { marker: Some("<REDACTED>".into()), ..Settings::default() };
    let mut stream = Redactor::new(secrets(&["hunter2"]), &settings).unwrap().stream();
    assert_eq!(stream.push(b"hunter2, hunter2\n").as_bytes(), b"<REDACTED>, <REDACTED>\n");
    assert_eq!(stream.count(), 2);
}
