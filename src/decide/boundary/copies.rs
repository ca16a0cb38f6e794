//! Covers each file that holds a secret with a copy that has stand-ins in it.

use std::sync::Arc;

use super::{grants::offer, guards::guard_hidden};
use crate::{
    base::{
        files::is_dotenv,
        fix::{Allow, Fix, Message},
    },
    facts::{Client, Facts},
    redact::{Source, StandIns},
    sandbox::{Access, FileCopy, Files, Hidden, Layer, Origin, Secrecy},
    scan::{Content, Owner, SecretFile},
};

/// Returns a warning for each file that a confined command cannot see as it is outside.
pub(super) fn cover(files: &mut Files, facts: &Facts, stand_ins: &mut StandIns) -> Vec<Message> {
    let mut warnings = Vec::new();
    if let Client::Git = facts.client {
        return warnings;
    }
    for file in facts.scan.secret_files.iter().chain(facts.tools_files.iter()) {
        if file.path != file.real && file.owner == Owner::Project && files.granted(&file.real).is_none() {
            warnings.extend(follow_link(files, facts, file));
        }
        if files.granted(&file.real).is_some() && files.hiding(&file.real).is_none() && !is_shown(files, facts, file) {
            warnings.extend(cover_one(files, facts, file, stand_ins));
        }
    }
    if !facts.grants.mode.unwrap_or_default().confines() {
        warnings.clear();
    }
    warnings
}

/// A link that leaves the grants is followed only to a secret file of the same project.
fn follow_link(files: &mut Files, facts: &Facts, file: &SecretFile) -> Option<Message> {
    if facts.scan.in_other_worktrees.contains(&file.real) {
        let why = "a settings file of another worktree, which a link here names";
        offer(files, facts, &file.real, Access::Read, &Origin::Toolchain, why);
        return None;
    }
    let (link, real) = (file.path.display(), file.real.display());
    let lead = format!("{link} leads to {real}, which the command cannot read; if you made that link, ");
    files.hiding(&file.path).is_none().then(|| Message::new(lead, Fix::Add(vec![Allow::read(&file.real)])))
}

fn cover_one(files: &mut Files, facts: &Facts, file: &SecretFile, stand_ins: &mut StandIns) -> Option<Message> {
    let reason = match &file.content {
        Content::Understood(read) => {
            let (document, metadata) = &**read;
            let shown = if file.owner == Owner::Project { &facts.grants.secrets[..] } else { &[] };
            let secrets = document.secrets_apart_from(shown);
            let text = stand_ins.replace(&Source::File(file.real.clone()), "", &document.text, &secrets)?;
            if document.is_intact_in(&text) {
                hide(files, facts, file, Some(Arc::new(FileCopy::new(text, metadata))));
                return None;
            }
            "stand-ins would break its syntax"
        }
        Content::Opaque { reason, .. } => reason,
        Content::Closed => {
            hide(files, facts, file, None);
            return None;
        }
    };
    // A tool stops at a settings file that it can see and not read.
    files.passed_over.push(file.path.clone());
    hide(files, facts, file, None);
    let lead = format!("{} may hold secrets, and is hidden whole: {reason}; to show it, ", file.path.display());
    Some(Message::new(lead, Fix::Add(vec![facts.flag_to_show(&file.real)])))
}

fn hide(files: &mut Files, facts: &Facts, file: &SecretFile, copy: Option<Arc<FileCopy>>) {
    // Git would write its stand-ins back.
    files.git_configs.remove(&file.real);
    let hidden = Hidden { path: file.real.clone(), is_dir: false, secrecy: Secrecy::Credential, copy };
    guard_hidden(files, facts, &file.path, hidden);
}

/// Whether the operator has asked for the real file.
fn is_shown(files: &Files, Facts { project, scan, .. }: &Facts, file: &SecretFile) -> bool {
    let SecretFile { path, real, .. } = file;
    // A link's name must not show a file of another name.
    let is_alias = path.file_name() == real.file_name() || !scan.is_named_like_a_secret(real);
    if scan.unhide.matching(real).is_some() || (is_alias && scan.unhide.matching(path).is_some()) {
        return true;
    }
    // A config may name a path in its workspace without trust, unless that is a `.env`.
    let needed_trust = !real.starts_with(project.scope()) || real.file_name().is_some_and(is_dotenv);
    files.grants_over(real).filter(|grant| grant.path == *real).any(|grant| match grant.origin {
        Origin::Named(Layer::Repository) => needed_trust,
        Origin::Named(Layer::User | Layer::Flags) => true,
        _ => false,
    })
}
