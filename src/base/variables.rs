//! A set of environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;

pub(crate) type Variables = BTreeMap<OsString, OsString>;
