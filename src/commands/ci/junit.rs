//! JUnit XML: one test case for each command.

use super::{Entry, complaint, results, text::xml};
use crate::policy::outcome::Status;

pub(crate) fn junit(entries: &[Entry]) -> String {
    let count = |tag| entries.iter().filter(|entry| element(entry) == Some(tag)).count();
    let totals = format!(
        r#"name="palisade" tests="{}" failures="{}" errors="{}" skipped="{}" time="{}""#,
        entries.len(),
        count("failure"),
        count("error"),
        count("skipped"),
        seconds(results(entries).map(|result| result.duration_ms).sum()),
    );
    let cases: String = entries.iter().map(test_case).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuites {totals}>\n<testsuite {totals}>\n{cases}</testsuite>\n</testsuites>\n"
    )
}

/// `None` for a pass.
fn element(entry: &Entry) -> Option<&'static str> {
    let Some(result) = &entry.result else { return Some("skipped") };
    match result.status {
        Status::Skipped => Some("skipped"),
        _ if result.process_exit_code() == 0 => None,
        Status::Passed | Status::Failed | Status::TimedOut => Some("failure"),
        Status::Blocked | Status::Error | Status::Cancelled => Some("error"),
    }
}

fn test_case(entry: &Entry) -> String {
    let time = seconds(entry.result.as_ref().map_or(0, |result| result.duration_ms));
    let name = xml(&entry.name);
    let mut case = format!("<testcase classname=\"palisade\" name=\"{name}\" time=\"{time}\">\n");
    let Some(result) = &entry.result else {
        return case + "<skipped message=\"an earlier command stopped the run\"/>\n</testcase>\n";
    };
    let (stdout, stderr) = (xml(&result.stdout), xml(&result.stderr));
    if let Some(tag) = element(entry) {
        let ending = format!("{}, with exit code {}", result.status, result.process_exit_code());
        let message = xml(complaint(result).unwrap_or(&ending));
        // GitLab shows a failure's body, and not the elements for the streams.
        case += &match tag {
            "skipped" => format!("<skipped message=\"{message}\"/>\n"),
            _ => {
                format!("<{tag} type=\"{}\" message=\"{message}\">{message}\n{stdout}{stderr}</{tag}>\n", result.status)
            }
        };
    }
    case + &format!("<system-out>{stdout}</system-out>\n<system-err>{stderr}</system-err>\n</testcase>\n")
}

fn seconds(millis: u64) -> String {
    format!("{}.{:03}", millis / 1000, millis % 1000)
}
