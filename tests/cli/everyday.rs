//! What a person meets who uses Palisade all day.

mod allow;
mod clients;
mod denials;
mod descriptors;
mod git;
mod processes;
mod shims;

use crate::support::Scene;

/// The script prints the same inside as outside, and Palisade has nothing to say.
#[track_caller]
fn as_outside(scene: &Scene, directory: &str, script: &str) {
    let inside = scene.shell(&[], &format!("set -e; {script}")).cwd(directory).run().passed();
    let outside = scene.program(["sh", "-ec", script]).cwd(directory).run().passed();
    assert_eq!((inside.stdout, inside.stderr), (outside.stdout, outside.stderr));
}
