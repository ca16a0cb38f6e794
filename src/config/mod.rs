//! Our config and other tools', trust and approvals: all become `policy` types.

pub(crate) mod approvals;
pub(crate) mod codedecay;
mod correctless;
mod fault;
mod formats;
pub(crate) mod init;
mod layers;
mod locate;
mod model;
mod native;
pub(crate) mod profile;
mod read;
pub(crate) mod request;
#[cfg(test)]
mod tests;
pub(crate) mod trust;
pub(crate) mod units;
mod values;
pub(crate) mod warm;
pub(crate) mod write_request;
mod yaml;

pub(crate) use correctless::PATTERN_FILES;
pub(crate) use formats::{load, parse};
pub(crate) use layers::{Defaults, Layers};
pub(crate) use locate::{Located, is_strangers, locate, locate_with};
pub(crate) use model::{Config, Format, Gates, Package, Review};
pub(crate) use native::schema;
