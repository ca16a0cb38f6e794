//! Chunks, pauses and long input.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    shapes::{CONTEXTS, HARMLESS, tokens},
    *,
};

#[test]
fn any_chunking_gives_the_same_output() {
    let values = [made_up(1, 8), made_up(2, 40), made_up(3, 150), "ab".repeat(20), "a 'b'\nc/d e".into()];
    let patterns = ["acme_[0-9]+", "^x.{3,9}y$", r"\bq(a|ab)*c\b"].map(String::from).into();
    let settings = Settings { emails: true, patterns, ..Settings::default() };
    let known = secrets(&values.each_ref().map(String::as_str));
    let redactors = [Redactor::new(known.clone(), &settings).unwrap(), Redactor::with_defaults(known)];

    let mut parts = tokens(&mut Rng::with_seed(0));
    parts.retain(|token| token.len() < 200);
    parts.extend(CONTEXTS.iter().map(|context| context.replace('V', &made_up(4, 70))));
    parts.extend(HARMLESS.iter().map(|&text| text.to_owned()));
    for value in values.iter().cycle().take(30) {
        let encoded = STANDARD.encode("-".repeat(parts.len() % 60) + value);
        parts.extend([value.clone(), wrapped(&encoded, 64, "\n"), key_block("PRIVATE KEY", "\n")]);
    }
    parts.extend(["acme_123", "\nx1234y\n", "qababc", "me@example.org"].map(String::from));
    let glue = ["", "", " ", "\n", "\r\n", "...", "\"", "\\", "\x1b[0m", "\x1b[", "=", "-"];

    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let mut input = Vec::new();
        while input.len() < 18_000 {
            let part = parts[rng.usize(..parts.len())].as_bytes();
            let (front, back) = part.split_at(rng.usize(..=part.len()));
            let glue = glue[rng.usize(..glue.len())].as_bytes();
            let choices = [[front, back, glue], [front, glue, back], [front, glue, b""], [back, glue, b""]];
            input.extend(choices[rng.usize(..4)].concat());
        }
        let redactor = &redactors[seed as usize % 2];
        let whole = in_pieces(redactor, &input, || usize::MAX);
        for largest in [2, 50, 5000] {
            let pieces = in_pieces(redactor, &input, || rng.usize(..=largest));
            let same = whole.iter().zip(&pieces).take_while(|(a, b)| a == b).count();
            let around = |bytes: &[u8]| {
                bytes[same.saturating_sub(150)..]
                    .iter()
                    .take(300)
                    .copied()
                    .collect::<Vec<_>>()
                    .escape_ascii()
                    .to_string()
            };
            assert_eq!(around(&pieces), around(&whole), "seed {seed}");
        }
    }
}

#[test]
fn a_value_is_masked_while_its_name_may_still_open_an_element() {
    let (redactor, secret) = (Redactor::with_defaults(secrets(&[])), made_up(1, 24));
    for text in ["<--token V and more", "<password=\"V\" id=1>other</password>", "<token: V <", "<token a=b>V</token>"]
    {
        let input = text.replace('V', &secret);
        for size in [1, 7, usize::MAX] {
            let output = String::from_utf8(in_pieces(&redactor, input.as_bytes(), || size)).unwrap();
            assert_eq!(output, text.replace('V', "[redacted]"), "in pieces of {size}");
        }
    }
}

#[test]
fn progress_prompts_and_whole_lines_show_at_once() {
    let values: Vec<_> = (0..20).map(|seed| format!("{}.{}", made_up(seed, 30), made_up(!seed, 15))).collect();
    let redactor = knowing(&values.iter().map(String::as_str).collect::<Vec<_>>());
    let digest = "3".repeat(64) + "\n";
    for text in
        [".", "...", "Password: ", "Token:", "Continue? [y/N] ", "$ ", "50%\r", "a\n", "ready\x1b[0m\n", &digest]
    {
        assert_eq!(shown_at_once(&redactor, text), text);
    }
    for word in ["Loading", "done", "yes", "hello", "password"] {
        assert_eq!(shown_at_once(&knowing(&[]), word), word);
    }
}

#[test]
fn what_may_become_a_secret_is_held_until_it_cannot() {
    let mut stream = knowing(&["hunter2"]).stream();
    assert_eq!(stream.push(b"a hunt").as_bytes(), b"a ");
    assert_eq!(stream.push(b"! hunte").as_bytes(), b"hunt! ");
    assert_eq!(stream.finish().as_bytes(), b"hunte");
}

#[test]
fn no_input_is_held_without_bound() {
    let settings = Settings { emails: true, patterns: vec!["b+c".into()], ..Settings::default() };
    let redactor = Redactor::new(secrets(&["hunter2"]), &settings).unwrap();
    let starts = ["hunt", "\x1b[", "eyJ", "password=", "a://b:", "a@", "-----BEGIN "];
    for (start, filler) in starts.into_iter().flat_map(|s| ["b", "1", " ", "\x1b[0m"].map(|f| (s, f))) {
        let mut stream = redactor.stream();
        let input = start.to_owned() + &filler.repeat(40_000 / filler.len());
        let shown = stream.push(input.as_bytes()).as_bytes().len();
        let held = stream.finish().as_bytes().len();
        assert!(shown > 0 && held <= 16 << 10, "{start:?} {filler:?}: {held}");
    }
}
