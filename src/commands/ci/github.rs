//! A step of GitHub Actions: what its commands may pass on to the runner, and what Palisade adds.

use super::losses::Losses;
use crate::{
    base::{glob::is_listed, text::quote_word},
    policy::outcome::Difference,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::fcntl::OFlag;

use super::{
    Entry, assignments, complaint, deciding, results,
    stand_ins::{ARTIFACTS, ENV, LARGEST, LENT, OUTPUT, PATH, SUMMARY, StandIns},
    summary::summary,
    text::line,
};
use crate::{
    base::{
        error::{Context as _, Result, bail},
        store::Dir,
    },
    facts::{Facts, output_redactor},
    policy::names::SandboxMode,
    redact::{Redacted, Redactor, declarations::Declarations},
};

/// The files through which a step steers the runner and the steps after it.
const RUNNER_FILES: [&str; 6] = [ENV, PATH, OUTPUT, "GITHUB_STATE", SUMMARY, ARTIFACTS];
const OUR_OUTPUTS: [&str; 4] = ["status", "exit-code", "audit-hash", "outputs"];
/// What the commands' summaries leave for Palisade's table.
const ROOM_FOR_TABLE: usize = 32 << 10;
const NAMES: &str = "a name may hold letters, digits, `_-.` and no secret";

pub(crate) fn is_github() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| !value.is_empty() && value != "false")
}

pub(crate) struct GitHub {
    /// The runner's, opened before any command could put something else in their place.
    files: BTreeMap<&'static str, Result<File>>,
    declarations: Arc<Declarations>,
    /// What the commands have passed on.
    outputs: BTreeMap<String, String>,
    summaries: String,
}

/// One command's share of the step.
pub(crate) struct Turn {
    stand_ins: StandIns,
    for_output: Redactor,
    for_words: Redactor,
    only_observes: bool,
    export: Vec<String>,
    too_short: usize,
}

/// What to say once a command has ended.
pub(crate) struct Remarks {
    pub warnings: Vec<Redacted>,
    pub note: Option<Redacted>,
    /// Their texts are redacted.
    pub differences: Vec<Difference>,
}

impl GitHub {
    pub(crate) fn open(workspace: &Path, declarations: Declarations) -> Self {
        let mut files = BTreeMap::new();
        for variable in LENT {
            let Some(path) = runner_file(variable) else { continue };
            let file = Dir::holding(&path, workspace)
                .and_then(|(dir, name)| dir.open_regular(&name, OFlag::O_RDWR | OFlag::O_APPEND | OFlag::O_CREAT));
            files.insert(variable, file.context(|| attempt(variable)));
        }
        Self { files, declarations: Arc::new(declarations), outputs: BTreeMap::new(), summaries: String::new() }
    }

    /// Closes the runner's files to the command, and gives it its own.
    pub(crate) fn begin(&self, facts: &mut Facts) -> Result<Turn> {
        let declared = self.declarations.declared();
        facts.protect.extend(RUNNER_FILES.into_iter().filter_map(runner_file));
        facts.request.stdio.declarations = Some(Arc::clone(&self.declarations));
        facts.redactor = facts.redactor.with(&declared.likely);
        Ok(Turn {
            stand_ins: StandIns::lend(facts)?,
            for_output: output_redactor(&facts.redactor, &facts.grants),
            for_words: facts.redactor.clone(),
            only_observes: facts.grants.mode == Some(SandboxMode::Observe),
            export: facts.grants.export.clone(),
            too_short: declared.too_short,
        })
    }

    /// Passes on what the command left in its files.
    pub(crate) fn end(&mut self, turn: &Turn) -> Remarks {
        let (declared, mut warnings, mut losses) = (self.declarations.declared(), Vec::new(), Losses::default());
        let (for_output, for_words) = (turn.for_output.with(&declared.all), turn.for_words.with(&declared.likely));
        if declared.too_short > turn.too_short {
            warnings.push("add-mask was given a value that is too short to mask safely, and it may show".into());
        }
        for variable in LENT {
            let passed_on = turn.stand_ins.read(variable).and_then(|bytes| {
                let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                match variable {
                    _ if text.trim().is_empty() => Ok(()),
                    OUTPUT => self.take_outputs(&text, &for_output, &mut losses),
                    SUMMARY => self.take_summary(for_output.text(&text).as_str()),
                    _ if turn.only_observes => {
                        let flags = lacking_exports(variable, &text, &turn.export).join(" ");
                        if !flags.is_empty() {
                            warnings.push(format!("a confined run would pass {variable} on only with {flags}"));
                        }
                        self.append(variable, &text)
                    }
                    ENV => self.take_variables(&text, &turn.export, &for_output, &mut losses),
                    _ if !is_listed(&turn.export, export_name(variable)) => {
                        losses.add(variable.into(), Some(export_flag(export_name(variable))));
                        Ok(())
                    }
                    _ => self.append(variable, &losses.masked(variable, &text, &for_output)),
                }
            });
            match passed_on {
                Ok(()) => {}
                Err(error) if variable == SUMMARY => {
                    warnings.push(format!("what the command wrote to {variable} is not passed on: {error}"));
                }
                Err(error) => losses.add(format!("{variable} ({error})"), None),
            }
        }
        let note = turn.stand_ins.newly_used_temp().map(|temp| {
            for_words
                .text(&format!("the command's RUNNER_TEMP is {}, where other steps find its files", temp.display()))
        });
        let warnings = warnings.iter().map(|warning| for_words.text(warning)).collect();
        Remarks { warnings, note, differences: losses.redacted(&for_words) }
    }

    fn take_outputs(&mut self, text: &str, redactor: &Redactor, losses: &mut Losses) -> Result<()> {
        // The runner takes the last value of a name, in whatever case.
        let mut wanted = BTreeMap::new();
        for (name, value) in assignments::parse(text)? {
            wanted.insert(name.to_ascii_lowercase(), (name, value));
        }
        let (taken, mut accepted, mut lines) = (self.taken_names()?, Vec::new(), String::new());
        for (key, (name, value)) in wanted {
            if !is_usable_name(name, redactor) {
                losses.add(format!("an output ({NAMES})"), None);
            } else if taken.contains(&key) {
                losses.add(format!("the output {name} (the step itself or Palisade sets it)"), None);
            } else {
                let clean = losses.masked(&format!("the output {name}"), &value, redactor);
                lines += &assignments::spell(name, &clean);
                accepted.push((name.to_owned(), clean));
            }
        }
        self.append(OUTPUT, &lines)?;
        for (name, value) in accepted {
            self.outputs.retain(|earlier, _| !earlier.eq_ignore_ascii_case(&name));
            self.outputs.insert(name, value);
        }
        Ok(())
    }

    /// A variable steers the later steps, which run outside the sandbox. So only the exported ones are passed on.
    fn take_variables(&self, text: &str, export: &[String], redactor: &Redactor, losses: &mut Losses) -> Result<()> {
        let mut lines = String::new();
        for (name, value) in assignments::parse(text)? {
            if !is_usable_name(name, redactor) {
                losses.add(format!("a variable in {ENV} ({NAMES})"), None);
            } else if is_listed(export, name) {
                lines += &assignments::spell(name, &losses.masked(&format!("{name} in {ENV}"), &value, redactor));
            } else {
                losses.add(format!("{name} in {ENV}"), Some(export_flag(name)));
            }
        }
        self.append(ENV, &lines)
    }

    /// The outputs that no command may replace, in lower case: Palisade's, and those that the step set outside it.
    fn taken_names(&self) -> Result<BTreeSet<String>> {
        let bytes = self.content(OUTPUT)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let (mut values, mut of_commands) = (BTreeMap::new(), Vec::from_iter(self.outputs.clone()));
        for (name, value) in assignments::parse(&text).context(|| "the step's own file is malformed".into())? {
            // An earlier Palisade of this step has listed its commands' outputs.
            if name == "outputs" {
                of_commands.extend(serde_json::from_str::<BTreeMap<String, String>>(&value).unwrap_or_default());
            }
            values.insert(name.to_ascii_lowercase(), value);
        }
        for (name, value) in of_commands {
            if values.get(&name.to_ascii_lowercase()) == Some(&value) {
                values.remove(&name.to_ascii_lowercase());
            }
        }
        Ok(values.into_keys().chain(OUR_OUTPUTS.map(String::from)).collect())
    }

    fn take_summary(&mut self, text: &str) -> Result<()> {
        if self.content(SUMMARY)?.len() + self.summaries.len() + text.len() + ROOM_FOR_TABLE > LARGEST {
            bail!("the step's summary would be over the runner's 1 MiB; write less");
        }
        self.summaries += &format!("\n{text}\n");
        Ok(())
    }

    fn content(&self, variable: &str) -> Result<Vec<u8>> {
        let (Some(file), mut bytes) = (self.files.get(variable), Vec::new()) else { return Ok(Vec::new()) };
        let mut file = file.as_ref().map_err(Clone::clone)?;
        io::Seek::rewind(&mut file).and_then(|()| file.read_to_end(&mut bytes)).context(|| attempt(variable))?;
        Ok(bytes)
    }

    /// Starts on a new line.
    fn append(&self, variable: &str, text: &str) -> Result<()> {
        let Some(file) = self.files.get(variable) else { return Ok(()) };
        let start = if self.content(variable)?.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
        file.as_ref()
            .map_err(Clone::clone)?
            .write_all(format!("{start}{text}").as_bytes())
            .context(|| attempt(variable))
    }

    pub(crate) fn report(self, entries: &[Entry]) -> Result<()> {
        let outputs = self.append(OUTPUT, &self.own_outputs(entries));
        let room = LARGEST.saturating_sub(self.content(SUMMARY)?.len() + self.summaries.len() + 1);
        // Ours goes first: a comment or a fence that a command leaves open would swallow it.
        self.append(SUMMARY, &(summary(entries, room) + &self.summaries)).and(outputs)
    }

    fn own_outputs(&self, entries: &[Entry]) -> String {
        let Some(result) = deciding(entries) else { return String::new() };
        let hash = results(entries).rev().find_map(|result| result.audit_hash.as_deref());
        let (status, exit) = (result.status, result.process_exit_code());
        let mut text = format!("status={status}\nexit-code={exit}\naudit-hash={}\n", hash.unwrap_or_default());
        // An action hands on only the outputs that it declares, so the commands' also go into one.
        if !self.outputs.is_empty() {
            text += &assignments::spell("outputs", &serde_json::json!(self.outputs).to_string());
        }
        text
    }
}

fn is_usable_name(name: &str, redactor: &Redactor) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && redactor.text(name).as_str() == name
}

/// What `--export` calls a file that is passed on whole.
fn export_name(variable: &str) -> &str {
    if variable == PATH { "PATH" } else { variable }
}

fn export_flag(name: &str) -> String {
    format!("--export {}", quote_word(name))
}

/// The flags without which `text` would not be passed on. No value is repeated.
fn lacking_exports(variable: &str, text: &str, export: &[String]) -> Vec<String> {
    let mut names = BTreeSet::from([export_name(variable)]);
    if variable == ENV {
        names = assignments::parse(text).unwrap_or_default().into_iter().map(|(name, _)| name).collect();
    }
    names.into_iter().filter(|name| !is_listed(export, name)).map(export_flag).collect()
}

fn runner_file(variable: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(variable)?).ok()
}

fn attempt(variable: &str) -> String {
    format!("cannot write the file that {variable} names")
}

/// Workflow commands for refusals and warnings, among which are the gaps. They start a new line.
pub(crate) fn annotations(entries: &[Entry]) -> String {
    let mut lines = Vec::new();
    for Entry { name, result } in entries {
        let Some(result) = result else { continue };
        let error = complaint(result).map(|why| ("error", format!("{}: {}: {why}", line(name, 200), result.status)));
        let warnings = result.warnings.iter().map(|warning| ("warning", warning.clone()));
        for (level, message) in error.into_iter().chain(warnings) {
            let message = line(&message, 2000).replace('%', "%25");
            let annotation = format!("::{level} title=Palisade::{message}\n");
            if !lines.contains(&annotation) {
                lines.push(annotation);
            }
        }
    }
    if lines.is_empty() { String::new() } else { format!("\n{}", lines.concat()) }
}
