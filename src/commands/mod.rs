//! The clients of the pipeline.

pub(crate) mod ci;
pub(crate) mod evidence;
pub(crate) mod gate;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod review;
pub(crate) mod shims;
