//! What a person may append to the commands that `init` writes.

/// By a word of the command: its flags, and its options, which take any text.
const RUNNERS: [(&str, &str, &str); 7] = [
    ("pytest", "-q -v -vv -x -s -l --lf --ff --sw --co --pdb", "-k -m -n -r --maxfail --tb --durations --deselect"),
    ("unittest", "-q -v -f -b", "-k"),
    (
        "cargo",
        "-q --release --lib --doc --all-features --no-fail-fast -- --nocapture --ignored --exact",
        "-p --test --features",
    ),
    ("go", "-v -race -short -failfast", "-run -skip -count -timeout -tags"),
    ("rspec", "--fail-fast --only-failures", "-e -t --format --seed"),
    ("mix", "--failed --stale --trace", "--only --exclude --seed"),
    ("npm yarn pnpm bun jest vitest mocha", "-- -u --verbose --bail --runInBand", "-t -g --grep --reporter"),
];

/// The lines of the `args` table for the command `run`. They go to its last step.
pub(super) fn table(run: &str) -> String {
    let last: Vec<_> = run.rsplit("&&").next().unwrap_or(run).split([' ', '/']).collect();
    let mut lines = "args.positional = \"text\"\n".to_owned();
    if let Some((_, flags, options)) =
        RUNNERS.iter().find(|(names, ..)| names.split(' ').any(|name| last.contains(&name)))
    {
        let options: Vec<_> = options.split(' ').map(|option| format!("{option} = \"text\"")).collect();
        lines += &format!("args.flags = {}\n", toml::Value::from(flags.split(' ').collect::<Vec<_>>()));
        lines += &format!("args.options = {{ {} }}\n", options.join(", "));
    }
    lines
}
