//! What a caller asks for, as it was typed. Nothing here is trusted yet, and nothing is read.

mod builder;
mod fields;
pub(crate) mod stdio;

pub(crate) use builder::setters;
pub use fields::Request;
pub(crate) use fields::{Claim, ShellScript, Target, words_of};
