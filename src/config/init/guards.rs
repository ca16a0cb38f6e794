//! The `[sandbox]` table of a first config. It only narrows, so it needs no trust.

use std::path::{Path, PathBuf};

use super::project::Project;
use super::python;

/// `credentials` are the files that hold a secret. `auto_run` are the auto-run files that exist.
pub(super) fn table(root: &Project, credentials: &[PathBuf], auto_run: &[PathBuf]) -> String {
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
    let secrets = names(root, credentials);
    if secrets.is_empty() {
        return text;
    }
    let mentioned = mentioned(root, &files, &secrets);
    text += "# These hold secrets.\nhide = [\n";
    for name in secrets {
        if mentioned.contains(&name) || is_needed(name, &root.dir) {
            text += &format!("  # {},  (a command may need it)\n", pattern(name));
        } else {
            text += &format!("  {},\n", pattern(name));
        }
    }
    text + "]\n"
}

fn names<'a>(root: &Project, files: &'a [PathBuf]) -> Vec<&'a str> {
    let names = files.iter().filter_map(|file| file.strip_prefix(&root.dir).ok()?.to_str());
    // In a comment, a control character would end the line.
    names.filter(|name| !name.contains(char::is_control)).collect()
}

fn pattern(name: &str) -> toml::Value {
    format!("./{}", globset::escape(&name.replace('\\', "\\\\"))).into()
}

fn is_environment(root: &Project, name: &str) -> bool {
    name.contains("site-packages") || root.has(&format!("{name}/pyvenv.cfg"))
}

/// The secrets' files that the project's code or settings name.
fn mentioned<'a>(root: &Project, files: &[String], secrets: &[&'a str]) -> Vec<&'a str> {
    const BUDGET: usize = 64 << 20;
    let (mut found, mut searched) = (Vec::new(), 0);
    for file in files {
        let is_prose = [".md", ".rst", ".txt"].iter().any(|end| file.ends_with(end));
        if is_prose || secrets.contains(&&**file) || searched > BUDGET {
            continue;
        }
        let text = root.text(file).unwrap_or_default();
        searched += text.len() * secrets.len();
        found.extend(secrets.iter().filter(|name| text.contains(name.rsplit('/').next().unwrap_or(name))));
    }
    found
}

/// Whether a test or a tool may read the file without naming it.
fn is_needed(name: &str, dir: &Path) -> bool {
    let (name, path) = (name.to_lowercase(), Path::new(name));
    let is_for_tests = |word| matches!(word, "test" | "tests" | "testing" | "testdata" | "fixtures" | "spec" | "e2e");
    // Yarn stops at a settings file that it cannot read.
    let uses_yarn = path.ancestors().skip(1).any(|above| dir.join(above).join("yarn.lock").exists());
    name.split(|letter: char| !letter.is_alphanumeric()).any(is_for_tests)
        || name.contains(".yarnrc")
        || (path.ends_with(".npmrc") && uses_yarn)
}
