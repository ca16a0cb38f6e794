//! Recognises, in a command's output, that git could not write to the repository.

/// What git says of its index, objects and refs. A stash, and lint-staged, give no cause.
const FAILURES: [&str; 9] = [
    "error: could not write config file",
    ".lock': Read-only file system",
    ".lock': Permission denied",
    "unable to create temporary file: Read-only file system",
    "insufficient permission for adding an object",
    "error: could not write index",
    "Cannot save the current index state",
    "\"git stash store\" requires one <commit> argument",
    "lint-staged failed due to a git error",
];

/// The output is the command's word, so this is no denial.
pub(crate) fn failed_git_write(output: &str) -> Option<&'static str> {
    FAILURES.iter().any(|failure| output.contains(failure)).then_some(
        "git seems to have tried to change the repository, which is read-only; \
         --capability git.mutate allows that, and keeps the hooks and config protected",
    )
}
