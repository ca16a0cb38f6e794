//! Covers each file that holds a secret with a copy that has stand-ins in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::grants::offer;
use super::guards::guard_hidden;
use super::toolkit::Toolkit;
use crate::findings::{Content, Owner, SecretFile, SecretFiles};
use crate::policy::syntax::quote;
use crate::redact::{Format, Source, StandIns};
use crate::resolve::{Client, Context};
use crate::sandbox::{Access, Boundary, FileCopy, Hidden, Secrecy};
use crate::workspace::{is_dotenv, paths};

/// The system's own directories of programs are large, and hold nobody's settings.
const SYSTEM: [&str; 6] = ["/usr", "/bin", "/sbin", "/nix", "/gnu", "/snap"];
const LEVELS_BELOW_PATH: usize = 3;

/// What a boundary's files came to, beyond the boundary itself.
pub(crate) struct Covering {
    pub stand_ins: StandIns,
    /// The files that came with the toolchains.
    pub tools_files: SecretFiles,
    /// What could not be shown as it is outside.
    pub warnings: Vec<String>,
}

/// `installations` are the trees that were granted for the sake of a program in them.
pub(super) fn cover(
    boundary: &mut Boundary,
    context: &Context,
    toolkit: &Toolkit,
    installations: &[PathBuf],
    stand_ins: StandIns,
) -> Covering {
    let mut covering = Covering { stand_ins, tools_files: SecretFiles::default(), warnings: Vec::new() };
    if let Client::Git = context.client {
        return covering;
    }
    let tools_files = read_tools_files(boundary, context, toolkit, installations);
    for file in context.findings.secret_files.iter().chain(tools_files.iter()) {
        if file.path != file.real && file.owner == Owner::Project && boundary.granted(&file.real).is_none() {
            follow_link(boundary, context, file, &mut covering.warnings);
        }
        if boundary.granted(&file.real).is_some() && boundary.hiding(&file.real).is_none() {
            cover_one(boundary, context, file, &mut covering);
        }
    }
    Covering { tools_files, ..covering }
}

fn read_tools_files(
    boundary: &Boundary,
    context: &Context,
    toolkit: &Toolkit,
    installations: &[PathBuf],
) -> SecretFiles {
    let mut paths: Vec<_> = toolkit.settings.iter().map(|(file, _)| file.clone()).collect();
    for directory in &toolkit.path.0 {
        let is_system = SYSTEM.iter().any(|system| directory.starts_with(system));
        if !is_system && !directory.starts_with(context.place.scope()) {
            find_beside_programs(directory, LEVELS_BELOW_PATH, context, &mut paths);
        }
    }
    for directory in installations {
        find_beside_programs(directory, 1, context, &mut paths);
    }
    let mut files = SecretFiles::new(context.findings.secret_files.vouched().to_vec());
    for path in paths.iter().filter(|path| boundary.granted(&paths::real(path)).is_some()) {
        files.add(path, Format::of(path), Owner::Other);
    }
    files
}

fn find_beside_programs(directory: &Path, levels: usize, context: &Context, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(Some(entry.path()).filter(|path| context.findings.is_named_like_a_secret(path)));
        } else if levels > 1 && !["node_modules", ".git", "__pycache__"].iter().any(|name| entry.file_name() == *name) {
            find_beside_programs(&entry.path(), levels - 1, context, found);
        }
    }
}

/// A link that leaves the grants is followed only to a secret file of the same project.
fn follow_link(boundary: &mut Boundary, context: &Context, file: &SecretFile, warnings: &mut Vec<String>) {
    let Context { place, findings, .. } = context;
    if place.repository.as_ref().is_some_and(|repository| findings.is_in_a_worktree(&file.real, repository)) {
        offer(
            boundary,
            place,
            &file.real,
            Access::Read,
            "a settings file of another worktree, which a link here names",
        );
    } else if boundary.mode.confines() && boundary.hiding(&file.path).is_none() {
        let flag = quote(&["--read".into(), file.real.clone().into()]);
        let (link, real) = (file.path.display(), file.real.display());
        warnings
            .push(format!("{link} leads to {real}, which the command cannot read; if you made that link, pass {flag}"));
    }
}

fn cover_one(boundary: &mut Boundary, context: &Context, file: &SecretFile, covering: &mut Covering) {
    if is_shown(boundary, context, file) {
        return;
    }
    let reason = match &file.content {
        Content::Understood(read) => {
            let (document, metadata) = &**read;
            let shown = if file.owner == Owner::Project { &context.grants.secrets[..] } else { &[] };
            let source = Source::File(file.real.clone());
            let secrets = document.secrets_apart_from(shown);
            let Some(text) = covering.stand_ins.replace(&source, "", &document.text, &secrets) else { return };
            if document.is_intact_in(&text) {
                return hide(boundary, context, file, Some(Arc::new(FileCopy::new(text, metadata))));
            }
            "stand-ins would break its syntax"
        }
        Content::Opaque { reason, .. } => reason,
        Content::Closed => return hide(boundary, context, file, None),
    };
    if boundary.mode.confines() {
        let (path, flag) = (file.path.display(), context.flag_to_show(&file.real));
        covering.warnings.push(format!("{path} may hold secrets, and is hidden whole: {reason}; {flag} shows it"));
    }
    // A tool stops at a settings file that it can see and not read.
    boundary.passed_over.push(file.path.clone());
    hide(boundary, context, file, None);
}

fn hide(boundary: &mut Boundary, context: &Context, file: &SecretFile, copy: Option<Arc<FileCopy>>) {
    let hidden = Hidden { path: file.real.clone(), is_dir: false, secrecy: Secrecy::Credential, copy };
    guard_hidden(boundary, context, &file.path, hidden);
}

/// Whether the operator has asked for the real file.
fn is_shown(boundary: &Boundary, Context { request, place, findings, .. }: &Context, file: &SecretFile) -> bool {
    let SecretFile { path, real, .. } = file;
    // A link's name must not show a file of another name.
    let is_alias = path.file_name() == real.file_name() || !findings.is_named_like_a_secret(real);
    if findings.unhide.matching(real).is_some() || (is_alias && findings.unhide.matching(path).is_some()) {
        return true;
    }
    if !boundary.grants.iter().any(|grant| grant.explicit && grant.path == *real) {
        return false;
    }
    // A config may name a path in its workspace without trust, unless that is a `.env`.
    let layers = [&request.grants.anchored(&place.origin), &place.layers.defaults.grants];
    let is_typed = layers.iter().flat_map(|it| it.read.iter().chain(&it.write)).any(|it| paths::real(it) == *real);
    is_typed || !real.starts_with(place.scope()) || real.file_name().is_some_and(is_dotenv)
}
