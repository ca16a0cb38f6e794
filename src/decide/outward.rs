//! Text that a command is about to publish. It is refused if the masker would change it: masking it instead would
//! publish something that its author did not write.

use std::os::unix::ffi::OsStrExt;

use crate::{
    base::error::line_at,
    config::Input,
    facts::Facts,
    policy::{Check, Refusal, syntax::Redirect},
    redact::Redactor,
};

pub(crate) const MAX_INPUT_BYTES: usize = 16 << 20;

pub(crate) fn is_asked_for(facts: &Facts) -> bool {
    facts.command.configured.as_ref().is_some_and(|command| command.outward)
}

pub(super) fn check(facts: &Facts) -> Check {
    if !is_asked_for(facts) {
        return Ok(());
    }
    has_no_other_input(facts)?;
    arguments(facts)?;
    let certain = facts.redactor.without_guesses();
    if let Some((place, _)) = facts.pushed.iter().find(|(_, text)| first_secret(text, &certain).is_some()) {
        return refuse(&format!("{place} holds a secret; take it out of the history"));
    }
    match &facts.request.stdio.input {
        Input::Nothing => Ok(()),
        Input::Bytes(bytes) => input(bytes, &facts.redactor),
        Input::Inherit => refuse("its input was not read beforehand, so it cannot be checked"),
    }
}

fn has_no_other_input(Facts { command, .. }: &Facts) -> Check {
    let mut pipelines = command.scripts.iter().flatten().flat_map(|script| &script.pipelines);
    let mut redirects = command.steps().flat_map(|step| &step.redirects);
    if pipelines.any(|pipeline| pipeline.steps.len() > 1) || redirects.any(|it| matches!(it, Redirect::Read(_))) {
        return refuse("what comes through `|` or `<` cannot be checked; give that text to Palisade's standard input");
    }
    Ok(())
}

fn arguments(Facts { command, redactor, .. }: &Facts) -> Check {
    let words: Vec<_> = command.appended.iter().map(|word| word.as_bytes()).collect();
    for (index, word) in words.iter().enumerate() {
        if first_secret(word, redactor).is_some() {
            return refuse(&format!("argument {} holds a secret; take it out", index + 1));
        }
    }
    // One word can mark the next as a secret, as `Bearer` does.
    if first_secret(&words.join(&b' '), redactor).is_some() {
        return refuse("its arguments hold a secret; take it out");
    }
    Ok(())
}

fn input(bytes: &[u8], redactor: &Redactor) -> Check {
    if bytes.len() > MAX_INPUT_BYTES {
        return Err(Refusal::too_large("the command publishes text, and its input is over 16 MiB; send less"));
    }
    // In UTF-16, or compressed, a secret would pass unseen.
    if str::from_utf8(bytes).is_err() || bytes.contains(&0) {
        return refuse("its input is not UTF-8 text, so it cannot be checked; convert it");
    }
    match first_secret(bytes, redactor) {
        Some(offset) => refuse(&format!(
            "line {} of its input holds a secret; take it out, or pass the text through `palisade redact`",
            line_at(bytes, offset)
        )),
        None => Ok(()),
    }
}

/// Where the masker first changes `text`, with every pattern in force and whatever `--redact` says.
fn first_secret(text: &[u8], redactor: &Redactor) -> Option<usize> {
    let mut stream = redactor.stream();
    let mut masked = stream.push(text).as_bytes().to_vec();
    masked.extend_from_slice(stream.finish().as_bytes());
    let same = text.iter().zip(&masked).take_while(|(one, other)| one == other).count();
    (masked != text).then_some(same)
}

fn refuse(fault: &str) -> Check {
    Err(Refusal::new("outward", format!("the command publishes text, and {fault}")))
}
