//! Sorts one program's arguments into flags and operands, the way option parsers commonly do.

use crate::policy::listed;

pub(super) const SHELLS: &str = "sh ash bash dash fish ksh mksh zsh";

/// Programs with the options that take a value. Every other option of theirs takes none.
const KNOWN_OPTIONS: &[(&str, &str)] = &[
    (
        "git",
        "-C -c -e -m -o --attr-source --config-env --exclude --exec --git-dir --message \
         --namespace --prefix --push-option --receive-pack --repo --work-tree",
    ),
    ("rm busybox command builtin nohup setsid chronic unbuffer eval corepack", ""),
    (SHELLS, "-o +o -O +O --init-file --rcfile"),
    ("env", "-a -u -C -S --argv0 --chdir --split-string --unset"),
    ("exec", "-a"),
    ("flock", "-c -E -w --command --conflict-exit-code --timeout --wait"),
    ("ionice", "-c -n --class --classdata"),
    ("nice watch", "-n --adjustment --interval"),
    ("python", "-c -m -W -X"),
    ("stdbuf", "-e -i -o --error --input --output"),
    ("su script", "-c -g -s --command --group --shell"),
    ("sudo doas", "-C -D -g -h -p -R -r -T -t -U -u --chdir --group --host --prompt --user"),
    ("time", "-f -o --format --output"),
    ("timeout", "-k -s --kill-after --signal"),
    ("xargs", "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-chars --max-procs"),
];

/// Programs with too many options to list. These take a value, and others may.
const SOME_OPTIONS: &[(&str, &str)] = &[
    ("npm npx pnpx bunx", "-c -w --call --package --prefix --registry --tag --workspace"),
    ("pnpm yarn bun", "-C -F --cwd --dir --filter --package --tag"),
    ("cargo", "-C -F -j -p -Z --config --package"),
    ("kubectl oc helm", "-f -l -n -s --context --kube-context --namespace"),
    ("docker podman docker-compose podman-compose", "-c -f -H -p -t --profile --project-name"),
    ("uv uvx", "-p -w --extra --from --group --package --project --python --with"),
    ("gh glab", "-R -X --method --repo"),
];

/// Taken to have no value in those programs, so that `npm -s run publish` is not `npm publish`.
const USUAL_SWITCHES: &str = "-q -r -s -v -y --frozen --locked --offline --quiet --recursive --silent --verbose --yes";

/// `/usr/bin/git`, `vercel@latest`, `@railway/cli` and `python3.12` under their plain names.
pub(super) fn program_name(word: &str) -> &str {
    let word = word.strip_prefix('@').and_then(|rest| rest.split_once("/cli")).map_or(word, |s| s.0);
    let file = word.rsplit('/').next().unwrap_or(word);
    let name = file.split(['@', '=']).next().unwrap_or(file);
    match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" | "pypy" => "python",
        _ => name,
    }
}

/// How sure it is that some words are a command, and no mention of one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// They stand among the arguments of a program that we do not know.
    Possible,
    /// They stand where such a program takes its command, as in `doppler run -- WORDS`.
    Likely,
    Certain,
}

pub(super) struct Args<'a> {
    pub certainty: Certainty,
    pub program: &'a str,
    /// The whole command, program first. Each `at` is an index into it.
    pub argv: &'a [&'a str],
    pub flags: Vec<Flag<'a>>,
    pub operands: Vec<Operand<'a>>,
}

pub(super) struct Flag<'a> {
    /// `--name`, or `-abc` up to the letter that takes a value.
    pub name: &'a str,
    pub value: Option<&'a str>,
    /// Where it ends: at its value, if that is a word of its own.
    pub at: usize,
    /// It follows an option that wants a value, so it may be that value.
    pub maybe_value: bool,
}

pub(super) struct Operand<'a> {
    pub text: &'a str,
    pub at: usize,
    /// It follows an option that we do not know, so it may be that option's value.
    pub maybe_value: bool,
}

impl<'a> Args<'a> {
    pub(super) fn new(argv: &'a [&'a str]) -> Self {
        let program = program_name(argv.first().copied().unwrap_or_default());
        let find = |table: &[(&str, &'static str)]| {
            table.iter().find(|(programs, _)| listed(programs, program)).map(|row| row.1)
        };
        let (all, some) = (find(KNOWN_OPTIONS), find(SOME_OPTIONS));
        let valued = all.or(some).unwrap_or_default();
        let is_switch = |name: &str| {
            all.is_some()
                || name.starts_with("--no-")
                || name.starts_with('+')
                || some.is_some() && listed(USUAL_SWITCHES, name)
        };
        let mut args = Self { certainty: Certainty::Certain, program, argv, flags: Vec::new(), operands: Vec::new() };
        let (mut options_ended, mut wants_value, mut may_want_value) = (false, false, false);
        for (at, &text) in argv.iter().enumerate().skip(1) {
            // A leading `+` is an option too: `cargo +nightly`, `sh +e`.
            let is_option = text.starts_with('-') || text.starts_with('+') && args.operands.is_empty();
            let (wanted, maybe_value) = (wants_value, may_want_value);
            (wants_value, may_want_value) = (false, false);
            if text == "--" && !options_ended {
                options_ended = true;
            } else if is_option && text.len() > 1 && !options_ended {
                let (name, value, takes_value) = split_option(text, valued);
                wants_value = takes_value && value.is_none();
                may_want_value = value.is_none() && !is_switch(name);
                args.flags.push(Flag { name, value, at, maybe_value: wanted });
            } else if let Some(flag) = args.flags.last_mut().filter(|_| wanted) {
                (flag.value, flag.at) = (Some(text), at);
            } else {
                args.operands.push(Operand { text, at, maybe_value });
            }
        }
        args
    }

    /// The operands after a subcommand, if it is there. A word may be a choice: `deploy|up`.
    pub(super) fn after_words<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Option<&[Operand<'a>]> {
        words.into_iter().try_fold(self.operands.as_slice(), |rest, choices| {
            let fits = |operand: &Operand| choices.split('|').any(|word| word == operand.text);
            let next = rest.iter().position(|operand| fits(operand) || !operand.maybe_value)?;
            fits(&rest[next]).then(|| &rest[next + 1..])
        })
    }

    /// A program's name alone, as in `adduser me sudo`, is too little to refuse a possible command for.
    pub(super) fn is_more_than_a_name(&self, rule_asks_for_more: bool) -> bool {
        rule_asks_for_more || self.certainty > Certainty::Possible
    }

    pub(super) fn has_flag(&self, wanted: &str) -> bool {
        self.flags.iter().any(|flag| flag.is(wanted))
    }

    pub(super) fn has_any_flag(&self, list: &str) -> bool {
        list.split_whitespace().any(|wanted| self.has_flag(wanted))
    }

    /// Whether a flag such as `--dry-run` is on beyond doubt. The last mention decides.
    pub(super) fn surely_has_any_flag(&self, list: &str) -> bool {
        let on = |flag: &Flag| {
            !flag.name.starts_with("--no-")
                && !flag.maybe_value
                && flag.value.is_none_or(|value| listed("true client server", value))
                && self.argv.get(flag.at + 1) != Some(&"false")
        };
        let mentions = |flag: &&Flag| match flag.name.strip_prefix("--") {
            Some(long) => listed(list, &format!("--{}", long.trim_start_matches("no-"))),
            None => list.split_whitespace().any(|wanted| flag.is(wanted)),
        };
        self.flags.iter().rfind(mentions).is_some_and(on)
    }
}

impl Flag<'_> {
    /// Whether this is `wanted`, an abbreviation of it, or a bundle that holds it.
    pub(super) fn is(&self, wanted: &str) -> bool {
        match (self.name.starts_with("--"), wanted.strip_prefix('-')) {
            (true, _) => self.name.len() > 2 && wanted.starts_with(self.name),
            (false, Some(letter)) if letter.len() == 1 => self.name.starts_with('-') && self.name[1..].contains(letter),
            // Go programs take `-name` and `--name` alike.
            (false, long) => self.name == wanted || long == Some(self.name),
        }
    }
}

/// An option's name, the value joined to it, and whether it is known to take one.
fn split_option<'a>(text: &'a str, valued: &str) -> (&'a str, Option<&'a str>, bool) {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, v)| (name, Some(v)));
    if !text.starts_with("--") {
        let takes_value =
            |letter: u8| valued.split(' ').any(|option| option.as_bytes() == [text.as_bytes()[0], letter]);
        if let Some(letter) = name.bytes().skip(1).position(takes_value) {
            let (name, value) = text.split_at(letter + 2);
            return (name, Some(value).filter(|value| !value.is_empty()), true);
        }
    }
    (name, value, listed(valued, name))
}
