//! What a command's tools need: their profiles, programs, settings and caches.

mod caches;
mod mirrors;
pub(crate) mod profile;
mod programs;
mod registries;
mod selection;
mod shadow;
mod shadows;
pub(crate) mod template;
mod toolchains;
mod warm;
pub(crate) mod xdg;

pub(crate) use selection::Needs;
pub(crate) use shadows::refresh_shadows;
pub(crate) use toolchains::Toolchains;

pub(crate) use caches::SharedCache;

pub(crate) use registries::Registries;
