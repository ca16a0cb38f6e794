//! Covers each file that holds a secret with a copy that has stand-ins in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::grants::offer;
use super::guards::guard_hidden;
use crate::base::files::is_dotenv;
use crate::base::paths;
use crate::facts::{Client, Facts};
use crate::policy::syntax::quote;
use crate::redact::{Format, Source, StandIns};
use crate::sandbox::{Access, Boundary, FileCopy, Hidden, Secrecy};
use crate::scan::{Content, Owner, SecretFile, SecretFiles};
use crate::toolchain::selection::Toolchains;

/// The system's own directories of programs are large, and hold nobody's settings.
const SYSTEM: [&str; 6] = ["/usr", "/bin", "/sbin", "/nix", "/gnu", "/snap"];
const LEVELS_BELOW_PATH: usize = 3;

/// What a boundary's files came to, beyond the boundary itself.
pub(crate) struct Copied {
    pub stand_ins: StandIns,
    /// The files that came with the toolchains.
    pub tools_files: SecretFiles,
    /// What could not be shown as it is outside.
    pub warnings: Vec<String>,
}

/// `installations` are the trees that were granted for the sake of a program in them.
pub(super) fn cover(
    boundary: &mut Boundary,
    facts: &Facts,
    toolchains: &Toolchains,
    installations: &[PathBuf],
    stand_ins: StandIns,
) -> Copied {
    let mut copied = Copied { stand_ins, tools_files: SecretFiles::default(), warnings: Vec::new() };
    if let Client::Git = facts.client {
        return copied;
    }
    let tools_files = read_tools_files(boundary, facts, toolchains, installations);
    for file in facts.scan.secret_files.iter().chain(tools_files.iter()) {
        if file.path != file.real && file.owner == Owner::Project && boundary.granted(&file.real).is_none() {
            follow_link(boundary, facts, file, &mut copied.warnings);
        }
        if boundary.granted(&file.real).is_some() && boundary.hiding(&file.real).is_none() {
            cover_one(boundary, facts, file, &mut copied);
        }
    }
    Copied { tools_files, ..copied }
}

fn read_tools_files(
    boundary: &Boundary,
    facts: &Facts,
    toolchains: &Toolchains,
    installations: &[PathBuf],
) -> SecretFiles {
    let mut paths: Vec<_> = toolchains.settings.iter().map(|(file, _)| file.clone()).collect();
    for directory in &toolchains.path.0 {
        let is_system = SYSTEM.iter().any(|system| directory.starts_with(system));
        if !is_system && !directory.starts_with(facts.project.scope()) {
            find_beside_programs(directory, LEVELS_BELOW_PATH, facts, &mut paths);
        }
    }
    for directory in installations {
        find_beside_programs(directory, 1, facts, &mut paths);
    }
    let mut files = SecretFiles::new(facts.scan.secret_files.vouched().to_vec());
    for path in paths.iter().filter(|path| boundary.granted(&paths::real(path)).is_some()) {
        files.add(path, Format::of(path), Owner::Other);
    }
    files
}

fn find_beside_programs(directory: &Path, levels: usize, facts: &Facts, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(Some(entry.path()).filter(|path| facts.scan.is_named_like_a_secret(path)));
        } else if levels > 1 && !["node_modules", ".git", "__pycache__"].iter().any(|name| entry.file_name() == *name) {
            find_beside_programs(&entry.path(), levels - 1, facts, found);
        }
    }
}

/// A link that leaves the grants is followed only to a secret file of the same project.
fn follow_link(boundary: &mut Boundary, facts: &Facts, file: &SecretFile, warnings: &mut Vec<String>) {
    let Facts { project, scan, .. } = facts;
    if project.repository.as_ref().is_some_and(|repository| scan.is_in_a_worktree(&file.real, repository)) {
        offer(
            boundary,
            project,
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

fn cover_one(boundary: &mut Boundary, facts: &Facts, file: &SecretFile, copied: &mut Copied) {
    if is_shown(boundary, facts, file) {
        return;
    }
    let reason = match &file.content {
        Content::Understood(read) => {
            let (document, metadata) = &**read;
            let shown = if file.owner == Owner::Project { &facts.grants.secrets[..] } else { &[] };
            let source = Source::File(file.real.clone());
            let secrets = document.secrets_apart_from(shown);
            let Some(text) = copied.stand_ins.replace(&source, "", &document.text, &secrets) else { return };
            if document.is_intact_in(&text) {
                return hide(boundary, facts, file, Some(Arc::new(FileCopy::new(text, metadata))));
            }
            "stand-ins would break its syntax"
        }
        Content::Opaque { reason, .. } => reason,
        Content::Closed => return hide(boundary, facts, file, None),
    };
    if boundary.mode.confines() {
        let (path, flag) = (file.path.display(), facts.flag_to_show(&file.real));
        copied.warnings.push(format!("{path} may hold secrets, and is hidden whole: {reason}; {flag} shows it"));
    }
    // A tool stops at a settings file that it can see and not read.
    boundary.passed_over.push(file.path.clone());
    hide(boundary, facts, file, None);
}

fn hide(boundary: &mut Boundary, facts: &Facts, file: &SecretFile, copy: Option<Arc<FileCopy>>) {
    let hidden = Hidden { path: file.real.clone(), is_dir: false, secrecy: Secrecy::Credential, copy };
    guard_hidden(boundary, facts, &file.path, hidden);
}

/// Whether the operator has asked for the real file.
fn is_shown(boundary: &Boundary, Facts { request, project, scan, .. }: &Facts, file: &SecretFile) -> bool {
    let SecretFile { path, real, .. } = file;
    // A link's name must not show a file of another name.
    let is_alias = path.file_name() == real.file_name() || !scan.is_named_like_a_secret(real);
    if scan.unhide.matching(real).is_some() || (is_alias && scan.unhide.matching(path).is_some()) {
        return true;
    }
    if !boundary.grants.iter().any(|grant| grant.explicit && grant.path == *real) {
        return false;
    }
    // A config may name a path in its workspace without trust, unless that is a `.env`.
    let layers = [&request.grants.anchored(&project.origin), &project.layers.defaults.grants];
    let is_typed = layers.iter().flat_map(|it| it.read.iter().chain(&it.write)).any(|it| paths::real(it) == *real);
    is_typed || !real.starts_with(project.scope()) || real.file_name().is_some_and(is_dotenv)
}
