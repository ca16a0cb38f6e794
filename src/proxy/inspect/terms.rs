//! Which hosts are inspected, and on what terms.

use std::sync::Arc;

use super::{echo::Echoes, tls::Tls};
use crate::{
    base::error::Result,
    policy::hosts::{Destination, HostRule},
    proxy::{Credential, Inspection, Manner, inspection::Audit},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Uploads {
    Allowed,
    Refused,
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
}

impl Inspector {
    /// Makes the authority, and writes the command's bundle.
    pub(crate) fn new(inspection: Inspection<'_>) -> Result<Self> {
        let Inspection { boundary, credentials, root_files, audit } = inspection;
        Ok(Self {
            hosts: boundary.network.hosts.clone(),
            fetch: boundary.network.fetch.clone(),
            credentials: credentials.to_vec(),
            echoes: Arc::new(Echoes::of(credentials)),
            tls: Tls::new(root_files, &boundary.files.temp)?,
            audit,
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
        let is_read = manner == Manner::Enforcing && is_fetched && !is_open;
        is_read.then_some(Terms { uploads: Uploads::Refused, credentials, echoes: None })
    }
}
