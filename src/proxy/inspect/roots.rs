//! The authorities that this machine trusts, and the files in which the command gets them.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::digest;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::{
    base::{
        error::{Context, Result, bail},
        files::read_start,
    },
    proxy::bundle,
};

/// Where Debian, Red Hat (two), SUSE and Alpine keep theirs.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const LARGEST_BUNDLE: u64 = 16 << 20;

type Certificate = CertificateDer<'static>;

/// The system's, and those in the `named` files and directories. As for OpenSSL, a missing file adds nothing.
pub(super) fn load(named: &[PathBuf]) -> Result<Vec<Certificate>> {
    let mut files = Vec::from_iter(SYSTEM_BUNDLES.iter().map(PathBuf::from).find(|file| file.is_file()));
    for path in named {
        match fs::read_dir(path) {
            Ok(entries) => files.extend(entries.flatten().map(|entry| entry.path())),
            Err(_) => files.push(path.clone()),
        }
    }
    let mut roots = Vec::new();
    for file in files {
        let Some(bytes) = read_start(&file, LARGEST_BUNDLE + 1) else { continue };
        if bytes.len() as u64 > LARGEST_BUNDLE {
            bail!("the certificate file {} is over 16 MiB", file.display());
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        for root in Certificate::pem_slice_iter(text.as_bytes()) {
            let Ok(root) = root else { bail!("the certificate file {} is damaged; fix or remove it", file.display()) };
            roots.push(root);
        }
    }
    roots.sort_unstable_by(|a, b| a[..].cmp(b));
    roots.dedup();
    Ok(roots)
}

/// Nothing has run in `temp` yet.
pub(super) fn write(roots: &[Certificate], temp: &Path) -> Result<()> {
    let python = bundle::python_directory(temp);
    let made = fs::create_dir(&python).and_then(|()| fs::set_permissions(&python, fs::Permissions::from_mode(0o755)));
    made.context(|| format!("cannot make {}", python.display()))?;
    for (path, content) in [
        (bundle::pem_file(temp), pem(roots)),
        (bundle::java_file(temp), java_key_store(roots)),
        (
            bundle::wget_file(temp),
            [b"ca_certificate = ", bundle::pem_file(temp).as_os_str().as_encoded_bytes()].concat(),
        ),
        (python.join("certifi.py"), include_bytes!("certifi.py").to_vec()),
    ] {
        let write = || {
            let mut file = File::create_new(&path)?;
            // The command may become another user.
            file.set_permissions(fs::Permissions::from_mode(0o444))?;
            file.write_all(&content)
        };
        write().context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn pem(roots: &[Certificate]) -> Vec<u8> {
    let mut text = String::new();
    for root in roots {
        text += "-----BEGIN CERTIFICATE-----\n";
        for line in root.chunks(48) {
            STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text += "-----END CERTIFICATE-----\n";
    }
    text.into_bytes()
}

/// In the JKS format, which every JVM reads as a trust store with no password.
fn java_key_store(roots: &[Certificate]) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_CERTIFICATE: u32 = 2;
    const CREATED_AT: u64 = 0;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = MAGIC_AND_VERSION.to_vec();
    store.extend((roots.len() as u32).to_be_bytes());
    for (index, root) in roots.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("root-{index}")));
        store.extend(CREATED_AT.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((root.len() as u32).to_be_bytes());
        store.extend_from_slice(root);
    }
    // The format's checksum, for a program that gives the customary password.
    let password: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let summed = [&password[..], b"Mighty Aphrodite", &store].concat();
    store.extend(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &summed).as_ref());
    store
}
