//! Keeps the real secrets that a run was given out of the files that it wrote.

use std::{io, os::unix::ffi::OsStrExt, path::Path};

use super::{LARGEST_REPORT, Written, contents::Contents, is_ours};
use crate::{
    audit::evidence::count_junit,
    base::{
        error::{Context, Result, bail},
        glob::Globs,
        store::Dir,
    },
    facts::Facts,
    policy::{names::DifferenceKind, outcome::Difference},
    redact::{Redactor, Secrets, Vouched},
    run::record::Record,
};

/// Masks them in reports and logs. Any other file that holds one is a difference.
pub(in crate::run) fn clean(written: &Written, facts: &Facts, record: &Record<'_>) -> Vec<Difference> {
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
    let (mut files, mut contents) = (written.files(&Globs::lenient([".git"])), Contents::default());
    let mut flag = |path: &Path| {
        let target = path.to_string_lossy().into_owned();
        differences.push(Difference { kind: DifferenceKind::SecretWritten, target, suggestion: None });
    };
    for path in &files.paths {
        // Secrets belong there.
        if facts.scan.secret_files.iter().any(|file| file.real == *path) {
            continue;
        }
        match holds_a_secret(path, &mut contents, &masker) {
            Ok(false) => {}
            Ok(true) => match mask_in_place(path, written.is_among(&reports, path, false), &masker) {
                Ok(()) => record.note(&format!("masked a secret in {}", path.display())),
                Err(_) => flag(path),
            },
            // What has gone holds nothing, and another user's file is not the command's work.
            Err(_) if !path.symlink_metadata().is_ok_and(|found| is_ours(&found)) => {}
            Err(cause) => drop(files.faults.insert(path.clone(), cause)),
        }
    }
    for (path, cause) in &files.faults {
        record.note(&format!("cannot search {}, so it counts as holding a secret: {cause}", path.display()));
        flag(path);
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

fn holds_a_secret(path: &Path, contents: &mut Contents, masker: &Redactor) -> io::Result<bool> {
    let (mut stream, mut narrowed) = (masker.stream(), Vec::new());
    contents.any(path, &mut |piece| {
        if memchr::memchr(0, piece).is_none() {
            stream.push(piece);
        } else {
            // UTF-16 has a NUL beside each letter, and no secret has one.
            narrowed.clear();
            narrowed.extend(piece.iter().filter(|byte| **byte != 0));
            stream.push(&narrowed);
        }
        stream.count() > 0
    })?;
    stream.finish();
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
