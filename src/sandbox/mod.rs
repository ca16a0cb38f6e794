//! A [`Boundary`] and a [`Host`] become a [`Plan`]: plain data, which `child` applies after the fork.
//!
//! Each mechanism records what it holds, and where it falls short, in the function that builds it.

mod announced;
mod boundary;
pub(crate) mod broker;
mod claims;
mod copies;
mod cover;
pub(crate) mod dns;
mod duties;
mod failure;
mod file_rules;
mod filter;
mod grants;
mod home;
mod host;
mod landlock;
mod limits;
mod loopback;
mod namespaces;
mod observed;
mod plan;
mod privileges;
mod resolver;
mod scratch;
mod spares;
mod spine;
mod syscalls;
pub(crate) mod view;

pub(crate) use announced::{Announced, ticket};
pub(crate) use boundary::{Boundary, Hidden, Role, Secrecy};
pub(crate) use copies::FileCopy;
pub(crate) use cover::Cover;
pub(crate) use failure::{Failure, Fault, Stage, is_shortage};
pub(crate) use grants::{Access, Grant};
pub(crate) use home::{Front, PrivateHome, is_dotted};
pub(crate) use host::{Host, Tier};
pub(crate) use landlock::Ruleset;
pub(crate) use limits::{Limits, raise_descriptor_limit};
pub(crate) use loopback::Loopback;
pub(crate) use namespaces::Namespaces;
pub(crate) use observed::{Adjustment, Attempt, FOREIGN_CALLS, Observed, Service, Sighting, Target, Writes, refuses};
pub(crate) use plan::{Confinement, Plan};
pub(crate) use privileges::comes_with_multi_user;
pub(crate) use resolver::{ResolverSettings, listed_hosts};
pub(crate) use scratch::{Scratch, temp_path};
pub(crate) use spares::Spare;
