//! `palisade clean`.

use super::{print, setup};
use crate::{
    base::error::Result,
    commands::ci::text::{line, table},
    config::request::Request,
    facts::Project,
    run::{self, FAULT, Item, Sweep},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Free what is kept for every workspace, private homes included
    #[arg(long)]
    all: bool,
    /// Only show what would be freed
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn clean(args: &Args) -> Result<u8> {
    let project = Project::around(&Request { only_checks: true, ..Request::line("") })?;
    let items = run::clean(&project.storage(), if args.all { Sweep::All } else { Sweep::Gone }, args.dry_run);
    if items.is_empty() {
        return setup::say(&["Nothing is kept for any workspace that has no run.".into()]);
    }

    let freed = if args.dry_run { "to free" } else { "freed" };
    let (mut rows, mut total, mut exit) =
        (vec![["STATE", "SIZE", "KIND", "WORKSPACE", "PATH"].map(String::from)], 0, 0);
    for Item { workspace, kind, path, bytes, is_freed } in items {
        let path = line(&path.to_string_lossy(), usize::MAX);
        let state = match is_freed {
            Ok(true) => freed,
            Ok(false) => "kept",
            Err(cause) => {
                print::line("error: ", "31", &format!("cannot remove {path}: {cause}; remove it yourself"));
                exit = FAULT;
                "kept"
            }
        };
        total += if state == freed { bytes } else { 0 };
        let workspace = workspace.map_or("-".into(), |workspace| line(&workspace.to_string_lossy(), usize::MAX));
        rows.push([state.into(), size(bytes), kind.into(), workspace, path]);
    }
    print::ours(&format!("{}\n{} {freed}", table(&rows), size(total))).map(|()| exit)
}

fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}
