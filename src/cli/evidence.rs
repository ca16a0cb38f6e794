//! `palisade evidence`: the recorded checks, and their verdict on the files as they are now.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{options::ConfigOptions, print, setup};
use crate::{
    api,
    audit::evidence::{self, Assessment, Changes, CheckRun, Judged, KEY_VARIABLE, Key, PublicKey, Verdict},
    base::{error::Result, paths, store::OutputFile, text::quote},
    commands::{
        ci::text::{line, or_dash, table},
        evidence::{Source, Wanted, assess},
    },
    config::request::{Request, Target},
    facts::Project,
};

const MAX_NAMED: usize = 20;

#[derive(Args)]
pub(super) struct Evidence {
    /// The evidence to read; several files for several shards
    #[arg(long, value_name = "FILE", num_args = 1..)]
    evidence_file: Vec<PathBuf>,
    /// Judge only this check, and require it; repeatable
    #[arg(long, value_name = "NAME")]
    check: Vec<String>,
    /// Print the verdict and the checks as JSON
    #[arg(long)]
    json: bool,
    /// Forget the recorded checks
    #[arg(long, conflicts_with_all = ["check", "json"])]
    clear: bool,
    /// Write the recorded checks to FILE, as signed in-toto statements
    #[arg(long, value_name = "FILE", conflicts_with_all = ["clear", "json"])]
    export: Option<PathBuf>,
    /// Judge these signed statements, in place of the recorded checks
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "key", conflicts_with_all = ["clear", "export", "evidence_file"])]
    verify: Vec<PathBuf>,
    /// A public key, or its file, whose signature counts; repeatable
    #[arg(long, value_name = "PUBLIC", requires = "verify", allow_hyphen_values = true)]
    key: Vec<String>,
    /// Print the public key with which your statements are verified
    #[arg(long, exclusive = true)]
    public_key: bool,
    /// Take the config from this commit, and not from the checkout
    #[arg(long, value_name = "REF")]
    config_ref: Option<String>,
    #[command(flatten)]
    config: ConfigOptions,
}

pub(super) fn evidence(options: Evidence) -> Result<u8> {
    let request =
        Request { config_ref: options.config_ref.clone(), ..options.config.request(Target::Argv(Vec::new())) };
    if options.public_key {
        return print::ours(&signing_key(&Project::around(&request)?)?.public().to_pem()?).map(|()| 0);
    }
    let project = api::project(&request)?;
    let typed = options.evidence_file.iter().chain(&options.verify);
    let mut files: Vec<_> = typed.map(|file| paths::absolute(file, &project.origin)).collect();
    if files.is_empty() {
        files.push(project.evidence_place().default_file());
    }
    if options.clear {
        for file in &files {
            let clear = || evidence::clear(file, &project.evidence_place());
            api::consent(&project, clear, |()| format!("forgot the checks in {}", file.display()))?;
        }
        return Ok(0);
    }
    let wanted = match (options.check.is_empty(), &options.export) {
        (false, _) => Wanted::Only(options.check),
        (true, Some(_)) => Wanted::Recorded,
        (true, None) => Wanted::All,
    };
    if let Some(output) = &options.export {
        return export(&request, &project, &files, wanted, &paths::absolute(output, &project.origin));
    }
    let keys = options.key.iter().map(|key| PublicKey::read(key, &project.origin)).collect::<Result<Vec<_>>>()?;
    let source = if keys.is_empty() { Source::Recorded(&files) } else { Source::Signed(&files, &keys) };
    let assessment = assess(&request, &project, &source, wanted)?;
    match options.json {
        true => print::json(&assessment)?,
        false => print::ours(&describe(&assessment, files.len() > 1))?,
    }
    Ok(u8::from(assessment.verdict != Verdict::Matched))
}

fn signing_key(project: &Project) -> Result<Key> {
    let given = project.variable(KEY_VARIABLE).filter(|text| !text.is_empty());
    Key::find(&project.state.path, given.as_ref().map(|text| text.to_string_lossy()).as_deref())
}

/// Whether every configured check is there is for the verifier to say, who may have several files.
fn export(request: &Request, project: &Project, files: &[PathBuf], wanted: Wanted, output: &Path) -> Result<u8> {
    let (place, key) = (project.evidence_place(), signing_key(project)?);
    let assessment = assess(request, project, &Source::Recorded(files), wanted)?;
    let (bundle, signed) = evidence::export(&assessment, &key)?;
    let mut lines: Vec<_> =
        signed.iter().map(|check| format!("Signed that `{}` {}", check.run.name, check.note)).collect();
    let write = || {
        OutputFile::open(output, project.scope())?.write(bundle.as_bytes())?;
        files.iter().try_for_each(|file| evidence::add_output(file, &place, output))
    };
    api::consent(project, write, |()| format!("{}, with the key {}", lines.join("; "), key.public().id()))?;
    if assessment.verdict != Verdict::Matched {
        lines.push(format!("{}: {}", assessment.verdict, assessment.reason));
    }
    setup::say(&lines).map(|_| u8::from(assessment.verdict != Verdict::Matched))
}

fn describe(assessment: &Assessment, has_shards: bool) -> String {
    let verdict = format!("{}: {}\n", assessment.verdict, line(&assessment.reason, 1000));
    if assessment.checks.is_empty() {
        return verdict;
    }
    let row = |check: &Judged| {
        let outcome = check.run.outcome.as_ref();
        let shard = has_shards.then(|| format!(" ({})", check.file.display()));
        [
            line(&check.run.name, 60),
            or_dash(outcome.map(|outcome| outcome.status)),
            or_dash(outcome.and_then(|outcome| outcome.exit_code)),
            line(&(check.note.clone() + &shard.unwrap_or_default()), 1000),
        ]
    };
    let mut rows = vec![["CHECK", "STATUS", "EXIT", "NOTE"].map(String::from)];
    rows.extend(assessment.checks.iter().map(row));
    let details = [String::new()].into_iter().chain(assessment.checks.iter().map(details));
    let table = table(&rows);
    let listed: String = table.split_inclusive('\n').zip(details).map(|(row, more)| row.to_owned() + &more).collect();
    format!("{listed}\n{verdict}")
}

fn details(check: &Judged) -> String {
    let steps = check.run.outcome.iter().map(|outcome| &outcome.steps).filter(|all| all.len() > 1);
    let steps = steps.flatten().map(|step| {
        let words: Vec<_> = step.argv.iter().map(Into::into).collect();
        format!("step {} ({}): {}", step.status, or_dash(step.exit_code), quote(&words))
    });
    let lines = name_conditions(&check.run)
        .into_iter()
        .chain(steps)
        .chain(name_changes(&check.run.changed_by_check, "by the check"))
        .chain(name_changes(&check.changed_since, "since"));
    lines.map(|text| format!("  {}\n", line(&text, 500))).collect()
}

fn name_changes(changes: &Changes, when: &str) -> Vec<String> {
    let named = changes.files.iter().take(MAX_NAMED);
    let mut lines: Vec<_> = named.map(|(path, how)| format!("{how} {when}: {path}")).collect();
    if changes.count > lines.len() {
        lines.push(format!("and {} more files", changes.count - lines.len()));
    }
    lines
}

fn name_conditions(run: &CheckRun) -> Vec<String> {
    let Some(conditions) = run.conditions() else {
        let lack = "an older Palisade recorded it, so it lacks its definition, its sandbox and its count of tests";
        return Vec::from_iter(run.outcome.as_ref().map(|_| lack.to_owned()));
    };
    let mut lines = vec![format!("tests: {}", run.tests().map_or("uncounted".into(), ToString::to_string))];
    let gaps = conditions.gaps.iter().map(|(protection, state)| format!("{protection} {state}")).collect();
    let differences = conditions.differences.iter().map(|it| format!("{} {}", it.kind, it.target)).collect();
    for (title, items) in [
        ("gaps", &gaps),
        ("grants", &conditions.grants),
        ("refused hosts", &conditions.refused_hosts),
        ("differences", &differences),
    ] {
        if !items.is_empty() {
            lines.push(format!("{title}: {}", items.join(", ")));
        }
    }
    lines
}
