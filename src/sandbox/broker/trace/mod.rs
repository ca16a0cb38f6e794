//! Notes what the command is refused, or in a dry run would be, for `--explain` and the warnings.
//!
//! Nothing here decides: each call has the same result without it.

pub(super) mod capabilities;
pub(crate) mod destinations;
pub(super) mod files;
pub(super) mod services;
pub(super) mod writes;
