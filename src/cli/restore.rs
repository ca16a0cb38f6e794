//! `palisade restore`.

use super::setup;
use crate::{base::error::Result, config::request::Request, facts::Project, run};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The run's id, or its start
    run: String,
}

pub(super) fn restore(args: &Args) -> Result<u8> {
    let project = Project::around(&Request::line(""))?;
    let mut lines = Vec::new();
    crate::api::consent(&project, || {
        lines.extend(
            run::restore(&project.state.path, &args.run)?.iter().map(|path| format!("Restored {}", path.display())),
        );
        Ok(lines.join("; "))
    })?;
    setup::say(&lines)
}
