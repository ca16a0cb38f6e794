//! Names what is refused while the command still runs, so that nobody waits for a loop that cannot end.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    net::SocketAddr,
    time::{Duration, Instant},
};

use super::record::{Event, Record};
use crate::{
    base::fix::Allow,
    explain::{self, Listing},
    facts::{Facts, KnownPaths},
    policy::outcome::{Denial, Status},
    sandbox::{Boundary, News, Trace},
};

/// What comes together is named together, and a command that fails at once has its denials listed after it.
const GATHERING_TIME: Duration = Duration::from_millis(150);
/// Programs look up short names, such as `wpad`, and do without. One that is asked for again this much later is needed.
const RETRY_TIME: Duration = Duration::from_millis(900);
const MOST_DENIALS: usize = 20;
const MOST_SERVERS: usize = 3;

#[derive(Default)]
pub(super) struct Announcer {
    /// They are redacted.
    pub told: Vec<Denial>,
    /// The ports of the run's servers that nobody outside can reach.
    pub unpublished: BTreeSet<u16>,
    first_refused: BTreeMap<String, Instant>,
}

impl Announcer {
    pub(super) async fn follow(
        &mut self,
        trace: &Trace,
        listens_privately: impl Fn(SocketAddr) -> bool,
        (facts, boundary): (&Facts, &Boundary),
        record: &Record<'_>,
    ) -> Infallible {
        if !boundary.options.mode.confines() {
            return std::future::pending().await;
        }
        let (mut known, mut is_pending) = (None, false);
        loop {
            if !is_pending {
                trace.wait_for_news().await;
            }
            tokio::time::sleep(GATHERING_TIME).await;
            let mut news = trace.take_news();
            is_pending = news.is_pending;
            for address in news.unvisited.drain(..).filter(|it| !boundary.network.publish.contains(&it.port())) {
                if self.unpublished.len() < MOST_SERVERS
                    && listens_privately(address)
                    && self.unpublished.insert(address.port())
                {
                    let (port, flag) = (address.port(), Allow::Publish(address.port()));
                    let text = format!(
                        "the command's server on port {port} is on the run's own network; to reach it, add {flag}"
                    );
                    (record.listener)(Event::Aside(&record.redactor.text(&text)));
                }
            }
            if self.told.len() < MOST_DENIALS
                && !(news.events.is_empty() && news.refusals.is_empty() && news.services.is_empty())
            {
                for denial in self.list(news, boundary, known.get_or_insert_with(|| KnownPaths::new(facts))) {
                    self.tell(denial, record);
                }
            }
        }
    }

    fn list(&mut self, mut news: News, boundary: &Boundary, known: &KnownPaths) -> Vec<Denial> {
        news.refusals.retain(|denial| {
            denial.target.contains(['.', ':'])
                || self.first_refused.entry(denial.target.clone()).or_insert_with(Instant::now).elapsed() >= RETRY_TIME
        });
        let mut denials = Listing::new(&news.events, Vec::new(), boundary, known, Status::Passed).denials;
        denials.extend(Listing::new(&[], news.refusals, boundary, known, Status::Failed).denials);
        denials.extend(explain::refused_services(&news.services, boundary, known));
        denials
    }

    fn tell(&mut self, mut denial: Denial, record: &Record<'_>) {
        for text in denial.texts() {
            *text = record.redact(text);
        }
        let has_the_same_cure = |told: &Denial| told.suggestion.is_some() && told.suggestion == denial.suggestion;
        if self.told.len() < MOST_DENIALS && !self.has_told(&denial) && !self.told.iter().any(has_the_same_cure) {
            (record.listener)(Event::Denied(&denial));
            self.told.push(denial);
        }
    }

    pub(super) fn has_told(&self, denial: &Denial) -> bool {
        self.told.iter().any(|told| (&told.operation, &told.target) == (&denial.operation, &denial.target))
    }
}
