//! Each toolchain's commands for tests and coverage, in forms that need no network.

use serde_json::Value;

use super::{
    node,
    project::{Project, Suite, word},
    python,
};
use crate::base::programs::is_executable;

pub(super) const TOOLCHAINS: [fn(&Project) -> Option<Suite>; 11] =
    [cargo, node::suite, python::suite, go, maven, gradle, ruby, php, perl, dotnet, elixir];

fn cargo(project: &Project) -> Option<Suite> {
    let manifest = project.text("Cargo.toml")?;
    let is_workspace = manifest.lines().any(|line| line.trim_start().starts_with("[workspace"));
    let all = if is_workspace { " --workspace" } else { "" };
    let is_there = |tool: &&str| project.program(&format!("cargo-{tool}")).is_some();
    let uses_nextest = project.nearest(".config/nextest.toml").is_some() && is_there(&"nextest");
    let coverage = ["llvm-cov", "tarpaulin"].into_iter().find(is_there);
    Some(Suite {
        tool: "cargo",
        test: format!("cargo {} --offline{all}", if uses_nextest { "nextest run" } else { "test" }),
        coverage: coverage.map(|tool| format!("cargo {tool} --offline{all}")),
    })
}

fn go(project: &Project) -> Option<Suite> {
    project.has("go.mod").then(|| Suite {
        tool: "go",
        test: "go test ./...".to_owned(),
        coverage: Some("go test -cover ./...".to_owned()),
    })
}

fn maven(project: &Project) -> Option<Suite> {
    let has_jacoco = project.text("pom.xml")?.contains("jacoco-maven-plugin");
    let test = format!("{} --offline --batch-mode test", wrapper_or(project, "mvnw", "mvn"));
    Some(Suite { tool: "maven", coverage: has_jacoco.then(|| format!("{test} jacoco:report")), test })
}

fn gradle(project: &Project) -> Option<Suite> {
    let files = ["build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"];
    let has_jacoco = files.iter().find_map(|name| project.text(name))?.contains("jacoco");
    // A daemon would end with the run anyway.
    let test = format!("{} --offline --no-daemon test", wrapper_or(project, "gradlew", "gradle"));
    Some(Suite { tool: "gradle", coverage: has_jacoco.then(|| format!("{test} jacocoTestReport")), test })
}

fn wrapper_or(project: &Project, wrapper: &str, program: &str) -> String {
    match project.nearest(wrapper).filter(|path| is_executable(&project.dir.join(path))) {
        Some(path) if path == wrapper => format!("./{path}"),
        Some(path) => path,
        None => program.to_owned(),
    }
}

fn ruby(project: &Project) -> Option<Suite> {
    let is_test = |file: &String| {
        file.starts_with("test/") && (file.ends_with("_test.rb") || file.contains("/test_") && file.ends_with(".rb"))
    };
    // Bundler runs no gem that the lock file lacks.
    let has_rake = !project.has("Gemfile.lock") || project.mentions("Gemfile.lock", &[" rake ("]);
    let (program, arguments) = if project.has_any(&[".rspec", "spec/spec_helper.rb"]) {
        ("rspec", "")
    } else if project.has("bin/rails") && project.has("test") {
        return Some(Suite::new("rails", "bin/rails test"));
    } else if has_rake && project.mentions("Rakefile", &["TestTask", "task :test", "task test:", "task(:test"]) {
        ("rake", " test")
    } else if project.has("test/runner.rb") {
        ("ruby", " test/runner.rb")
    } else if project.has_any(&["Gemfile", "Rakefile", "lib"]) && project.files().iter().any(is_test) {
        ("ruby", r#" -Ilib -Itest -e 'Dir["./test/**/{test_*,*_test}.rb"].each { |file| require file }'"#)
    } else if project.has("Gemfile") && project.files().iter().any(|file| file.ends_with("_spec.rb")) {
        ("rspec", "")
    } else {
        return None;
    };
    // Without a lock file, the gems at hand were not installed by Bundler.
    let uses_bundler = project.has("Gemfile.lock") || project.has("Gemfile") && project.program(program).is_none();
    Some(Suite::new("ruby", format!("{}{program}{arguments}", if uses_bundler { "bundle exec " } else { "" })))
}

fn php(project: &Project) -> Option<Suite> {
    let manifest: Value = serde_json::from_str(&project.text("composer.json").unwrap_or_default()).unwrap_or_default();
    let test = if !manifest["scripts"]["test"].is_null() {
        "composer test"
    } else if !project.has_any(&["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"]) {
        return None;
    } else if project.has("vendor/bin/pest") {
        "vendor/bin/pest"
    } else if project.has("vendor/bin/phpunit") || project.program("phpunit").is_none() {
        "vendor/bin/phpunit"
    } else {
        "phpunit"
    };
    Some(Suite::new("php", test))
}

fn perl(project: &Project) -> Option<Suite> {
    if !project.has_any(&["t", "test.pl"]) {
        return None;
    }
    let files = project.files();
    let has_tests = files.iter().any(|file| file.starts_with("t/") && file.ends_with(".t"));
    let needs_build = !has_tests || !project.has("lib") || files.iter().any(|file| file.ends_with(".xs"));
    let test = if needs_build && project.has("Build.PL") {
        "PERL_MM_USE_DEFAULT=1 perl Build.PL && perl Build && perl Build test"
    } else if needs_build && project.has("Makefile.PL") {
        "PERL_MM_USE_DEFAULT=1 perl Makefile.PL && make test"
    } else if !has_tests || !project.has_any(&["lib", "cpanfile", "dist.ini"]) {
        return None;
    } else if project.names("t").iter().any(|name| name.ends_with(".t")) {
        "prove -l t"
    } else {
        "prove -lr t"
    };
    Some(Suite::new("perl", test))
}

fn dotnet(project: &Project) -> Option<Suite> {
    let frameworks = ["Microsoft.NET.Test.Sdk", "MSTest", "xunit", "NUnit", "IsTestProject"];
    let mut projects = project.files();
    projects.retain(|file| [".csproj", ".fsproj", ".vbproj"].iter().any(|end| file.ends_with(end)));
    let tests: Vec<_> = projects.iter().filter(|file| project.mentions(file, &frameworks)).collect();
    let solution = project.names("").into_iter().find(|name| name.ends_with(".sln") || name.ends_with(".slnx"));
    // `dotnet test` takes one file, and refuses to choose among several.
    let test = match solution {
        Some(solution) if !projects.is_empty() => format!("dotnet test {}", word(&solution)),
        // Further down, they are another language's bindings or examples.
        _ if !projects.iter().any(|file| !file.contains('/') || file.starts_with("src/")) => return None,
        _ if !tests.is_empty() => {
            Vec::from_iter(tests.iter().map(|file| format!("dotnet test {}", word(file)))).join(" && ")
        }
        // A test project with no adapter is a program.
        _ => {
            let is_program = |file: &&String| project.mentions(file, &["Sdk="]) && project.mentions(file, &[">Exe<"]);
            let runner = projects.iter().filter(|file| file.contains("Test")).find(is_program)?;
            format!("dotnet run --project {}", word(runner))
        }
    };
    Some(Suite::new("dotnet", test))
}

fn elixir(project: &Project) -> Option<Suite> {
    project.has("mix.exs").then(|| Suite {
        tool: "mix",
        test: "mix test".to_owned(),
        coverage: Some("mix test --cover".to_owned()),
    })
}
