//! Looks for a command among the arguments of a program that is not known to start one.
//!
//! `doppler run -- terraform apply` starts terraform, and `echo terraform apply` does not. Nothing in the words
//! tells them apart, so any program is taken for a wrapper unless it is listed here as one that only reads them.

use super::{
    args::{Args, Certainty, SHELLS, program_name},
    rules::has_rules_for,
    user::UserRule,
};
use crate::policy::{listed, shell};

/// Programs whose arguments are text. No profile or container has such a name, so they count behind a wrapper too.
const PRINTERS: &str = "echo printf grep egrep fgrep rg ag ack man tldr whatis apropos which whereis sed awk jq \
    ls cat head tail wc touch mkdir pytest jest vitest mocha";

/// Programs, and the subcommand with which their arguments are text, files, packages or the names of tests.
const READERS: &[(&str, &str)] = &[
    (PRINTERS, ""),
    (": [ [[ alias case cd declare export false for hash help history local read select set test true type unset", ""),
    ("basename chmod chown cp cut diff dirname du file find info install less ln mv readlink realpath rm rmdir", ""),
    ("bat more nl printenv sort stat tar tee tr tree uniq unzip yes zip cowsay figlet logger notify-send say", ""),
    ("git hg svn make gmake ninja", ""),
    ("gh glab", "alias|api|gist|issue|label|mr|pr|release|repo|run|search|workflow"),
    ("apt apt-get apt-cache apk dnf dpkg pacman yum zypper pip", ""),
    ("npm cargo go dotnet gem uv poetry pdm brew conda mise", "add|bench|help|i|info|install|search|t|test|uninstall"),
    ("palisade", "approve|audit|check"),
];

/// Programs with a subcommand `rm` of their own, besides those that have rules.
const HAVE_THEIR_OWN_RM: &str = "aws az b2 brew buildah bzr conda crictl ctr dolt dvc finch gcloud gsutil hdfs incus \
    jj lxc mc mise nerdctl ollama p4 pass pipenv pixi rclone s3cmd s5cmd sl yadm";

/// Subcommands after which a command is expected.
const RUNNERS: &str = "exec run x dlx ssh";
/// Options whose value is a message or a name.
const TEXT_OPTIONS: &str = "-k -m --filter --grep --message --name --title";
/// Options whose value is shell text, whatever the program.
const SCRIPT_OPTIONS: &str = "--cmd --command --exec --run";
/// Programs that hand each operand to a shell.
const TAKE_SCRIPTS: &str = "concurrently entr hyperfine parallel ssh watchexec";

pub(super) enum Guess<'a> {
    Command(&'a [&'a str], Certainty),
    Script(&'a str),
}

/// What `args` may start. A command takes all the words after it, so it is for its own guesses to look at those.
pub(super) fn guesses<'a>(args: &Args<'a>, user: &[UserRule]) -> Vec<Guess<'a>> {
    let mut guesses = Vec::new();
    if only_reads(args) {
        return guesses;
    }
    let (mut expects_command, mut is_text) = (false, false);
    for at in 1..args.argv.len() {
        let (before, word, rest) = (args.argv[at - 1], args.argv[at], &args.argv[at..]);
        expects_command |= at > 1 && listed(RUNNERS, before);
        if let Some(script) = script_in(args.program, before, word, expects_command) {
            guesses.push(Guess::Script(script));
        } else if before == "--" && !word.starts_with('-') && !word.contains(' ') {
            // What these two run is the project's own script or program, which takes any arguments.
            let certainty = if listed("npm cargo", args.program) { Certainty::Possible } else { Certainty::Likely };
            guesses.push(Guess::Command(rest, certainty));
            break;
        } else if is_text || listed(TEXT_OPTIONS, before) {
            continue;
        } else if listed("sudo doas", word) && rest.len() > 1 && !before.starts_with('-') {
            guesses.push(Guess::Command(rest, Certainty::Likely));
            break;
        } else if word == "rm" && !expects_command && has_its_own_rm(args.program) {
            break;
        } else if listed(PRINTERS, word) {
            is_text = true;
        } else if is_worth_a_look(word, user) {
            guesses.push(Guess::Command(rest, Certainty::Possible));
            // In `aws-vault exec git -- terraform apply`, the word was only a name.
            is_text = only_reads(&Args::new(&rest[..1]));
            if !is_text {
                break;
            }
        }
    }
    guesses
}

fn only_reads(args: &Args) -> bool {
    let mut rows = READERS.iter().filter(|(programs, _)| listed(programs, args.program));
    rows.any(|(_, words)| args.after_words(words.split_whitespace()).is_some())
}

fn has_its_own_rm(program: &str) -> bool {
    has_rules_for(program) || listed(HAVE_THEIR_OWN_RM, program)
}

fn script_in<'a>(program: &str, before: &str, word: &'a str, expects_command: bool) -> Option<&'a str> {
    if !word.contains(' ') {
        return None;
    }
    match word.split_once('=') {
        Some((option, script)) if listed(SCRIPT_OPTIONS, option) => Some(script),
        _ if listed(SCRIPT_OPTIONS, before) || listed(TAKE_SCRIPTS, program) => Some(word),
        _ if expects_command && (listed(RUNNERS, before) || listed("-- -C", before)) => Some(word),
        _ => None,
    }
}

/// Whether `word` names a program that has rules, or one that takes its command in a form of its own.
fn is_worth_a_look(word: &str, user: &[UserRule]) -> bool {
    let name = program_name(word);
    let is_login = word.split_once('@').is_some_and(|(user, host)| {
        !user.is_empty() && host.contains('.') && host.starts_with(|letter: char| letter.is_ascii_alphabetic())
    });
    let is_some_file = name == "rm" && word != "rm" && !word.ends_with("bin/rm");
    if word.starts_with('-') || word.contains(' ') || shell::is_assignment(word) || is_login || is_some_file {
        return false;
    }
    has_rules_for(name)
        || listed(SHELLS, name)
        || listed("find python", name)
        || user.iter().any(|rule| program_name(&rule.program) == name)
}
