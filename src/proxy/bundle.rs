//! Where the command finds the certificates to trust, once the run's authority is among them.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// Each names a file of roots to some clients: OpenSSL and Go, curl, Python, pip, Node, git, cargo and others.
pub(crate) const VARIABLES: [&str; 14] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    // A `cafile` in an npmrc would outrank the one above.
    "npm_config_cafile",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "NIX_SSL_CERT_FILE",
    "CODEX_CA_CERTIFICATE",
    "HEX_CACERTS_PATH",
    "CONDA_SSL_VERIFY",
];

/// Python's requests takes these over the authority that a program gives its session.
pub(crate) const OUTRANKING: [&str; 2] = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

pub(crate) fn wget_file(temp: &Path) -> PathBuf {
    temp.join(".palisade-wgetrc")
}

/// It holds a `certifi` that names the bundle.
pub(crate) fn python_directory(temp: &Path) -> PathBuf {
    temp.join(".palisade-python")
}

pub(crate) fn pem_file(temp: &Path) -> PathBuf {
    temp.join(".palisade-roots.pem")
}

pub(super) fn java_file(temp: &Path) -> PathBuf {
    temp.join(".palisade-roots.jks")
}

/// To append to `JAVA_TOOL_OPTIONS`, which the JVM splits at spaces outside quotes.
pub(crate) fn java_option(temp: &Path) -> OsString {
    let file = java_file(temp).into_os_string();
    let quote = if file.as_encoded_bytes().iter().any(|byte| b" \t'".contains(byte)) { "\"" } else { "" };
    OsString::from_iter(["-Djavax.net.ssl.trustStore=".as_ref(), quote.as_ref(), &*file, quote.as_ref()])
}
