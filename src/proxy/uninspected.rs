//! Takes the place of `inspect` in a build without the `tls` feature, where no inspector can exist.

use std::{io, sync::Arc};

use hyper::{Request, body::Incoming};

use super::{
    Inspection, NO_TLS,
    egress::Egress,
    http::{Failure, Reply, Stream},
};
use crate::{
    base::error::{Error, Result},
    policy::hosts::Destination,
};

/// No header can get a credential.
pub(crate) fn authenticates(_: &str) -> bool {
    false
}

pub(crate) async fn post_json(_: &str, _: Vec<u8>, _: super::Upstream, _: &[std::path::PathBuf]) -> Result<Vec<u8>> {
    Err(Error::new(NO_TLS))
}

pub(crate) enum Inspector {}

impl Inspector {
    pub(crate) fn new(_: Inspection<'_>) -> Result<Self> {
        Err(Error::new(NO_TLS))
    }
}

pub(super) enum Session {}

impl Session {
    pub(super) fn of(_: &Arc<Egress>, _: &Arc<Inspector>, _: &Destination) -> Option<Self> {
        None
    }

    pub(super) fn leads_to(&self, _: &Destination) -> bool {
        match *self {}
    }

    pub(super) async fn open_tunnel(&self) -> Result<Box<dyn Stream>, Failure> {
        match *self {}
    }

    pub(super) async fn serve_tunnel(self, _: impl Stream, _: Box<dyn Stream>) {
        match self {}
    }

    pub(super) async fn answer(&mut self, _: Request<Incoming>) -> io::Result<Reply> {
        match *self {}
    }
}
