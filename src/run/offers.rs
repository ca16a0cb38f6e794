//! Keeps what a run was refused, for `palisade allow --last`.

use std::collections::BTreeSet;

use super::{record::Record, stand_ins::for_real_value};
use crate::{
    base::fix::Allow,
    config::allowed::{Entry, Offer},
    facts::{Client, Facts},
    policy::outcome::Denial,
    redact::StandIn,
};

/// Only what Palisade itself saw refused is offered, and of that nothing that gives a secret or the whole network.
pub(super) fn keep(
    facts: &Facts,
    services: &[Denial],
    unpublished: &BTreeSet<u16>,
    stand_ins: &[StandIn],
    record: &mut Record<'_>,
) {
    let is_a_run = matches!(facts.client, Client::Plain | Client::Wrapper { .. });
    let Some(store) = facts.project.allowed_store().filter(|_| is_a_run) else { return };
    let suggested = record.result.denials.iter().chain(services).flat_map(|denial| denial.allow.clone());
    let suggested: BTreeSet<_> = suggested.chain(unpublished.iter().map(|port| Allow::Publish(*port))).collect();
    let mut offer = Offer { command: record.result.command.clone(), ..Offer::default() };
    for option in suggested {
        let is_offered = match &option {
            Allow::Read(_) | Allow::Write(_) | Allow::Host(_) | Allow::Fetch(_) | Allow::Publish(_) => true,
            Allow::Capability(_) | Allow::Install => true,
            Allow::Container(image) => image != Allow::SOME_IMAGE,
            Allow::Unhide(_) | Allow::Env(_) | Allow::Secret(_) | Allow::OpenNetwork | Allow::MultiUser => false,
        };
        if let Allow::Host(host) = &option {
            let logs_in_there = |it: &&StandIn| names_the_host(&String::from_utf8_lossy(&it.context), host);
            offer
                .withheld
                .extend(stand_ins.iter().filter(logs_in_there).map(|it| for_real_value(it, facts).to_string()));
        }
        let text = option.to_string();
        if is_offered && record.redactor.flag(&text).as_str() == text && !text.contains(record.redactor.marker()) {
            offer.entries.push(Entry::of(&option));
        } else {
            offer.withheld.insert(record.redactor.flag(&text).into_string());
        }
    }
    record.result.has_an_offer = !offer.entries.is_empty();
    if let Err(error) = store.keep_offer(offer) {
        record.warn(format!("`palisade allow --last` will not know of this run: {error}"));
    }
}

/// Whether `url` has a login for `host`, which is spelled as in a flag.
fn names_the_host(url: &str, host: &str) -> bool {
    let Some((_, rest)) = url.rsplit_once('@') else { return false };
    let [authority, host] =
        [rest.split(['/', '?']).next().unwrap_or(rest), host].map(|it| it.replace("127.0.0.1", "localhost"));
    authority == host || host.split(':').next() == Some(&authority)
}
