//! `palisade check`.

use super::{
    boundary::{boundary_lines, row},
    print, run,
};
use crate::{
    api,
    base::{
        error::Result,
        text::{printable, quote},
    },
    config::request::Request,
    facts::{Client, gather},
    run::{REFUSED, block_on},
};

pub(super) fn check(args: &run::Args) -> Result<u8> {
    let request = Request { only_checks: true, ..args.request()? };
    let project = api::project(&request)?;
    let checked = block_on(crate::run::check(gather(request, project, Client::Plain)?))??;
    checked.warnings.iter().for_each(print::warning);
    if args.json {
        print::json(&checked)?;
    } else {
        let mut lines = vec![row(checked.decision, &checked.reason)];
        lines.extend(checked.rule.iter().map(|rule| row("rule", rule)));
        lines.extend(checked.description.iter().map(|text| row("purpose", text)));
        for step in &checked.steps {
            let words = quote(&step.argv.iter().map(|word| word.as_str().into()).collect::<Vec<_>>());
            lines.push(row(
                "argv",
                words + &step.program.as_ref().map(|path| format!("  ({path})")).unwrap_or_default(),
            ));
        }
        for origin in &checked.layers {
            let file = origin.file.as_ref().map(|file| format!("  ({file})")).unwrap_or_default();
            let grants: Vec<_> = origin.grants.iter().map(|grant| grant.as_str()).collect();
            lines.push(row("from", format!("{}: {}{file}", origin.layer, grants.join(" "))));
        }
        lines.extend(checked.boundary.iter().flat_map(boundary_lines));
        print::ours(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())?;
    }
    Ok(if checked.rule.is_some() { REFUSED } else { 0 })
}
