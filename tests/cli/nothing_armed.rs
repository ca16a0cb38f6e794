//! Nothing that a run plants stays armed, and no guard fails open.

mod caches;
mod defaults;
mod links;
mod ordinary_work;
mod quarantine;
mod saves;
mod system;

use serde_json::Value;

/// The targets of a result's differences of one kind.
fn differences<'a>(result: &'a Value, kind: &str) -> Vec<&'a str> {
    let all = result["differences"].as_array().into_iter().flatten();
    all.filter(|it| it["kind"] == kind).map(|it| it["target"].as_str().unwrap()).collect()
}
