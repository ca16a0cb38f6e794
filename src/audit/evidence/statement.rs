//! Checks as in-toto test-result statements. A bundle has one signed statement on each line.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    check::CheckRun,
    envelope::Envelope,
    keys::{Key, PublicKey},
    ledger::{Ledger, Origin, Shard},
    verdict::{Assessment, Judged, Verdict},
};
use crate::base::{
    error::{Context, Result, bail},
    store,
};

pub(crate) const MAX_BUNDLE_BYTES: u64 = 16 << 20;
const STATEMENT: &str = "https://in-toto.io/Statement/v1";
const TEST_RESULT: &str = "https://in-toto.io/attestation/test-result/v0.1";

/// What the standard's fields have no room for.
#[derive(Serialize, Deserialize)]
struct Annotations {
    version: String,
    check: CheckRun,
    /// Why the signer judged it so.
    note: String,
    /// With these, a bundle that has lost a line is refused.
    bundle: String,
    index: usize,
    of: usize,
}

/// The bundle, and the checks that it speaks of.
pub(crate) fn export<'a>(assessment: &'a Assessment, key: &Key) -> Result<(String, Vec<&'a Judged>)> {
    let deciding: Vec<_> = assessment.checks.iter().filter(|check| check.verdict.is_some()).collect();
    let Some(now) = assessment.now.digest().filter(|_| !deciding.is_empty()) else {
        bail!("there is nothing to sign: {}", assessment.now.fault().unwrap_or(&assessment.reason))
    };
    let (bundle, mut lines) = (crate::audit::new_id(), String::new());
    for (index, Judged { run, verdict, note, origin, .. }) in deciding.iter().enumerate() {
        let Some(conditions) = run.conditions().filter(|_| *origin == Origin::Here) else {
            bail!("`{}` was not recorded here in full by this version, so it is not signed; run it again", run.name)
        };
        let (result, list) = match verdict {
            Some(Verdict::Matched) => ("PASSED", "passedTests"),
            Some(Verdict::Failed) => ("FAILED", "failedTests"),
            _ => ("WARNED", "warnedTests"),
        };
        let digest = match &conditions.definition {
            Some(definition) => definition.digest.clone(),
            None => store::digest(conditions.command.as_bytes()),
        };
        let annotations = Annotations {
            version: env!("CARGO_PKG_VERSION").into(),
            check: CheckRun { ignored: Vec::new(), ..run.clone() },
            note: note.clone(),
            bundle: bundle.clone(),
            index,
            of: deciding.len(),
        };
        let definition =
            json!({ "name": run.name, "digest": { "sha256": digest }, "annotations": { "palisade": annotations } });
        let statement = json!({
            "_type": STATEMENT,
            "subject": [{ "name": "workspace", "digest": { "sha256": now } }],
            "predicateType": TEST_RESULT,
            "predicate": { "result": result, "configuration": [definition], list: [run.name] },
        });
        lines += &sealed(statement.to_string().as_bytes(), key);
    }
    Ok((lines, deciding))
}

/// One shard for each bundle in `bytes`, the contents of `file`.
pub(crate) fn read_bundle(file: &Path, bytes: &[u8], keys: &[PublicKey]) -> Result<Vec<Shard>> {
    if bytes.len() as u64 > MAX_BUNDLE_BYTES {
        bail!("it is over 16 MiB");
    }
    let mut bundles: BTreeMap<(String, usize), BTreeMap<usize, CheckRun>> = BTreeMap::new();
    for envelope in serde_json::Deserializer::from_str(&encoding_rs::UTF_8.decode(bytes).0).into_iter::<Envelope>() {
        let envelope = envelope.context(|| "it is truncated, or is no list of DSSE envelopes".into())?;
        let Annotations { check, bundle, index, of, .. } = read_statement(&envelope.open(keys)?)?;
        bundles.entry((bundle, of)).or_default().insert(index, check);
    }
    if bundles.is_empty() {
        bail!("it is empty");
    }
    let mut shards = Vec::new();
    for ((_, count), checks) in bundles {
        if checks.len() != count {
            bail!("it is truncated: it has {} of {count} statements", checks.len());
        }
        let ledger = Ledger { checks: checks.into_values().collect(), ..Ledger::default() };
        shards.push(Shard { file: file.into(), ledger, origin: Origin::Elsewhere });
    }
    Ok(shards)
}

fn read_statement(payload: &[u8]) -> Result<Annotations> {
    let foreign = || "a statement is no test result of Palisade's".to_owned();
    let statement: Value = serde_json::from_slice(payload).context(foreign)?;
    if statement["_type"] != STATEMENT || statement["predicateType"] != TEST_RESULT {
        bail!("{}", foreign());
    }
    let predicate = &statement["predicate"];
    let mut annotations =
        Annotations::deserialize(&predicate["configuration"][0]["annotations"]["palisade"]).context(foreign)?;
    if predicate["result"] != "PASSED" {
        annotations.check.doubt(&format!("its signer found that it {}", annotations.note));
    }
    Ok(annotations)
}

/// One line of a bundle.
pub(crate) fn sealed(statement: &[u8], key: &Key) -> String {
    format!("{}\n", json!(Envelope::seal(statement, key)))
}
