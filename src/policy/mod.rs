//! What may run and what it may reach: decisions, with no side effects.

pub(crate) mod grants;
pub(crate) mod hosts;
pub(crate) mod names;
pub(crate) mod outcome;
