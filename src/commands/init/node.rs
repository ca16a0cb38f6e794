//! JavaScript: which package manager, and which of the package's scripts.

use serde_json::Value;

use super::project::{Project, Suite, word};

const MANAGERS: [(&str, &[&str]); 4] = [
    ("pnpm", &["pnpm-lock.yaml", "pnpm-workspace.yaml"]),
    ("bun", &["bun.lock", "bun.lockb"]),
    ("yarn", &["yarn.lock"]),
    ("npm", &["package-lock.json"]),
];
const RUNNERS: [&str; 7] = ["vitest", "jest", "mocha", "ava", "tap", "tape", "jasmine"];

pub(super) fn suite(project: &Project) -> Option<Suite> {
    let manifest = manifest(project, "package.json");
    let tool = manager(project);
    if let Some(name) = test_script(project, &manifest) {
        return Some(scripted(project, &manifest, tool, name));
    }
    if let Some(settings) = ["deno.json", "deno.jsonc"].into_iter().find_map(|name| project.text(name)) {
        let has_task = settings
            .split_once("\"tasks\"")
            .is_some_and(|(_, tasks)| tasks.split_once('}').is_some_and(|(tasks, _)| tasks.contains("\"test\"")));
        // Palisade confines it, so Deno need not ask.
        return Some(Suite::new("deno", if has_task { "deno task test" } else { "deno test --allow-all" }));
    }
    if manifest.is_null() {
        return None;
    }
    if let Some(test) = every_member(project, &manifest, tool) {
        return Some(Suite::new(tool, test));
    }
    // It may work once more is installed.
    let last_resort = || script(&manifest, "test").map(|_| scripted(project, &manifest, tool, "test"));
    runner(project, &manifest, tool).or_else(last_resort)
}

/// The runner that the test files are written for, with no script around it.
fn runner(project: &Project, manifest: &Value, tool: &'static str) -> Option<Suite> {
    let is_test = |file: &String| {
        let is_script = [".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx"].iter().any(|end| file.ends_with(end));
        is_script
            && (file.starts_with("test/") || [".test.", ".spec.", "__tests__/"].iter().any(|part| file.contains(part)))
    };
    let mut tests = project.files();
    tests.retain(is_test);
    if tests.is_empty() {
        return None;
    }
    if tool == "bun" {
        return Some(Suite { tool, test: "bun test".into(), coverage: Some("bun test --coverage".into()) });
    }
    let declared = RUNNERS.into_iter().find(|name| declares(manifest, name));
    if let Some(program) = declared.and_then(|name| project.nearest(&format!("node_modules/.bin/{name}"))) {
        // The others look for tests by themselves.
        let files = if declared == Some("tape") { " test/*.js" } else { "" };
        return Some(Suite::new(tool, format!("CI=1 {program}{files}")));
    }
    if script(manifest, "test").is_some() && !tests.iter().any(|file| project.mentions(file, &["node:test"])) {
        return None;
    }
    Some(Suite { tool, test: "node --test".into(), coverage: Some("node --test --experimental-test-coverage".into()) })
}

fn manifest(project: &Project, file: &str) -> Value {
    serde_json::from_str(&project.text(file).unwrap_or_default()).unwrap_or_default()
}

fn script<'a>(manifest: &'a Value, name: &str) -> Option<&'a str> {
    // `npm init` writes a test script that only fails.
    manifest["scripts"][name].as_str().filter(|body| !body.trim().is_empty() && !body.contains("no test specified"))
}

fn declares(manifest: &Value, package: &str) -> bool {
    !manifest["devDependencies"][package].is_null() || !manifest["dependencies"][package].is_null()
}

/// A member of a monorepo has its root's.
fn manager(project: &Project) -> &'static str {
    for dir in project.dir.ancestors().take_while(|dir| dir.starts_with(project.workspace)) {
        let level = project.at(dir);
        let manifest = manifest(&level, "package.json");
        let declared = manifest["packageManager"].as_str().unwrap_or_default();
        let named = MANAGERS.iter().find(|(name, _)| declared.starts_with(name));
        // A lock file may be left from a manager that this machine does not have.
        let mut locked = MANAGERS.iter().filter(|(_, files)| level.has_any(files));
        let installed = locked.clone().find(|(name, _)| project.program(name).is_some());
        if let Some((name, _)) = named.or(installed).or(locked.next()) {
            return name;
        }
    }
    "npm"
}

/// For the root of a monorepo that has no test script of its own.
fn every_member(project: &Project, root: &Value, tool: &str) -> Option<&'static str> {
    let has_tests = |file: &String| {
        let Some(dir) = file.strip_suffix("/package.json") else { return false };
        test_script(&project.at(dir), &manifest(project, file)) == Some("test")
    };
    let is_root = project.has("pnpm-workspace.yaml") || !root["workspaces"].is_null();
    if !is_root || !project.files().iter().any(has_tests) {
        return None;
    }
    Some(match tool {
        "pnpm" => "CI=1 pnpm --recursive test",
        "bun" => "CI=1 bun run --filter '*' test",
        "yarn" if project.mentions("yarn.lock", &["__metadata:"]) => "CI=1 yarn workspaces foreach --all run test",
        // Yarn 1 would stop at a member that has no tests.
        _ => "CI=1 npm test --workspaces --if-present",
    })
}

fn scripted(project: &Project, manifest: &Value, tool: &'static str, name: &str) -> Suite {
    let body = script(manifest, name).unwrap_or_default();
    let uses = |runner: &str| body.split_whitespace().any(|word| word == runner);
    // On a terminal, these would wait for changes instead of ending.
    let ci = if uses("vitest") || uses("react-scripts") { "CI=1 " } else { "" };
    // `bun test` is bun's own runner.
    let start =
        if name == "test" && tool != "bun" { format!("{tool} test") } else { format!("{tool} run {}", word(name)) };
    let test = format!("{ci}{start}");
    let installed = |name: &str| project.nearest(&format!("node_modules/{name}"));
    let takes_flag = uses("jest")
        || uses("react-scripts")
        || uses("vitest") && installed("@vitest/coverage-v8").or(installed("@vitest/coverage-istanbul")).is_some();
    let own = ["coverage", "test:coverage", "test:cov"].into_iter().find(|name| script(manifest, name).is_some());
    let wrapper = installed(".bin/c8").or(installed(".bin/nyc"));
    let plain = |c: char| c.is_ascii_alphanumeric() || " -_./*=".contains(c);
    let coverage = match (own, wrapper, body.strip_prefix("node --test")) {
        (Some(name), ..) => Some(format!("{ci}{tool} run {name}")),
        _ if takes_flag => Some(format!("{test}{} --coverage", if tool == "npm" { " --" } else { "" })),
        (_, Some(wrapper), _) => Some(format!("{ci}{wrapper} {start}")),
        (.., Some(rest)) if rest.chars().all(plain) => Some(format!("node --experimental-test-coverage --test{rest}")),
        _ => None,
    };
    Suite { tool, test, coverage }
}

/// `test` often lints and audits too. If it needs the network or a missing program, a script that only tests.
fn test_script<'a>(project: &Project, manifest: &'a Value) -> Option<&'a str> {
    script(manifest, "test")?;
    let is_installed = project.nearest("node_modules").or(project.nearest(".pnp.cjs")).is_some();
    if !is_installed || can_run(project, manifest, "test", &mut Vec::new()) {
        return Some("test");
    }
    for name in manifest["scripts"].as_object().into_iter().flat_map(|scripts| scripts.keys()) {
        let kind = name.trim_start_matches("tests").trim_start_matches("test").trim_start_matches([':', '-']);
        let only_tests = ["unit", "only"].contains(&kind) || RUNNERS.contains(&kind);
        if only_tests && script(manifest, name).is_some() && can_run(project, manifest, name, &mut Vec::new()) {
            return Some(name);
        }
    }
    None
}

/// Follows the script's hooks and the scripts that it calls. `seen` has those that were looked at.
fn can_run(project: &Project, manifest: &Value, name: &str, seen: &mut Vec<String>) -> bool {
    if seen.len() > 100 || seen.iter().any(|other| other == name) {
        return true;
    }
    seen.push(name.to_owned());
    let is_here = |program: &str| {
        ["cd", "exit", "export", "set"].contains(&program)
            || !program.starts_with(char::is_alphabetic)
            || project.has(program)
            || declares(manifest, program)
            || project.nearest(&format!("node_modules/.bin/{program}")).is_some()
            || project.program(program).is_some()
    };
    let hooks = [format!("pre{name}"), name.to_owned(), format!("post{name}")];
    for command in hooks.iter().filter_map(|name| script(manifest, name)).flat_map(|body| body.split("&&")) {
        let words: Vec<_> =
            command.split_whitespace().filter(|word| !word.starts_with('-') && !word.contains('=')).collect();
        let works = match words[..] {
            ["npm" | "pnpm" | "yarn", "audit", ..] => false,
            ["npm" | "pnpm" | "yarn" | "bun", "run", other, ..] | ["npm" | "pnpm" | "yarn", other, ..] => {
                can_run(project, manifest, other, seen)
            }
            ["npx", program, ..] => program.starts_with(char::is_alphabetic) && is_here(program),
            [program, ..] => is_here(program),
            [] => true,
        };
        if !works {
            return false;
        }
    }
    true
}
