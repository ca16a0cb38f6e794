//! Makes the stand-ins for one run's secrets.
//!
//! A stand-in is drawn from the workspace's path, the secret's place and its shape. The value never goes into the
//! hash, so a stand-in cannot be used to try guesses at it, and no key has to be kept.

mod shape;

use std::{
    collections::HashMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use memchr::memmem;
use sha2::{Digest, Sha256};
use shape::fill_like;

use super::{document::Secret, judge::is_unguessable};

const LONGEST_CONTEXT: usize = 512;
/// A value that is all punctuation has no other stand-in than itself.
const MOST_DRAWS: usize = 16;

/// Where a secret was found.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Variable,
    File(PathBuf),
}

/// It has no `Debug`, so that the values cannot be printed by accident.
#[derive(Clone)]
pub(crate) struct StandIn {
    pub source: Source,
    /// The variable or key that holds it. Empty if there is none.
    pub name: String,
    pub text: Vec<u8>,
    /// The whole value as the command sees it, such as the URL around a password.
    pub context: Vec<u8>,
}

#[derive(Clone)]
pub(crate) struct StandIns {
    workspace: PathBuf,
    /// Equal values get equal stand-ins. For a value that could be guessed, that holds within one source alone: a
    /// command could otherwise plant a file of guesses, and see in the next run which one matches.
    by_value: HashMap<(Option<Source>, Vec<u8>), Vec<u8>>,
    /// How many values each name has had in each source.
    counts: HashMap<(Source, String), u64>,
    /// The values of credentials with their stand-ins, which the proxy must recognise wherever they stand.
    pinned: Vec<(Vec<u8>, Vec<u8>)>,
    /// Those that were put into a variable or a copy.
    pub given: Vec<StandIn>,
}

impl StandIns {
    pub(crate) fn new(workspace: &Path) -> Self {
        let (by_value, counts) = Default::default();
        Self { workspace: workspace.into(), by_value, counts, pinned: Vec::new(), given: Vec::new() }
    }

    /// The stand-in for a credential's `value`. From now on it replaces that value in every text.
    pub(crate) fn pin(&mut self, source: &Source, name: &str, value: &[u8]) -> Vec<u8> {
        if let Some((_, text)) = self.pinned.iter().find(|(known, _)| known == value) {
            return text.clone();
        }
        let text = self.make(source, name, value);
        self.pinned.push((value.to_vec(), text.clone()));
        text
    }

    /// `text` with a stand-in for each of its `secrets`, and for each credential. `None` if there is nothing to replace.
    pub(crate) fn replace(&mut self, source: &Source, name: &str, text: &[u8], secrets: &[Secret]) -> Option<Vec<u8>> {
        let (mut copy, mut replaced) = (text.to_vec(), secrets.to_vec());
        for secret in secrets {
            let stand_in = self.make(source, &secret.name, &text[secret.place.clone()]);
            copy[secret.place.clone()].copy_from_slice(&stand_in);
        }
        for (value, stand_in) in &self.pinned {
            for start in memmem::find_iter(text, value) {
                let place = start..start + value.len();
                copy[place.clone()].copy_from_slice(stand_in);
                if !secrets.iter().any(|secret| secret.place == place) {
                    replaced.push(Secret { name: name.into(), value: place.clone(), place });
                }
            }
        }
        for Secret { name, place, value } in &replaced {
            // A value can hold many secrets, and only its start tells whose they are.
            let context = copy[value.start..value.end.min(value.start + LONGEST_CONTEXT)].to_vec();
            self.given.push(StandIn {
                source: source.clone(),
                name: name.clone(),
                text: copy[place.clone()].to_vec(),
                context,
            });
        }
        (!replaced.is_empty()).then_some(copy)
    }

    fn make(&mut self, source: &Source, name: &str, value: &[u8]) -> Vec<u8> {
        let key = ((!is_unguessable(value)).then(|| source.clone()), value.to_vec());
        if let Some(known) = self.by_value.get(&key) {
            return known.clone();
        }
        let count = self.counts.entry((source.clone(), name.to_owned())).or_default();
        let place = match source {
            Source::Variable => Path::new(""),
            Source::File(path) => path,
        };
        let mut text = value.to_vec();
        // A short value can be drawn by chance.
        for _ in 0..MOST_DRAWS {
            *count += 1;
            let parts = [self.workspace.as_os_str().as_bytes(), place.as_os_str().as_bytes(), name.as_bytes()];
            let seed = Sha256::new().chain_update(parts.join(&0)).chain_update(count.to_le_bytes());
            let blocks = (0u64..).flat_map(|block| seed.clone().chain_update(block.to_le_bytes()).finalize());
            text = fill_like(value, blocks);
            if text != value {
                break;
            }
        }
        self.by_value.insert(key, text.clone());
        text
    }
}
