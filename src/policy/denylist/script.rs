//! Picks the simple commands out of any shell script. It guesses where it must, and never runs one.

use super::args::{SHELLS, program_name};
use crate::policy::{
    Refusal, listed,
    shell::{self, Kind, Token, is_assignment, is_redirection},
};

/// Words after which a command starts.
const OPENERS: &str = "! { coproc do elif else if then until while";

/// The words of each command, without quotes, redirections and leading assignments.
pub(crate) fn commands(text: &str) -> Result<Vec<Vec<String>>, Refusal> {
    let mut found = Vec::new();
    collect(&shell::lex(&text.replace('\r', " "))?, &mut found);
    Ok(found)
}

fn collect(tokens: &[Token], found: &mut Vec<Vec<String>>) {
    let (mut words, mut last_operator) = (Vec::<String>::new(), None::<&str>);
    for token in tokens {
        let redirection = last_operator.take().filter(|operator| is_redirection(operator));
        match &token.kind {
            Kind::Word(word) => {
                for inner in &word.substitutions {
                    collect(inner, found);
                }
                let text = word.raw.text();
                let is_descriptor = word.precedes_redirection && word.raw.is_number();
                let opens = words.is_empty() && (listed(OPENERS, &text) || is_assignment(&word.raw.bare));
                if redirection == Some("<<<") && reads_a_script(&words) {
                    found.push(vec!["eval".into(), text]);
                } else if text == "{" && words.first().is_some_and(|first| first == "function") {
                    words.clear();
                } else if redirection.is_none() && !is_descriptor && !opens {
                    words.push(text);
                }
            }
            // A here-document is only text, unless a shell reads it or it holds substitutions.
            Kind::Document { text, .. } if reads_a_script(&words) => found.push(vec!["eval".into(), text.clone()]),
            Kind::Document { substitutions, .. } => {
                for inner in substitutions {
                    collect(inner, found);
                }
            }
            Kind::Process(inner) => collect(inner, found),
            Kind::Operator(operator) => {
                last_operator = Some(*operator);
                if !is_redirection(operator) && !words.is_empty() {
                    found.push(std::mem::take(&mut words));
                }
            }
        }
    }
    if !words.is_empty() {
        found.push(words);
    }
}

/// Whether these words start a shell that takes its script from its input.
fn reads_a_script(words: &[String]) -> bool {
    let [program, options @ ..] = words else { return false };
    options.len() < 8
        && program.len() < 256
        && listed(SHELLS, program_name(program))
        && options.iter().all(|option| option.starts_with('-'))
}
