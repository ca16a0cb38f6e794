//! Asks the evidence about a project as it is now.

use std::path::{Path, PathBuf};

use crate::{
    audit::evidence::{self, Assessment, Leftovers, MAX_BUNDLE_BYTES, PublicKey, Question, Shard},
    base::{
        error::{Context, Result},
        files::try_read_start,
        glob::Globs,
    },
    config::request::Request,
    facts::{Project, redactor_for},
    redact::Secrets,
    run::{Deadline, digest_of, visible_files},
    toolchain::profile::{BuiltIn, disposable_files},
};

pub(crate) enum Source<'a> {
    /// Evidence files.
    Recorded(&'a [PathBuf]),
    Signed(&'a [PathBuf], &'a [PublicKey]),
}

pub(crate) enum Wanted {
    /// Every check that the config has, and any other that is recorded.
    All,
    /// Those that are recorded.
    Recorded,
    Only(Vec<String>),
}

/// The names of the commands with `evidence = true`.
pub(crate) fn configured_checks(project: &Project) -> Vec<String> {
    project.config.commands.iter().filter(|command| command.evidence).map(|command| command.name.clone()).collect()
}

pub(crate) fn assess(request: &Request, project: &Project, source: &Source<'_>, wanted: Wanted) -> Result<Assessment> {
    let (place, (redactor, _)) = (&project.evidence_place(), redactor_for(request, project, &Secrets::default())?);
    let (Source::Recorded(files) | Source::Signed(files, _)) = source;
    let (mut shards, mut lacks) = (Vec::new(), Vec::new());
    for file in *files {
        let read = match source {
            Source::Recorded(_) => Shard::read(file, place).map(|shard| vec![shard]),
            Source::Signed(_, keys) => read_signed(file, keys).context(|| format!("{} is refused", file.display())),
        };
        match read {
            Ok(read) => shards.extend(read),
            Err(error) => lacks.push(redactor.text(&error.to_string()).into_string()),
        }
    }
    let (required, only) = match wanted {
        Wanted::All => (configured_checks(project), Vec::new()),
        Wanted::Recorded => (Vec::new(), Vec::new()),
        Wanted::Only(names) => (names.clone(), names),
    };
    let base = [BuiltIn::named("base")?.load()?];
    let question = Question {
        place,
        required,
        only,
        outputs: files.iter().flat_map(|file| place.own_files(file)).collect(),
        digest_of: &|name, package| Some(digest_of(project.config.command(name, package).ok()?, project)),
        leftovers: Leftovers {
            disposable: disposable_files(&base),
            dependencies: Globs::lenient(&base[0].dependencies),
        },
        redactor: &redactor,
        lister: &|directory| visible_files(directory, &Deadline::new(None)),
    };
    Ok(evidence::assess(shards, lacks, &question))
}

fn read_signed(file: &Path, keys: &[PublicKey]) -> Result<Vec<Shard>> {
    let bytes = try_read_start(file, MAX_BUNDLE_BYTES + 1).context(|| "it cannot be read".into())?;
    evidence::read_bundle(file, &bytes, keys)
}
