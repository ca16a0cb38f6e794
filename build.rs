//! Turns the built-in profiles into JSON, which is several times quicker to read at start-up than TOML.

use std::path::Path;
use std::{env, fs};

use toml::de::{DeTable, DeValue};

fn json(value: &DeValue) -> String {
    let list = |items: Vec<String>| items.join(",");
    match value {
        // Rust and JSON quote printable text alike.
        DeValue::String(text) => format!("{text:?}"),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Array(items) => {
            format!("[{}]", list(items.iter().map(|item| json(item.get_ref())).collect()))
        }
        DeValue::Table(table) => {
            let pairs = table
                .iter()
                .map(|(key, value)| format!("{:?}:{}", key.get_ref(), json(value.get_ref())));
            format!("{{{}}}", list(pairs.collect()))
        }
        other => panic!("no key of a profile takes {other:?}"),
    }
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=sandbox-profiles");
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    for entry in fs::read_dir("sandbox-profiles")? {
        let path = entry?.path();
        if let Some(name) = path.file_name().filter(|_| path.extension() == Some("toml".as_ref())) {
            let text = fs::read_to_string(&path)?;
            let table =
                DeTable::parse(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            fs::write(
                Path::new(&out).join(name).with_extension("json"),
                json(&DeValue::Table(table.into_inner())),
            )?;
        }
    }
    Ok(())
}
