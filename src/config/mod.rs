//! Our config and other tools', trust and approvals: all become `policy` types.

pub(crate) mod allowed;
pub(crate) mod approvals;
pub(crate) mod fault;
mod layers;
mod model;
pub(crate) mod native;
pub(crate) mod read;
pub(crate) mod request;
pub(crate) mod trust;
pub(crate) mod units;
pub(crate) mod values;

pub(crate) use layers::{Defaults, Layers};
pub(crate) use model::{Config, Format, Gates, Located, Package, Review};
pub(crate) use native::schema;
pub(crate) use request::stdio::{Input, Stdio};
