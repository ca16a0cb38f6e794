//! The configs, requests and results of CodeDecay and Correctless.

pub(crate) mod codedecay_config;
mod codedecay_phrases;
mod codedecay_results;
pub(crate) mod correctless_config;
mod fields;
pub(crate) mod formats;
pub(crate) mod json_request;
mod results;
#[cfg(test)]
mod tests;
pub(crate) mod write_request;
mod yaml;

pub(crate) use codedecay_results::{decision_for_codedecay, result_for_codedecay};
pub(crate) use fields::Fields;
pub(crate) use results::with_messages;
