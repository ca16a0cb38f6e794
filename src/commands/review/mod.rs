//! The external reviewer: codex, confined, with everything that it returns treated as untrusted.

mod boundary;
mod checkout;
mod codex_config;
mod ending;
pub(crate) mod findings;
pub(crate) mod history;
mod home;
mod install;
mod keys;
mod launch;
mod login;
mod prompt;
mod provider;
mod refresh;
mod report;
mod settings;
mod spec;

use history::History;
use launch::Launch;
pub(crate) use launch::Notice;
pub(crate) use report::{Report, Status};
pub(crate) use spec::{MAX_SPEC_BYTES, Spec};

use crate::{
    api,
    base::error::Error,
    config::request::Request,
    facts::fallback_redactor,
    policy::outcome,
    run::{Controls, Listener},
};

/// Reviews `spec` and records the outcome. `operator` holds the options that were typed.
pub(crate) async fn review(
    operator: &Request,
    spec: &Spec,
    notice: Notice,
    listener: Listener<'_>,
    controls: &mut Controls,
) -> Report {
    let mut report = Report::new(&spec.slug);
    let project = match api::project_interruptibly(operator, controls).await {
        Ok(project) => project,
        Err(result) => {
            // Without the config there is no telling where the history is.
            report.cancelled = (result.status == outcome::Status::Cancelled).then_some(result.process_exit_code());
            let error = Error::new(result.error.unwrap_or("cancelled".into()));
            report.stop(Status::Skipped, &error, &fallback_redactor(operator, None));
            return report;
        }
    };
    report.is_advisory = project.config.format == crate::config::Format::Correctless;
    let redactor = match Launch::prepare(operator, &project) {
        Ok(launch) => launch.review(spec, notice, listener, controls, &mut report).await,
        Err(error) => {
            let redactor = fallback_redactor(operator, Some(&project));
            report.stop(Status::Skipped, &error, &redactor);
            redactor
        }
    };
    if let Err(error) = History::of(&project).record(&mut report) {
        report.warn(&Error::new(format!("the review is not in the history: {error}")), &redactor);
    }
    report
}
