//! What a run may reach, whatever the host can enforce.

pub(crate) mod copies;
pub(crate) mod enforcement;
pub(crate) mod files;
pub(crate) mod grants;
pub(crate) mod home;

pub(crate) use copies::FileCopy;
pub(crate) use enforcement::FileEnforcement;
pub(crate) use files::{Boundary, Hidden, Role, Secrecy};
pub(crate) use grants::{Access, Grant};
pub(crate) use home::{PrivateHome, VirtualHome, is_dotted};
