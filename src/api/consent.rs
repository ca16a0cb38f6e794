//! Logs an act of consent.

use crate::{
    audit::{self, Details, Log, Phase, Trail},
    base::{error::Result, text::quote},
    config::request::Request,
    facts::{Project, bare_redactor},
    policy::names::{Capability, Source},
    run,
};

/// Does `act`, which says what was agreed to. Nothing is done if the log cannot be opened.
pub(crate) fn consent(project: &Project, act: impl FnOnce() -> Result<String>) -> Result<()> {
    let log = Log::open(&project.state.path.join(audit::FILE_NAME), project.scope())?;
    let words: Vec<_> = ["palisade".into()].into_iter().chain(std::env::args_os().skip(1)).collect();
    let command = quote(&words);
    let scan = project.scan(&Default::default()).unwrap_or_default();
    // A repository's own patterns must not blank the record.
    let mut secrets = Default::default();
    scan.add_secrets(&mut secrets);
    let redactor = bare_redactor(&Request::argv(words)).with(&secrets);
    let mut trail = Trail::new(log, audit::new_id(), Capability::CommandExecute, Source::CliFlag, &command, redactor);
    let details = Details { context: Some(run::context(project, &scan.own_git.entries)), ..Details::default() };
    trail.record(Phase::Consented, &act()?, details)
}
