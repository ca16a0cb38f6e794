//! The `[sandbox]` table of a first config. It only narrows, so it needs no trust.

use std::path::{Path, PathBuf};

use super::{project::Project, python};

/// `auto_run` are the auto-run files that exist.
pub(super) fn table(root: &Project, auto_run: &[PathBuf]) -> String {
    let files = root.files();
    let mut text = "\n[sandbox]\n# Keeps read-only what editors, agents, hooks and CI run by themselves.\n".to_owned();
    let mut manifests = files.iter().filter(|file| file.ends_with("/pyproject.toml") || file.ends_with("/setup.py"));
    if python::reinstalls(root)
        || manifests.any(|file| python::reinstalls(&root.at(Path::new(file).with_file_name(""))))
    {
        text +=
            "# \"auto-run\" would cover them all, and the .pth files that your Python tools replace.\nprotect = [\n";
        for name in names(root, auto_run).iter().filter(|name| !is_environment(root, name)) {
            text += &format!("  {},\n", pattern(name));
        }
        text += "]\n";
    } else {
        text += "protect = [\"auto-run\"]\n";
    }
    text
}

fn names<'a>(root: &Project, files: &'a [PathBuf]) -> Vec<&'a str> {
    let names = files.iter().filter_map(|file| file.strip_prefix(&root.dir).ok()?.to_str());
    // In a comment, a control character would end the line.
    names.filter(|name| !name.contains(char::is_control)).collect()
}

fn pattern(name: &str) -> toml::Value {
    format!("./{}", crate::base::glob::escape(name)).into()
}

fn is_environment(root: &Project, name: &str) -> bool {
    name.contains("site-packages") || root.has(&format!("{name}/pyvenv.cfg"))
}
