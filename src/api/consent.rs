//! Logs an act of consent.

use crate::{
    audit::{self, Details, Log, Phase, Trail},
    base::{error::Result, text::quote},
    config::request::Request,
    facts::{Project, bare_redactor},
    policy::names::{Capability, Source},
    redact::{Secrets, Vouched},
    run,
};

/// Does `act`, and logs what `describe` says was agreed to. Nothing is done if the log cannot be opened.
pub(crate) fn consent<T>(
    project: &Project,
    act: impl FnOnce() -> Result<T>,
    describe: impl FnOnce(&T) -> String,
) -> Result<T> {
    let log = Log::open(&project.state.path.join(audit::FILE_NAME), project.scope())?;
    let words: Vec<std::ffi::OsString> = ["palisade".into()].into_iter().chain(std::env::args_os().skip(1)).collect();
    let command = quote(&words);
    let scan = project.scan(&Default::default()).unwrap_or_default();
    // A repository's own patterns must not blank the record.
    let mut secrets = Secrets::default();
    scan.add_secrets(&mut secrets);
    for word in words.iter().map(|word| word.to_string_lossy()) {
        if let Some((name, value)) = word.trim_start_matches("--env=").split_once('=') {
            secrets.add_variable(name, value.as_bytes(), Vouched::No);
        }
    }
    let redactor = bare_redactor(&Request::argv(words)).with(&secrets);
    let mut trail = Trail::new(log, audit::new_id(), Capability::CommandExecute, Source::CliFlag, &command, redactor);
    let details = Details { context: Some(run::context(project, &scan.own_git.entries)), ..Details::default() };
    let done = act()?;
    trail.record(Phase::Consented, &describe(&done), details)?;
    Ok(done)
}
