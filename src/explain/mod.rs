//! Puts what was refused into words, each with the flag that a person would add to allow it.

mod advice;
mod credentials;
mod index;
mod listing;
mod relevance;
mod repository;
mod seen;
mod services;
mod units;

pub(crate) use index::missed_index;
pub(crate) use listing::Listing;
pub(crate) use repository::failed_git_write;
pub(crate) use seen::Seen;
pub(crate) use services::refused_services;
