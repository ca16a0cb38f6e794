//! Shims: files on `PATH` that run the program of their name confined.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use crate::base::{
    error::{Context, Result, bail},
    programs::{self, is_executable},
    store::{Dir, trees},
    text::quote_word,
};

/// The kernel starts Palisade as a shim's interpreter, with this word and the shim's path. A shell would cost more, and
/// drop some variables.
pub(crate) const MARK: &str = "--shim";
/// The kernel reads no more of a `#!` line.
const LONGEST_LINE: usize = 255;

pub(crate) struct Shims {
    pub directory: PathBuf,
}

impl Shims {
    pub(crate) fn names(&self) -> Vec<String> {
        let files = trees::entries(&self.directory);
        let mut names: Vec<_> = files.iter().filter_map(|file| Some(file.file_name()?.to_str()?.to_owned())).collect();
        names.retain(|name| is_a_name(name));
        names.sort();
        names
    }

    pub(crate) fn add(&self, names: &[String]) -> Result<()> {
        if let Some(name) = names.iter().find(|name| !is_a_name(name) || *name == "palisade") {
            bail!("`{}` cannot have a shim; give another program's name, with no directory", name.escape_debug());
        }
        let program = own_path()?;
        let line = [b"#!", program.as_os_str().as_bytes(), b" ", MARK.as_bytes(), b"\n"].concat();
        if line.len() > LONGEST_LINE || program.as_os_str().as_bytes().iter().any(u8::is_ascii_whitespace) {
            bail!("a shim cannot name {}; install Palisade at a short path with no spaces", program.display());
        }
        let directory = Dir::open(&self.directory, None, true)?;
        for name in names {
            let file = self.directory.join(name);
            let written = directory.overwrite(name.as_ref(), &line);
            let made = written.and_then(|()| fs::set_permissions(&file, fs::Permissions::from_mode(0o755)));
            made.context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(())
    }

    pub(crate) fn remove(&self, names: &[String]) -> Result<()> {
        let known = self.names();
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            bail!("`{}` has no shim; `palisade shim` lists them", name.escape_debug());
        }
        for file in names.iter().map(|name| self.directory.join(name)) {
            fs::remove_file(&file).context(|| format!("cannot remove {}", file.display()))?;
        }
        Ok(())
    }

    /// Why programs that have a shim would run unconfined, with this `PATH`.
    pub(crate) fn faults(&self, path: &OsStr) -> Vec<String> {
        let (names, mut faults) = (self.names(), Vec::new());
        let directories: Vec<_> = env::split_paths(path).collect();
        let Some(place) = directories.iter().position(|directory| *directory == self.directory) else {
            faults.extend(
                names.first().map(|_| format!("{} is not on PATH, so no shim is used", self.directory.display())),
            );
            return faults;
        };
        for name in names {
            let interpreter =
                programs::interpreter_of(&self.directory.join(&name)).into_iter().next().unwrap_or_default();
            if let Some(earlier) = directories[..place].iter().map(|it| it.join(&name)).find(|it| is_executable(it)) {
                faults.push(format!("{} comes first on PATH, so {name} is not confined", earlier.display()));
            } else if !is_executable(&interpreter) {
                faults
                    .push(format!("the shim of {name} names {}, which is gone; make it again", interpreter.display()));
            }
        }
        faults
    }

    /// For bash and zsh. It puts the shims first again at each prompt and at each use, since version managers and
    /// virtual environments put their own directories there.
    pub(crate) fn shell_code(&self) -> String {
        let directory = quote_word(&self.directory);
        let mut code = format!(
            "_palisade_first() {{\n  local status_before=$? shims={directory}\n  \
             case $PATH in \"$shims\":*) ;; *) PATH=:$PATH:; PATH=${{PATH//\":$shims:\"/:}}; PATH=$shims${{PATH%:}} ;; esac\n  \
             return $status_before\n}}\n_palisade_first\n\
             if [ -n \"${{ZSH_VERSION-}}\" ]; then\n  precmd_functions+=(_palisade_first)\nelse\n  \
             PROMPT_COMMAND=\"${{PROMPT_COMMAND:+$PROMPT_COMMAND\n}}_palisade_first\"\nfi\n"
        );
        for name in self.names() {
            code += &format!("function {name} {{ _palisade_first; command {name} \"$@\"; }}\n");
        }
        code
    }
}

fn is_a_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._+-".contains(letter))
}

/// By its name on `PATH`, if that leads here: an upgrade may move what a link there names.
fn own_path() -> Result<PathBuf> {
    let real = env::current_exe().context(|| "cannot tell where this binary is".into())?;
    let on_path =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|it| it.join("palisade")).collect::<Vec<_>>();
    let leads_here = |path: &Path| path.is_absolute() && path.canonicalize().is_ok_and(|it| it == real);
    Ok(on_path.into_iter().find(|path| leads_here(path)).unwrap_or(real.clone()))
}
