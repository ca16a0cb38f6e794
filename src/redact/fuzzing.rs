//! What must hold for any stream, known value, file of settings and pattern file.

use std::sync::LazyLock;

use memchr::memmem;

use super::{
    Document, Format, Preset, Redactor, Secrets, Settings, Source, StandIns, Vouched, dialect::Dialect, pattern_files,
    secret_parts,
};

const VALUE: &[u8] = b"Zq7/made-up value+for'fuzzing.0123";

/// The first byte picks the piece size, and what the text before a NUL is. Byte 255 is the value.
pub fn redact(data: &[u8]) {
    static PLAIN: LazyLock<Redactor> = LazyLock::new(|| configured(0, b""));
    let Some((&choice, data)) = data.split_first() else { return };
    let (setup, data) = data.split_at(memchr::memchr(0, data).unwrap_or(0));
    let redactor = if setup.is_empty() { PLAIN.clone() } else { configured(choice % 4, setup) };
    let input = data.split(|&byte| byte == 255).collect::<Vec<_>>().join(VALUE);

    let in_pieces = |size: usize| {
        let (mut stream, mut output) = (redactor.stream(), Vec::new());
        input.chunks(size).for_each(|piece| output.extend(stream.push(piece).as_bytes()));
        output.extend(stream.finish().as_bytes());
        (output, stream.count())
    };
    let (output, count) = in_pieces(usize::MAX);
    assert!(memmem::find(&output, VALUE).is_none());
    assert!(count > 0 || output == input);
    assert_eq!(in_pieces(1 + usize::from(choice / 4)), (output, count));
}

fn configured(kind: u8, setup: &[u8]) -> Redactor {
    let (mut secrets, mut patterns) = (Secrets::default(), pattern_files::Loaded::default());
    secrets.add_value(VALUE);
    match kind {
        0 => _ = secrets.add_value(setup),
        1 => secrets.add_dotenv(setup),
        _ => {
            let text = String::from_utf8_lossy(setup);
            let dialect = [Dialect::Ours, Dialect::CorrectlessInRuns, Dialect::Correctless][setup.len() % 3];
            patterns = pattern_files::parse(&text, kind == 2, dialect).unwrap_or_default();
        }
    }
    let preset = (kind == 0 && !setup.is_empty()).then_some(Preset::CodeDecay);
    Redactor::assemble(secrets, &Settings { emails: kind == 1, preset, ..Settings::default() }, patterns)
}

/// The first byte picks a file's format. The rest is its text, which also stands for a variable's value.
pub fn copies(data: &[u8]) {
    use Format::{Dotenv, GitConfig, Ini, Json, Key, Netrc, Pgpass, Shell, Toml, Xml, Yaml};
    const PASSWORD: &[u8] = b"Zq7madeUp9forFuzzing3x";
    let Some((&choice, data)) = data.split_first() else { return };
    let formats = [Dotenv, Shell, Ini, GitConfig, Json, Toml, Yaml, Xml, Netrc, Pgpass, Key];
    let format = formats[usize::from(choice) % formats.len()];
    for part in secret_parts(["VALUE", "PASSWORD"][usize::from(choice % 2)], data, Vouched::No) {
        assert!(part.start <= part.end && part.end <= data.len());
    }
    // No text before it may keep a password from being found.
    let text = if format == Dotenv { [data, b"\nPASSWORD=", PASSWORD, b"\n"].concat() } else { data.to_vec() };
    let Ok(document) = Document::read(format, text, &|_| Vouched::No) else { return };
    Secrets::default().add_document(&document);
    let copy = StandIns::new("/w".as_ref()).replace(&Source::Variable, "", &document.text, &document.secrets);
    let mut copy = copy.unwrap_or_else(|| document.text.clone());
    assert!(format != Dotenv || memmem::find(&copy, PASSWORD).is_none());
    assert!(document.secrets.is_sorted_by(|one, next| one.place.end <= next.place.start));
    for secret in &document.secrets {
        copy[secret.place.clone()].copy_from_slice(&document.text[secret.place.clone()]);
    }
    assert!(copy == document.text);
}
