//! Tells the commands that are sure to want the network. Others get no proxy variables, which can change a test.

/// Programs, and the subcommands with which they download. With none listed, they always do.
const DOWNLOADERS: [(&str, &str); 10] = [
    ("curl wget npx pnpx bunx uvx corepack", ""),
    ("npm pnpm yarn bun", "install i ci add update up upgrade view info outdated audit dlx create ping publish"),
    ("pip pip3 pipx", "install download wheel index"),
    ("uv poetry pdm pipenv", "add install sync lock update"),
    ("cargo", "fetch install add update search vendor generate-lockfile publish"),
    ("rustup", "install update add"),
    ("go", "get install download tidy"),
    ("git", "clone fetch pull push ls-remote"),
    ("gem bundle composer", "install update require"),
    ("dotnet", "restore"),
];

/// `text` may hold a shell's script, so each of its commands is looked at.
pub(super) fn are_named_in(text: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    for command in text.split([';', '&', '|', '\n']) {
        let words: Vec<_> = command.split([' ', '\t', '\'', '"', '(', ')']).filter(|word| !word.is_empty()).collect();
        for (index, word) in words.iter().enumerate() {
            let name = word.rsplit('/').next().unwrap_or(word);
            let Some((_, subcommands)) = DOWNLOADERS.iter().find(|(programs, _)| is_in(programs, name)) else {
                continue;
            };
            let mut arguments = words[index + 1..].iter().take_while(|word| !is_in("run test exec --", word));
            // These two mostly run a tool that the project has installed, tests included.
            let runs_a_tool = is_in("npx bunx", name) && !arguments.clone().any(|word| is_in("-y --yes", word));
            if (subcommands.is_empty() && !runs_a_tool) || arguments.any(|word| is_in(subcommands, word)) {
                return true;
            }
        }
    }
    false
}

pub(super) fn names_an_upload(text: &str) -> bool {
    let uploads = ["publish", "push", "upload", "deploy", "POST", "PUT", "--data", "--upload-file"];
    text.split([' ', '\t', '\n', '\'', '"', ';']).any(|word| uploads.contains(&word))
}
