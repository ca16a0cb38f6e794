//! Reports for CI systems: GitHub's summary, outputs and annotations, and JUnit XML.

mod inert;
pub(crate) mod text;

pub(crate) use inert::{Inert, inert, inert_json};
