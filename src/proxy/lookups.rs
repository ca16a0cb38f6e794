//! The run's name server. No query is passed on: Palisade looks a granted name up itself, and no other.

use std::sync::Arc;

use tokio::{
    net::UdpSocket,
    sync::mpsc::{Receiver, Sender},
    task::JoinSet,
};

use super::{egress::Egress, names::Names};
use crate::{
    base::dns::{Answer, Kind, Question},
    policy::hosts::{Barred, Destination, Host, check_lookup},
    sandbox::broker::Query,
};

/// Each takes a thread. Further ones wait their turn.
const MOST_LOOKUPS: usize = 64;

pub(crate) struct Lookups {
    pub egress: Arc<Egress>,
    pub names: Arc<Names>,
    /// What the command's resolver appends to a name.
    pub search: Vec<String>,
}

impl Lookups {
    pub(crate) async fn serve(self, mut queries: Receiver<Query>) {
        let (lookups, mut tasks) = (Arc::new(self), JoinSet::new());
        while let Some(Query { message, reply }) = queries.recv().await {
            if tasks.len() >= MOST_LOOKUPS {
                tasks.join_next().await;
            }
            let lookups = Arc::clone(&lookups);
            tasks.spawn(async move {
                if let Some(question) = Question::parse(&message) {
                    reply(&question.reply(&lookups.answer(&question).await));
                }
            });
        }
    }

    async fn answer(&self, question: &Question<'_>) -> Answer {
        let Some(host) = name(&question.name) else { return Answer::NoSuchName };
        let typed = self.without_search_domain(&question.name).unwrap_or(host.clone());
        // Under a wildcard, `granted.test.corp.test` must not take the place of `granted.test`.
        if typed != host && self.names.is_granted(&typed) {
            return Answer::NoSuchName;
        }
        if check_lookup(self.names.rules(), &host).is_err() {
            if question.kind != Kind::Other {
                self.record_refusal(&typed);
            }
            return Answer::NoSuchName;
        }
        if question.kind != Kind::Ipv4 {
            return Answer::Nothing;
        }
        if !self.egress.may_exist(&host).await {
            return Answer::NoSuchName;
        }
        self.names.alias_of(&question.name).map_or(Answer::Failure, Answer::Address)
    }

    fn without_search_domain(&self, asked: &str) -> Option<Host> {
        let shorter = self.search.iter().filter_map(|domain| asked.strip_suffix(domain)?.strip_suffix('.'));
        name(shorter.min_by_key(|rest| rest.len())?)
    }

    fn record_refusal(&self, host: &Host) {
        let Err(barred) = check_lookup(self.names.rules(), host) else { return };
        let mut next_tries = self.search.iter().filter_map(|domain| name(&format!("{host}.{domain}")));
        // Runtimes look their own machine up, and do without.
        let own = nix::unistd::gethostname().ok().and_then(|own| name(own.to_str()?));
        let is_own = own.as_ref() == Some(host) || !host.fixed_addresses().is_empty();
        if barred == Barred::NotGranted && (is_own || next_tries.any(|longer| self.names.is_granted(&longer))) {
            return;
        }
        self.egress.record(barred.lookup_denial(self.egress.flag_for_downloads, host));
    }
}

fn name(text: &str) -> Option<Host> {
    let host = Destination::parse(text, 0).filter(|to| to.port == 0)?.host;
    matches!(host, Host::Name(_)).then_some(host)
}

/// Passes on what arrives at a name server's address in the run's own network.
pub(crate) async fn take_queries(socket: std::net::UdpSocket, queries: Sender<Query>) {
    let (Ok(sender), Ok(receiver)) = (socket.try_clone().map(Arc::new), UdpSocket::from_std(socket)) else { return };
    let mut buffer = [0; 1024];
    while let Ok((length, asker)) = receiver.recv_from(&mut buffer).await {
        let sender = Arc::clone(&sender);
        let reply = Box::new(move |reply: &[u8]| _ = sender.send_to(reply, asker));
        if queries.send(Query { message: buffer[..length].to_vec(), reply }).await.is_err() {
            return;
        }
    }
}
