//! The Ed25519 key that signs evidence, and the public keys that verify it.

use std::path::{Path, PathBuf};

use ed25519_dalek::{
    Signature, Signer, SigningKey, VerifyingKey,
    pkcs8::{
        DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes, spki::der::pem::LineEnding,
    },
};

use crate::base::{
    error::{Context, Error, Result},
    files::try_read_start,
    store::{self, Dir},
};

/// Holds a key in place of the stored one, as a CI job's secret does.
pub(crate) const KEY_VARIABLE: &str = "PALISADE_SIGNING_KEY";
const FILE: &str = "evidence.pem";
const MAX_BYTES: u64 = 16 << 10;

/// No grant shows it to a command.
pub(crate) fn key_directory(state: &Path) -> PathBuf {
    state.join("keys")
}

pub(crate) struct Key(SigningKey);

impl Key {
    /// `given` is the value of the variable. Without one, the first use makes a key.
    pub(crate) fn find(state: &Path, given: Option<&str>) -> Result<Self> {
        if let Some(text) = given {
            return Self::parse(text).context(|| KEY_VARIABLE.into());
        }
        let dir = Dir::open(&key_directory(state), None, true)?;
        let _lock = dir.lock(FILE)?;
        if let Some(bytes) = dir.read(FILE, MAX_BYTES)? {
            return Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)
                .context(|| dir.path().join(FILE).display().to_string());
        }
        let attempt = || "cannot make a signing key".to_owned();
        let mut secret_key = [0; 32];
        getrandom::fill(&mut secret_key).context(attempt)?;
        // OpenSSL reads only the form without the public half.
        let text = KeypairBytes { secret_key, public_key: None }.to_pkcs8_pem(LineEnding::LF).context(attempt)?;
        dir.create(FILE, text.as_bytes())?;
        Ok(Self(SigningKey::from_bytes(&secret_key)))
    }

    fn parse(text: &str) -> Result<Self> {
        let unusable = "it is no Ed25519 private key in PEM; make one with `openssl genpkey -algorithm ed25519`";
        SigningKey::from_pkcs8_pem(text.trim()).map(Self).map_err(|_| Error::new(unusable))
    }

    pub(crate) fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub(super) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

pub(crate) struct PublicKey(VerifyingKey);

impl PublicKey {
    /// `typed` is a key, or the path of a file with one.
    pub(crate) fn read(typed: &str, base: &Path) -> Result<Self> {
        let bytes = match typed.trim_start().starts_with("-----") {
            true => typed.into(),
            false => try_read_start(&base.join(typed), MAX_BYTES).context(|| format!("cannot read the key {typed}"))?,
        };
        let unusable = "--key takes an Ed25519 public key in PEM, as `palisade evidence --public-key` prints it";
        let key = VerifyingKey::from_public_key_pem(encoding_rs::UTF_8.decode(&bytes).0.trim());
        key.map(Self).map_err(|_| Error::new(unusable))
    }

    pub(crate) fn to_pem(&self) -> Result<String> {
        self.0.to_public_key_pem(LineEnding::LF).context(|| "cannot encode the public key".into())
    }

    pub(crate) fn id(&self) -> String {
        store::digest(self.0.as_bytes())
    }

    pub(super) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature).is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}
