//! The format of `GITHUB_OUTPUT` and `GITHUB_ENV`: `NAME=VALUE`, or `NAME<<END`, the value's lines, and `END`.

use crate::base::error::{Result, bail};

/// In the file's order. Like the runner on Linux, this ends a line at a line feed alone.
pub(super) fn parse(text: &str) -> Result<Vec<(&str, String)>> {
    let mut assignments = Vec::new();
    let mut lines = text.split('\n').zip(1..);
    while let Some((line, number)) = lines.next() {
        match (line.split_once('='), line.split_once("<<")) {
            _ if line.is_empty() => {}
            (Some((name, value)), _) if !name.is_empty() && !name.contains("<<") => {
                assignments.push((name, value.to_owned()));
            }
            (_, Some((name, end))) if !name.is_empty() && !name.contains('=') && !end.is_empty() => {
                let mut value = Vec::new();
                loop {
                    match lines.next() {
                        Some((line, _)) if line == end => break,
                        Some((line, _)) => value.push(line),
                        None => bail!("the value that starts on line {number} lacks its closing delimiter"),
                    }
                }
                assignments.push((name, value.join("\n")));
            }
            _ => bail!("line {number} is neither NAME=VALUE nor NAME<<DELIMITER"),
        }
    }
    Ok(assignments)
}

/// `name` holds neither `=`, `<` nor a line break.
pub(super) fn spell(name: &str, value: &str) -> String {
    if !value.contains(['\n', '\r']) {
        return format!("{name}={value}\n");
    }
    // The value is fixed by now, so it cannot hold this.
    let end = crate::audit::new_id();
    format!("{name}<<{end}\n{value}\n{end}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_spelled_is_read_back() {
        for value in ["", "a<<b", "a=b\n\nEOF\nc=d\n", "a\r", "\n"] {
            assert_eq!(parse(&spell("name", value)).unwrap(), [("name", value.to_owned())]);
        }
        assert_eq!(parse("\na<<E=F\n1\nE=F\nb=2").unwrap(), [("a", "1".into()), ("b", "2".into())]);
    }

    #[test]
    fn a_fault_names_its_line() {
        for text in ["a=1\nb\n", "a=1\n=b", "a=1\nb<<\n", "a=1\nb<<END\nc=2\n"] {
            assert!(parse(text).unwrap_err().to_string().contains("line 2"), "{text}");
        }
    }
}
