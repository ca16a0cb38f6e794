//! Takes two costs out of every start: parsing the built-in profiles, and loading `libgcc_s`.

use std::{env, fs, path::Path, process::Command};

use toml::de::{DeTable, DeValue};

/// These come first, in this order. A later profile's settings win.
const FIRST: [&str; 9] = ["base", "rust", "python", "node", "pnpm", "go", "jvm", "c", "git"];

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
            let pairs = table.iter().map(|(key, value)| format!("{:?}:{}", key.get_ref(), json(value.get_ref())));
            format!("{{{}}}", list(pairs.collect()))
        }
        other => panic!("no key of a profile takes {other:?}"),
    }
}

/// A profile as a `BuiltIn`: what selects it is at hand, and the rest is parsed only if it is chosen.
fn built_in(name: &str) -> std::io::Result<String> {
    let source = fs::read_to_string(format!("sandbox-profiles/{name}.toml"))?;
    let table = DeTable::parse(&source).unwrap_or_else(|error| panic!("the profile {name}: {error}")).into_inner();
    let list = |key: &str| table.get(key).map_or("[]".to_owned(), |value| json(value.get_ref()));
    let signs = format!("tools: &{}, programs: &{}, markers: &{}", list("tools"), list("programs"), list("markers"));
    let whole = json(&DeValue::Table(table));
    Ok(format!("BuiltIn {{ name: {name:?}, source: {source:?}, json: {whole:?}, {signs} }},\n"))
}

/// Only the host's own compiler is asked, so a cross build keeps the shared library.
fn can_link_the_unwinder() -> bool {
    let setting = |name| env::var(name).unwrap_or_default();
    let is_native = setting("HOST") == setting("TARGET") && setting("RUSTC_LINKER").is_empty();
    let is_dynamic =
        setting("CARGO_CFG_TARGET_ENV") == "gnu" && !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    let answer = Command::new("cc").arg("-print-file-name=libgcc_eh.a").output();
    is_native && is_dynamic && answer.is_ok_and(|answer| answer.stdout.starts_with(b"/"))
}

fn main() -> std::io::Result<()> {
    if can_link_the_unwinder() {
        println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-lgcc_eh,--pop-state");
    }
    if env::var_os("CARGO_FEATURE__FUZZING").is_some() {
        println!("cargo::rustc-cfg=fuzzing");
    }
    println!("cargo::rerun-if-changed=sandbox-profiles");
    let mut others = Vec::new();
    for entry in fs::read_dir("sandbox-profiles")? {
        let file = entry?.file_name();
        if let Some(name) = file.to_string_lossy().strip_suffix(".toml").filter(|name| !FIRST.contains(name)) {
            others.push(name.to_owned());
        }
    }
    others.sort();
    let mut profiles = String::new();
    for name in FIRST.into_iter().chain(others.iter().map(String::as_str)) {
        profiles += &built_in(name)?;
    }
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("profiles.rs"), format!("&[{profiles}]"))
}
