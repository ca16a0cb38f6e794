//! JSON state with a version field, changed under a lock.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::dir::Dir;
use crate::base::error::{Context, Result, bail};

const MAX_BYTES: u64 = 64 << 20;

/// A struct that is stored as a JSON object. The store adds and checks its `version` field.
pub(crate) trait Versioned: Serialize + DeserializeOwned + Default {
    const VERSION: u64;
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    #[serde(flatten)]
    state: T,
}

/// The stored state; the default if there is none yet.
pub(crate) fn read_json<T: Versioned>(dir: &Dir, name: &str) -> Result<T> {
    decode(dir, name, dir.read(name, MAX_BYTES)?.as_deref())
}

/// Lets `change` edit the state while no one else can. Nothing is written if it fails.
pub(crate) fn update_json<T: Versioned, R>(
    dir: &Dir,
    name: &str,
    change: impl FnOnce(&mut T) -> Result<R>,
) -> Result<R> {
    let _lock = dir.lock(name)?;
    let before = dir.read(name, MAX_BYTES)?;
    let mut state = decode(dir, name, before.as_deref())?;
    let outcome = change(&mut state)?;
    let mut after = serde_json::to_vec_pretty(&Stored { version: T::VERSION, state })
        .context(|| format!("cannot encode {name}"))?;
    after.push(b'\n');
    if before.as_ref() != Some(&after) {
        dir.replace(name, before.as_deref(), &after)?;
    }
    Ok(outcome)
}

fn decode<T: Versioned>(dir: &Dir, name: &str, bytes: Option<&[u8]>) -> Result<T> {
    // Writes are not synced, so a power cut can leave an empty file.
    let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) else { return Ok(T::default()) };
    let path = dir.path().join(name);
    let damaged = || format!("{} is damaged; move it away to start afresh", path.display());
    let Stored { version, state } = serde_json::from_slice::<Stored<serde_json::Value>>(bytes).context(damaged)?;
    if version > T::VERSION {
        bail!(
            "{} has version {version}, and this Palisade reads up to {}; upgrade Palisade",
            path.display(),
            T::VERSION
        );
    }
    serde_json::from_value(state).context(damaged)
}
