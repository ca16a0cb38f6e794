//! The policy's files as one commit has them, for `--config-ref`.

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    base::{
        error::{Context, Error, Result, bail},
        text::printable,
    },
    compat::{correctless_config, formats},
    config::{
        Config, Format, Located,
        request::{Request, Target},
    },
    facts,
    facts::Project,
    run::{Deadline, confined_git},
};

const MOST_NAMED: usize = 20;

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The request's project, with the config that applies there in the commit called `name`.
pub(super) fn project_at(name: &str, request: &Request, deadline: &Deadline) -> Result<Project> {
    let mut project = Project::around(request)?;
    let Some(root) = project.git_root().map(Path::to_owned) else {
        bail!("--config-ref needs a git repository, and {} is in none", project.origin.display())
    };
    let (origin, explicit) = (project.origin.clone(), request.config.as_deref());
    // A search that finds nothing names every place to look, so that git is asked once.
    let mut candidates = Vec::new();
    let _ = facts::locate_with(&origin, Some(&root), explicit, |path| {
        candidates.push(path.to_owned());
        false
    });
    let mut commit = Commit { root: &root, name: name.to_owned(), deadline };
    let configs = commit.ask(&candidates)?;
    if let Some(located) = facts::locate_with(&origin, Some(&root), explicit, |path| configs.contains_key(path))? {
        project.config =
            formats::parse(&located, &configs[&located.path]).context(|| format!("in commit {}", commit.short()))?;
        if let Target::Named(..) = request.target {
            project.config.warnings.extend(differences(&project.config, &located, &commit));
        }
        commit.take_pattern_files(&mut project.config, &located.workspace)?;
        project.workspace = Some(located.workspace);
    }
    project.config.commit = Some(commit.short().into());
    project.read_layers(request)?;
    // The checkout has no say in a profile either.
    let profiles = project.profile_files(request);
    let committed = commit.files(&profiles)?;
    for file in profiles {
        let content = match committed.get(&file) {
            Some(content) => Ok(content.clone()),
            None if file.starts_with(&root) => {
                Err(Error::new(format!("cannot read {}: there is no such file", file.display())))
            }
            None => project.config.profile_file(&file),
        };
        project.config.profile_contents.insert(file, content);
    }
    Ok(project)
}

/// Names the commands that the checkout adds or changes, which someone may take to have run.
fn differences(committed: &Config, located: &Located, commit: &Commit<'_>) -> Option<String> {
    let mut names = Vec::new();
    let known: BTreeMap<_, _> = committed.commands.iter().map(|command| (&command.name, &command.runs)).collect();
    for command in formats::load(located).ok()?.commands {
        match known.get(&command.name) {
            None => names.push(format!("`{}` (new)", command.name)),
            Some(runs) if **runs != command.runs => names.push(format!("`{}` (changed)", command.name)),
            Some(_) => {}
        }
    }
    if names.len() > MOST_NAMED {
        let more = names.split_off(MOST_NAMED).len();
        names.push(format!("{more} more"));
    }
    let (names, commit) = (printable(&names.join(", ")), commit.short());
    (!names.is_empty()).then(|| {
        format!("the commands are those of commit {commit}, so these do not run as the checkout has them until it is merged: {names}")
    })
}

struct Commit<'a> {
    root: &'a Path,
    /// As it was typed, and its id once git has answered.
    name: String,
    deadline: &'a Deadline,
}

impl Commit<'_> {
    fn short(&self) -> &str {
        self.name.get(..12).unwrap_or(&self.name)
    }

    /// The contents of those `paths` that are files in the commit.
    fn files(&mut self, paths: &[PathBuf]) -> Result<Files> {
        if paths.iter().any(|path| path.starts_with(self.root)) { self.ask(paths) } else { Ok(Files::new()) }
    }

    fn take_pattern_files(&mut self, config: &mut Config, workspace: &Path) -> Result<()> {
        let (are_optional, redact) = (config.format == Format::Correctless, &mut config.redact);
        if are_optional {
            redact.pattern_files = correctless_config::PATTERN_FILES.map(|file| workspace.join(file)).into();
        }
        redact.committed = self.files(&redact.pattern_files)?;
        let is_missing = |file: &PathBuf| file.starts_with(self.root) && !redact.committed.contains_key(file);
        redact.pattern_files.retain(|file| !are_optional || !is_missing(file));
        match redact.pattern_files.iter().find(|file| is_missing(file)) {
            Some(file) => bail!("--config-ref: the pattern file {file:?} is not in that commit"),
            None => Ok(()),
        }
    }

    fn ask(&mut self, paths: &[PathBuf]) -> Result<Files> {
        let commit = format!("{}^{{commit}}", self.name);
        let (mut questions, mut inside) = (vec![commit.clone().into_bytes()], Vec::new());
        for path in paths {
            if let Ok(name) = path.strip_prefix(self.root) {
                questions.push([commit.as_bytes(), b":", name.as_os_str().as_bytes()].concat());
                inside.push((path, name));
            }
        }
        if questions.iter().flatten().any(|byte| b"\n\0".contains(byte)) {
            bail!("--config-ref cannot take a name or a directory with a line break in it");
        }
        let batch = ["cat-file", "--batch=%(objecttype) %(objectsize) %(objectname)", "--follow-symlinks"];
        let input = [questions.join(&b'\n'), vec![b'\n']].concat();
        let output = confined_git(self.root, &batch, &input, self.deadline);
        // Git's words for a fetch that it may not make.
        if output.as_ref().is_err_and(|error| {
            ["promisor", "lazy fetch", "not allowed"].iter().any(|it| error.to_string().contains(it))
        }) {
            return Err(self.incomplete());
        }
        let output = output.context(|| format!("--config-ref {}", self.name))?;
        let mut rest = &output[..];
        let Some(("commit", id, _)) = next_answer(&mut rest) else {
            bail!("--config-ref: cannot find the commit `{}`; fetch it first", self.name)
        };
        self.name = id.to_owned();
        let (mut files, mut absent) = (Files::new(), Vec::new());
        for (path, name) in inside {
            match next_answer(&mut rest) {
                Some(("blob", _, content)) => _ = files.insert(path.clone(), content.to_vec()),
                Some(("symlink" | "dangling" | "loop", ..)) => {
                    bail!("--config-ref: {name:?} is a link that leads to no file in that commit")
                }
                Some(_) => {}
                None => absent.push(format!(":(literal){}", name.display())),
            }
        }
        self.check_absent(&absent)?;
        Ok(files)
    }

    /// Git calls a file missing both if the commit has none, and if this clone lacks its content.
    fn check_absent(&self, paths: &[String]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let mut arguments = vec!["ls-tree", "--name-only", &self.name, "--"];
        arguments.extend(paths.iter().map(String::as_str));
        let listed =
            confined_git(self.root, &arguments, &[], self.deadline).context(|| self.incomplete().to_string())?;
        if listed.is_empty() { Ok(()) } else { Err(self.incomplete()) }
    }

    fn incomplete(&self) -> Error {
        Error::new(format!(
            "--config-ref: this clone lacks files of {0}, as a partial clone does, and Palisade fetches nothing; \
             have git fetch them first, with `git diff --shortstat {0} --`",
            self.name
        ))
    }
}

/// Takes one answer off `rest`: its kind, id and content. `None` if there is no such object.
fn next_answer<'a>(rest: &mut &'a [u8]) -> Option<(&'a str, &'a str, &'a [u8])> {
    let (header, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
    *rest = &after[1..];
    // Such a line repeats the question, whatever that holds.
    let header = str::from_utf8(header).ok().filter(|line| !line.ends_with(" missing"))?;
    let mut words = header.split(' ');
    let (kind, size) = (words.next()?, words.next()?.parse().ok()?);
    let (content, after) = rest.split_at_checked(size)?;
    *rest = after.get(1..)?;
    Some((kind, words.next().unwrap_or_default(), content))
}
