//! A set of environment variables.

use std::{collections::BTreeMap, ffi::OsString};

pub(crate) type Variables = BTreeMap<OsString, OsString>;
