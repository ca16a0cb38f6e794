//! DSSE: a signed envelope around an in-toto statement.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use serde::{Deserialize, Serialize};

use super::keys::{Key, PublicKey};
use crate::base::error::{Context, Result, bail};

const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Each is tried with each key.
const MAX_SIGNATURES: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    keyid: Option<String>,
    sig: String,
}

impl Envelope {
    pub(super) fn seal(payload: &[u8], key: &Key) -> Self {
        let signature =
            Signature { keyid: Some(key.public().id()), sig: STANDARD.encode(key.sign(&signed_bytes(payload))) };
        Self { payload_type: IN_TOTO.into(), payload: STANDARD.encode(payload), signatures: vec![signature] }
    }

    /// The payload, if one of `keys` has signed it.
    pub(super) fn open(&self, keys: &[PublicKey]) -> Result<Vec<u8>> {
        if self.payload_type != IN_TOTO {
            bail!("an envelope holds no in-toto statement");
        }
        if self.signatures.len() > MAX_SIGNATURES {
            bail!("an envelope has over {MAX_SIGNATURES} signatures");
        }
        let payload = decode(&self.payload)?;
        let message = signed_bytes(&payload);
        for Signature { sig, .. } in &self.signatures {
            let signature = decode(sig)?;
            if keys.iter().any(|key| key.has_signed(&message, &signature)) {
                return Ok(payload);
            }
        }
        bail!("a signature is not that of a given key; the statement was changed, or another key signed it")
    }
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE allows both alphabets.
fn decode(text: &str) -> Result<Vec<u8>> {
    let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(standard).context(|| "an envelope is damaged".into())
}
