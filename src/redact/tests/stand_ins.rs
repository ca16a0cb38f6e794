//! The shape of a stand-in, what it tells, and that it is not masked.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};

use super::*;
use crate::redact::{Source, StandIns};

fn stand_in(workspace: &str, name: &str, value: &str) -> String {
    String::from_utf8(StandIns::new(workspace.as_ref()).pin(&Source::Variable, name, value.as_bytes())).unwrap()
}

#[test]
fn it_keeps_the_shape_and_none_of_the_secret() {
    for (public, secret, kept) in [
        ("ghp_", made_up(1, 36), ""),
        ("sk-ant-api03-", format!("X{}", made_up(2, 90)), ""),
        ("acme_live_", made_up(3, 24), ""),
        ("AKIA", made_up(4, 16).to_uppercase(), ""),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.", made_up(5, 43), ""),
        ("0x", "4f1c9a7be03d5c2816e9f0a4b7d3c5e1".into(), ""),
        ("", "abcdef01-2345-6789-abcd-ef0123456789".into(), "-"),
        ("", format!("12345678:{}", made_up(6, 35)), ":"),
        ("", "correct-horse-battery-staple-and-more".into(), ""),
        ("", "p@ss!w0rd:é".into(), ":"),
    ] {
        let value = format!("{public}{secret}");
        let stand_ins: Vec<_> = (0..40).map(|number| stand_in(&format!("/w{number}"), "A", &value)).collect();
        for (at, byte) in value.bytes().enumerate() {
            let is_kept = stand_ins.iter().all(|stand_in| stand_in.as_bytes()[at] == byte);
            let is_in_the_mark =
                stand_ins[0].to_lowercase().find("palisade").is_some_and(|it| (it..it + 8).contains(&at));
            assert!(is_in_the_mark || is_kept == (at < public.len() || kept.contains(byte as char)), "{value} at {at}");
        }
        let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-x".contains(&byte));
        assert_eq!((stand_ins[0].len(), is_hex(&stand_ins[0])), (value.len(), is_hex(&value)));
    }
}

#[test]
fn what_validates_a_value_accepts_its_stand_in() {
    let mut rng = Rng::with_seed(7);
    for length in 12..70 {
        let bytes: Vec<_> = (0..length).map(|_| rng.u8(..)).collect();
        for engine in [STANDARD, URL_SAFE] {
            let made = stand_in("/w", "KEY", &engine.encode(&bytes));
            assert_eq!(engine.decode(&made).map(|key| key.len()), Ok(length), "{made}");
        }
    }
    let phrase = stand_in("/w", "A", "apple river stone cloud paper tiger lemon chair ocean maple piano night");
    assert_eq!(phrase.split(' ').filter(|word| !word.is_empty()).count(), 12);
    assert!(stand_in("/w", "A", "0482917").parse::<u32>().is_ok_and(|pin| pin >= 1_000_000));
    let password = stand_in("/w", "A", "Summer2024!");
    for kind in [char::is_uppercase, char::is_lowercase, char::is_numeric, |it: char| it.is_ascii_punctuation()] {
        assert!(password.contains(kind), "{password}");
    }
    assert!(stand_in("/w", "A", &made_up(8, 24)).contains("palisade"));
}

#[test]
fn it_depends_on_the_workspace_and_the_name_and_never_on_the_value() {
    let (one, other) = (format!("a0A{}", made_up(9, 24)), format!("a0A{}", made_up(10, 24)));
    assert_eq!(stand_in("/w", "A", &one), stand_in("/w", "A", &other));
    assert_ne!(stand_in("/w", "A", &one), stand_in("/w", "B", &one));
    assert_ne!(stand_in("/w", "A", &one), stand_in("/other", "A", &one));
}

#[test]
fn a_planted_guess_is_not_confirmed() {
    let mut stand_ins = StandIns::new("/w".as_ref());
    let mut copy = |file: &str, text: &str| {
        let document = super::copies::read(file, text);
        stand_ins.replace(&Source::File(file.into()), "", &document.text, &document.secrets).unwrap()
    };
    let guessable = "PASSWORD=sunshine7\n";
    assert_ne!(copy(".env", guessable), copy(".env.guess", guessable));
    let random = format!("PASSWORD={}\n", made_up(11, 32));
    assert_eq!(copy(".env", &random), copy("api/.env", &random));
}

#[test]
fn it_is_not_masked_however_the_output_is_cut() {
    let (token, password) = (format!("ghp_{}", made_up(12, 36)), made_up(13, 20));
    let key = key_block("PRIVATE KEY", "\n");
    let values = [&token, &password, key.trim()];
    let made = values.map(|value| stand_in("/w", "A", value));
    let mut known = Secrets::default();
    made.iter().for_each(|text| known.add_stand_in(text.as_bytes()));
    let redactor = Redactor::with_defaults(known);
    let print = |[token, password, key]: [&str; 3]| {
        format!("{token}\nPASSWORD={password}\n{key}\npostgres://me:{password}@db {token}")
    };
    let (shown, real) = (print([&made[0], &made[1], &made[2]]), print(values));
    let mut rng = Rng::with_seed(14);
    for most in [1, 2, 7, 60, 10_000] {
        assert_eq!(String::from_utf8(in_pieces(&redactor, shown.as_bytes(), || rng.usize(1..=most))).unwrap(), shown);
        let masked = String::from_utf8(in_pieces(&redactor, real.as_bytes(), || rng.usize(1..=most))).unwrap();
        assert_eq!(masked.matches("[redacted]").count(), 5, "{masked}");
    }
    let longer = format!("{}{}", made[0], made_up(15, 8));
    assert_eq!(redactor.text(&longer).as_str(), "[redacted]");
}
