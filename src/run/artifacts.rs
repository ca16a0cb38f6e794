//! Keeps the real secrets that a run was given out of the files that it wrote.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use super::{record::Record, written::Written};
use crate::{
    audit::evidence::count_junit,
    base::{
        error::{Context, Result, bail},
        files::open_regular,
        glob::Globs,
        store::Dir,
    },
    facts::Facts,
    policy::{names::DifferenceKind, outcome::Difference},
    redact::{Redactor, Secrets, Vouched},
};

const CHUNK: usize = 256 << 10;
const LARGEST_REPORT: u64 = 256 << 20;

/// Masks them in reports and logs. Any other file that holds one is a difference.
pub(super) fn clean(written: &Written, facts: &Facts, record: &Record<'_>) -> Vec<Difference> {
    let mut differences = Vec::new();
    if written.is_empty() {
        return differences;
    }
    let secrets = given_secrets(facts);
    if secrets.is_empty() {
        return differences;
    }
    let masker = Redactor::with_defaults(secrets).known_only();
    let reports = Globs::lenient(facts.toolchains.profiles.iter().flat_map(|profile| &profile.reports));
    for path in written.files(&Globs::lenient([".git"])) {
        // Secrets belong there.
        if facts.scan.secret_files.iter().any(|file| file.real == path) {
            continue;
        }
        if !open_regular(&path).and_then(|file| holds_a_secret(file, &masker)).unwrap_or(false) {
            continue;
        }
        if mask_in_place(&path, written.is_among(&reports, &path, false), &masker).is_ok() {
            record.note(&format!("masked a secret in {}", path.display()));
        } else {
            let target = path.to_string_lossy().into_owned();
            differences.push(Difference { kind: DifferenceKind::SecretWritten, target, suggestion: None });
        }
    }
    differences
}

/// What `--secret` and `--unhide` gave. A value that ordinary text could hold is left out.
fn given_secrets(Facts { grants, project, scan, .. }: &Facts) -> Secrets {
    let mut secrets = Secrets::default();
    for name in &grants.secrets {
        let set = grants.literal(name).cloned().or(project.variable(name));
        let in_files = scan.secret_files.values_of(name).into_iter().map(|(_, value)| value);
        for value in set.iter().map(|value| value.as_bytes()).chain(in_files) {
            secrets.add_variable("SECRET", value, Vouched::No);
        }
    }
    for file in scan.secret_files.iter().filter(|file| scan.unhide.matching(&file.path).is_some()) {
        for (document, secret) in
            file.document().iter().flat_map(|it| it.secrets.iter().map(move |secret| (it, secret)))
        {
            secrets.add_variable("SECRET", &document.text[secret.place.clone()], Vouched::No);
        }
    }
    secrets
}

fn holds_a_secret(mut file: File, masker: &Redactor) -> io::Result<bool> {
    let (mut stream, mut buffer) = (masker.stream(), Vec::new());
    while stream.count() == 0 {
        buffer.clear();
        if (&mut file).take(CHUNK as u64).read_to_end(&mut buffer)? == 0 {
            stream.finish();
            break;
        }
        stream.push(&buffer);
    }
    Ok(stream.count() > 0)
}

/// Fails, and changes nothing, unless the file is a report or a log that stays valid.
fn mask_in_place(path: &Path, is_named_as_one: bool, masker: &Redactor) -> Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or("no file").context(String::new)?;
    let dir = Dir::open_real(parent, None, false).context(String::new)?;
    let before = dir.read(name, LARGEST_REPORT)?.unwrap_or_default();
    if before.contains(&0) || !(is_named_as_one || count_junit(&before).is_some()) {
        bail!("it is no report in text");
    }
    let mut stream = masker.stream();
    let mut after = stream.push(&before).as_bytes().to_vec();
    after.extend_from_slice(stream.finish().as_bytes());
    if [is_json, is_xml].iter().any(|is_valid| is_valid(&before) && !is_valid(&after)) {
        bail!("a mask would break it");
    }
    dir.replace(name, Some(&before), &after)
}

/// One value, or one on each line.
fn is_json(bytes: &[u8]) -> bool {
    serde_json::Deserializer::from_slice(bytes).into_iter::<serde::de::IgnoredAny>().all(|value| value.is_ok())
}

fn is_xml(bytes: &[u8]) -> bool {
    xmlparser::Tokenizer::from(&*encoding_rs::UTF_8.decode(bytes).0).all(|token| token.is_ok())
}
