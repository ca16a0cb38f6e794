//! The programs that Palisade is used with, for real. Each starts with an empty environment and a throwaway home, where
//! loopback is the whole network.

mod claude;
mod codex;
mod containers;
mod docker;
mod model;
mod runners;

use std::path::Path;

use crate::support::{Scene, network::in_own_network};

fn offline(test: impl FnOnce() + Send) {
    in_own_network("", test);
}

/// Puts Palisade on the `PATH` that it returns.
fn install_palisade(scene: &Scene) -> String {
    let directory = scene.root.join("bin");
    scene.directory(&directory);
    let _ = std::os::unix::fs::symlink(scene.binary(), directory.join("palisade"));
    format!("{}:/usr/local/bin:/usr/bin:/bin", directory.display())
}

/// The blocks of one language in a page of the manual.
fn examples(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}
