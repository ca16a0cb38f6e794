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
    let restore = || {
        let paths = run::restore(&project.state.path, &args.run)?;
        Ok(Vec::from_iter(paths.iter().map(|path| format!("Restored {}", path.display()))))
    };
    setup::say(&crate::api::consent(&project, restore, |lines| lines.join("; "))?)
}
