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
    let restored = run::restore(&project.state.path, &args.run)?;
    setup::say(&restored.iter().map(|path| format!("Restored {}", path.display())).collect::<Vec<_>>())
}
