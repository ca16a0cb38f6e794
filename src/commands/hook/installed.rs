//! The entry that puts the hook into a harness's settings, and what is wrong with one that is there.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    advice::binary,
    event::{EVENT, STOP, tools},
};
use crate::{
    base::{
        error::Result,
        files::read_start,
        text::{quote, quote_word},
    },
    facts::Project,
    policy::{denylist::simple_commands, names::Harness, regex::compile},
};

const LARGEST_SETTINGS: u64 = 4 << 20;

/// What to merge into the harness's settings. `options` are the hook's.
pub(crate) fn settings_entry(harness: Harness, options: &[OsString]) -> Result<Value> {
    let program = binary()?;
    // Only exit code 2 blocks in every version, and only `onFailure` covers a timeout.
    let command = quote(&[&[program.clone(), "hook".into()], options].concat());
    let hook = json!({ "type": "command", "command": format!("{command} || exit 2"), "onFailure": "block" });
    let mut entry = json!({ "hooks": { EVENT: [{ "matcher": tools(harness).join("|"), "hooks": [hook] }] } });
    // Here a hook that always failed would keep the agent going for ever.
    entry["hooks"][STOP] = json!([{ "hooks": [{ "type": "command", "command": command }] }]);
    if harness == Harness::ClaudeCode {
        entry["permissions"] = json!({ "allow": [format!("Bash({} hook *)", quote_word(program)), "Bash(exit)"] });
    }
    Ok(entry)
}

#[derive(Serialize)]
pub(crate) struct Installed {
    pub harness: &'static str,
    pub file: PathBuf,
    pub problems: Vec<String>,
}

/// Each settings file that names the hook. `check_options` says what is wrong with the words after `palisade`.
pub(crate) fn installed_hooks(
    project: &Project,
    check_options: &dyn Fn(&[String]) -> Option<String>,
) -> Vec<Installed> {
    let mut found = Vec::new();
    for &harness in Harness::ALL {
        let settings = read_settings(harness, project);
        let switch = settings.iter().find(|(_, it)| it["disableAllHooks"] == true || it["features"]["hooks"] == false);
        for (file, settings) in &settings {
            let groups = settings["hooks"][EVENT].as_array().into_iter().flatten();
            let mut ours = Vec::new();
            for group in groups {
                let hooks = group["hooks"].as_array().into_iter().flatten();
                ours.extend(hooks.filter_map(|hook| Some((group, hook, our_words(hook["command"].as_str()?)?))));
            }
            if ours.is_empty() {
                continue;
            }
            let mut problems = Vec::from_iter(switch.map(|(file, _)| format!("{} switches hooks off", file.display())));
            let mut missed = tools(harness).to_vec();
            for (group, hook, words) in ours {
                missed.retain(|tool| !matches(&group["matcher"], tool));
                problems.extend(faults(hook, &words[0], project));
                problems.extend(check_options(&words[1..]));
            }
            if !missed.is_empty() {
                problems.push(format!("its matcher leaves out {}", missed.join(", ")));
            }
            found.push(Installed { harness: harness.as_str(), file: file.clone(), problems });
        }
    }
    found
}

fn read_settings(harness: Harness, project: &Project) -> Vec<(PathBuf, Value)> {
    let names: &[_] = match harness {
        Harness::ClaudeCode => &["settings.json", "settings.local.json"],
        Harness::Codex => &["hooks.json", "config.toml"],
    };
    let of_the_project = project.workspace.as_ref().map(|workspace| workspace.join(harness.directory()));
    let mut settings = Vec::new();
    for directory in project.expand(harness.home()).into_iter().chain(of_the_project) {
        for file in names.iter().map(|name| directory.join(name)) {
            let Some(bytes) = read_start(&file, LARGEST_SETTINGS) else { continue };
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            let parsed = serde_json::from_str(&text).ok().or_else(|| toml::from_str(&text).ok());
            settings.extend(parsed.map(|parsed| (file, parsed)));
        }
    }
    settings
}

/// The words of the `palisade hook` in a line of shell text.
fn our_words(line: &str) -> Option<Vec<String>> {
    let is_ours = |words: &Vec<String>| matches!(&words[..], [program, verb, ..] if program.ends_with("palisade") && verb == "hook");
    simple_commands(line).ok()?.into_iter().find(is_ours)
}

fn matches(matcher: &Value, tool: &str) -> bool {
    match matcher.as_str().unwrap_or_default() {
        "" | "*" => true,
        pattern => compile(&format!("^({pattern})$")).is_ok_and(|regex| regex.is_match(tool.as_bytes())),
    }
}

fn faults(hook: &Value, program: &str, project: &Project) -> Vec<String> {
    let mut faults = Vec::new();
    if hook["onFailure"] != "block" {
        faults.push(r#"without "onFailure": "block", a command runs unconfined if the hook fails"#.to_owned());
    }
    if hook["async"] == true {
        faults.push("the harness does not wait for an `async` hook".into());
    }
    let path = project.variable("PATH").unwrap_or_default();
    let is_found = match project.expand(program).filter(|_| program.contains('/')) {
        Some(file) => file.is_file(),
        None => program.contains('$') || std::env::split_paths(&path).any(|it| it.join(Path::new(program)).is_file()),
    };
    if !is_found {
        faults.push(format!("there is no program {program}"));
    }
    faults
}
