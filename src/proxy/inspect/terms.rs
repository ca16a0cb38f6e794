//! Which hosts are inspected, and on what terms.

use std::sync::{Arc, Mutex, PoisonError};

use super::echo::Echoes;
use super::tls::Tls;
use crate::base::error::Result;
use crate::policy::hosts::{Destination, HostRule};
use crate::proxy::inspection::Audit;
use crate::proxy::{Credential, Inspection, Manner};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Uploads {
    Allowed,
    Refused,
    /// Under `--sandbox observe`: they pass, and show that `--fetch` would not do.
    Noted,
}

pub(super) struct Terms {
    pub uploads: Uploads,
    pub credentials: Vec<Arc<Credential>>,
    /// What to mask in replies, if the host gets a credential.
    pub echoes: Option<Arc<Echoes>>,
}

pub(crate) struct Inspector {
    hosts: Vec<HostRule>,
    fetch: Vec<HostRule>,
    credentials: Vec<Arc<Credential>>,
    echoes: Arc<Echoes>,
    pub(super) tls: Tls,
    pub(super) audit: Audit,
    /// Under `--sandbox observe`, how it first went with each host's TLS.
    observed: Mutex<Vec<(Destination, Observed)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Observed {
    Read,
    /// It gets a plain tunnel from now on.
    Spared,
}

impl Inspector {
    /// Makes the authority, and writes the command's bundle.
    pub(crate) fn new(inspection: Inspection<'_>) -> Result<Self> {
        let Inspection { boundary, credentials, root_files, audit } = inspection;
        Ok(Self {
            hosts: boundary.hosts.clone(),
            fetch: boundary.fetch.clone(),
            credentials: credentials.to_vec(),
            echoes: Arc::new(Echoes::of(credentials)),
            tls: Tls::new(root_files, &boundary.temp)?,
            audit,
            observed: Mutex::default(),
        })
    }

    /// `None` if `to` gets a plain tunnel, or is not granted at all.
    pub(super) fn terms(&self, to: &Destination, manner: Manner) -> Option<Terms> {
        let is_among = |rules: &[HostRule]| rules.iter().any(|rule| rule.covers(to));
        let is_open = is_among(&self.hosts);
        let is_fetched = self.fetch.iter().any(|rule| rule.touches(to));
        let mut credentials = self.credentials.clone();
        credentials.retain(|credential| is_among(&credential.hosts));
        if !credentials.is_empty() {
            let uploads = if is_fetched && !is_open { Uploads::Refused } else { Uploads::Allowed };
            return Some(Terms { uploads, credentials, echoes: Some(self.echoes.clone()) });
        }
        let uploads = match manner {
            _ if is_open => return None,
            Manner::Enforcing | Manner::Refusing if is_fetched => Uploads::Refused,
            Manner::Recording if !self.is_spared(to) => Uploads::Noted,
            _ => return None,
        };
        Some(Terms { uploads, credentials, echoes: None })
    }

    pub(super) fn note_read(&self, to: &Destination) {
        self.settle(to, Observed::Read);
    }

    /// True if the host is spared.
    pub(super) fn spare_unless_read(&self, to: &Destination) -> bool {
        self.settle(to, Observed::Spared) == Observed::Spared
    }

    fn settle(&self, to: &Destination, outcome: Observed) -> Observed {
        let mut observed = self.observed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, first)) = observed.iter().find(|(host, _)| host == to) {
            return *first;
        }
        observed.push((to.clone(), outcome));
        outcome
    }

    fn is_spared(&self, to: &Destination) -> bool {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner).contains(&(to.clone(), Observed::Spared))
    }
}
