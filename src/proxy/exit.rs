//! Chooses how an allowed connection is carried: as a plain tunnel, or request by request.

use std::{io::Cursor, sync::Arc};

use hyper::{StatusCode, body::Bytes};
use tokio::io::{AsyncReadExt, join, split};

use super::{
    connections::Inside,
    egress::{Egress, Manner, Purpose},
    http::{Failure, Stream},
    inspect::{Inspector, Session},
    tcp::{Traffic, relay},
};
use crate::policy::hosts::{Destination, Flag};

/// The ports of ssh, git, MySQL, PostgreSQL, Redis and MongoDB, for which `--fetch` cannot be the cure.
const OTHER_PROTOCOLS: [u16; 6] = [22, 9418, 3306, 5432, 6379, 27017];
/// A client that sends more than this, and more than it receives, is taken to upload.
const LARGEST_REQUESTS: u64 = 16 << 10;

/// The run's way out.
pub(crate) struct Exit {
    pub egress: Arc<Egress>,
    pub inspector: Option<Arc<Inspector>>,
}

/// A connection that was allowed, with nothing sent on it yet.
pub(super) struct Tunnel {
    server: Box<dyn Stream>,
    reading: Reading,
}

enum Reading {
    Nothing,
    /// Under `--sandbox observe`, only how much goes each way.
    Amounts(Arc<Egress>, Destination),
    Requests(Box<Session>),
}

impl Exit {
    /// `None` if the requests to `to` are not inspected.
    pub(super) fn session(&self, to: &Destination) -> Option<Session> {
        Session::of(&self.egress, self.inspector.as_ref()?, to)
    }

    /// The whole decision on `CONNECT to`, however the client asked. A refusal has been recorded.
    pub(super) async fn tunnel(&self, to: &Destination) -> Result<Tunnel, Failure> {
        if let Some(session) = self.session(to) {
            return Ok(Tunnel { server: session.open_tunnel().await?, reading: Reading::Requests(Box::new(session)) });
        }
        let is_observed = self.egress.manner == Manner::Recording;
        let may_be_web = if is_observed { to.port % 1000 == 443 } else { !OTHER_PROTOCOLS.contains(&to.port) };
        let flag = if may_be_web { self.egress.flag_for_downloads } else { Flag::AllowHost };
        let server = match self.egress.open(to, Purpose::Tunnel, flag).await {
            Ok((server, _)) => server,
            Err(failure) => {
                // What the client would have sent is not known.
                if is_observed && failure.0 != StatusCode::FORBIDDEN {
                    self.egress.record_upload(to);
                }
                return Err(failure);
            }
        };
        if is_observed {
            if !may_be_web {
                self.egress.record_upload(to);
            }
            return Ok(Tunnel { server, reading: Reading::Amounts(Arc::clone(&self.egress), to.clone()) });
        }
        Ok(Tunnel { server, reading: Reading::Nothing })
    }
}

impl Tunnel {
    /// Serves the client, of which `read_ahead` has been read already, until either side is done.
    pub(super) async fn carry(self, mut client: Inside, read_ahead: Bytes) {
        if let Reading::Requests(_) = self.reading {
            client.leave_out_of_the_drain();
        }
        let (reader, writer) = split(client);
        let client = join(Cursor::new(read_ahead).chain(reader), writer);
        match self.reading {
            Reading::Nothing => _ = relay(client, self.server).await,
            Reading::Amounts(egress, to) => {
                let Traffic { sent, received } = relay(client, self.server).await;
                if sent > LARGEST_REQUESTS && sent > received {
                    egress.record_upload(&to);
                }
            }
            // Boxed, since every plain tunnel would otherwise be as large.
            Reading::Requests(session) => Box::pin(session.serve_tunnel(client, self.server)).await,
        }
    }
}
