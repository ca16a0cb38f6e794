//! The redactor's tests, and what they share. Every secret is made up at run time.

mod collecting;
mod copies;
mod credential_files;
mod judge;
mod known;
mod patterns;
mod presets;
mod readings;
mod shapes;
mod stand_ins;
mod streaming;

use fastrand::Rng;

use super::{Redactor, Secrets, Settings};

const ALNUM: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

fn random(rng: &mut Rng, alphabet: &str, length: usize) -> String {
    (0..length).map(|_| char::from(alphabet.as_bytes()[rng.usize(..alphabet.len())])).collect()
}

fn made_up(seed: u64, length: usize) -> String {
    random(&mut Rng::with_seed(seed), ALNUM, length)
}

fn secrets(values: &[&str]) -> Secrets {
    let mut secrets = Secrets::default();
    values.iter().for_each(|value| assert!(secrets.add_value(value.as_bytes())));
    secrets
}

fn knowing(values: &[&str]) -> Redactor {
    Redactor::with_defaults(secrets(values))
}

fn in_pieces(redactor: &Redactor, mut input: &[u8], mut size: impl FnMut() -> usize) -> Vec<u8> {
    let mut stream = redactor.stream();
    let mut output = Vec::new();
    while !input.is_empty() {
        let piece;
        (piece, input) = input.split_at(size().min(input.len()));
        output.extend(stream.push(piece).as_bytes());
    }
    output.extend(stream.finish().as_bytes());
    output
}

/// The masked text, which must be the same byte by byte, and late in a long stream.
#[track_caller]
fn masked(redactor: &Redactor, text: &str) -> String {
    let whole = redactor.text(text).into_string();
    assert_eq!(String::from_utf8_lossy(&in_pieces(redactor, text.as_bytes(), || 1)), whole);
    let padding = "\n".repeat(300);
    assert_eq!(redactor.text(&(padding.clone() + text)).as_str()[padding.len()..], whole);
    whole
}

/// What a reader sees while the stream is still open.
fn shown_at_once(redactor: &Redactor, text: &str) -> String {
    String::from_utf8_lossy(redactor.stream().push(text.as_bytes()).as_bytes()).into_owned()
}

fn wrapped(text: &str, columns: usize, separator: &str) -> String {
    let lines: Vec<_> = text.as_bytes().chunks(columns).map(String::from_utf8_lossy).collect();
    lines.join(separator)
}

fn key_block(label: &str, separator: &str) -> String {
    let body = wrapped(&(made_up(9, 202) + "=="), 64, separator);
    format!("-----BEGIN {label}-----{separator}{body}{separator}-----END {label}-----")
}
