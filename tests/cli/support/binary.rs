//! The binary under test.

use std::path::PathBuf;

/// Cargo's own build, unless `PALISADE_BINARY` names another, such as a release's.
pub fn path() -> PathBuf {
    let Some(named) = std::env::var_os("PALISADE_BINARY") else { return env!("CARGO_BIN_EXE_palisade").into() };
    std::fs::canonicalize(&named).unwrap_or_else(|cause| panic!("PALISADE_BINARY={}: {cause}", named.display()))
}
