//! What a command's tools need: profiles, programs and caches.

mod mirrors;
pub(crate) mod profile;
pub(crate) mod selection;
mod shadow;
pub(crate) mod shadows;
pub(crate) mod warm;
pub(crate) mod xdg;

pub(crate) use selection::Toolchains;
