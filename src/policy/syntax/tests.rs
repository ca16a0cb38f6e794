//! What `run` strings mean, and how they are refused.

use std::os::unix::ffi::OsStringExt;

use super::*;
use crate::{base::text::quote, policy::Refusal};

#[test]
fn accepted_strings_print_in_one_form() {
    for (typed, printed) in [
        ("cargo build&&cargo test  --locked", "cargo build && cargo test --locked"),
        ("a || b; c\nd |\n e;\n", "a || b; c; d | e"),
        ("a &&\r\n b \\\r\n c\r\n", "a && b c"),
        ("# first\na # second\nb#c", "a; 'b#c'"),
        (r#"echo "&&" '|' \; '$HOME' "\$x" '' a!b"#, "echo '&&' '|' ';' '$HOME' '$x' '' 'a!b'"),
        ("go test -bench=. -run ^$", "go test -bench=. -run '^$'"),
        ("A=1 B='x y' >o make C=2 2>>e <i 2>&1 >&2", "A=1 B='x y' make 'C=2' > o 2>> e < i 2>&1 >&2"),
        ("echo 2 >a '2'>b a2>c", "echo 2 2 a2 > a > b > c"),
        ("ls 'a b'/*.rs '*' ''#*", "ls 'a b'/*.rs '*' '#'*"),
        ("git diff HEAD~1 @{u}..HEAD --x=~", "git diff 'HEAD~1' '@{u}..HEAD' '--x=~'"),
        ("[ -f a ] && cd 'a b'", "'[' -f a ] && cd 'a b'"),
        ("bash test.sh -c", "bash test.sh -c"),
        ("docker run img sh -c ls", "docker run img sh -c ls"),
    ] {
        let script = parse(typed).unwrap();
        assert_eq!(script.to_string(), printed);
        assert_eq!(parse(printed).unwrap(), script);
    }
}

#[test]
fn what_needs_a_shell_is_refused_with_its_column() {
    for (typed, column, cause) in [
        ("echo $(id)", 6, "command substitution"),
        ("echo \"a `id`\"", 9, "command substitution"),
        ("echo é $HOME", 8, "`$`"),
        ("echo \"${A}\"", 7, "`$`"),
        ("echo $'a'", 6, "`$`"),
        ("echo $\\\nA", 6, "`$`"),
        ("a & b", 3, "background"),
        ("a &> b", 3, "`&>`"),
        ("a |& b", 3, "`|&`"),
        ("(a)", 1, "subshell"),
        ("a; for x in y; do z; done", 4, "`for`"),
        ("! a", 1, "`!`"),
        ("time a", 1, "`time`"),
        ("cat <<EOF", 5, "here-document"),
        ("diff <(a) b", 6, "process substitution"),
        ("eval a", 1, "`eval`"),
        ("A=1 'export' B=2", 5, "`export`"),
        (". ./env", 1, "`.`"),
        ("a || exit 1", 6, "`exit`"),
        ("sh -c a", 1, "`sh -c`"),
        ("a && timeout 5 /bin/bash -euo pipefail -c b", 6, "`sh -c`"),
        ("ls a{b,c}", 4, "brace"),
        ("ls {1..3}", 4, "brace"),
        ("ls ~/a", 4, "`~`"),
        ("A=b:~/c a", 1, "`~`"),
        ("make A=~/b", 6, "`~`"),
        ("ls [[:alpha:]]", 4, "class"),
        ("./*.sh", 1, "program's name"),
        ("A+=1 a", 1, "`+=`"),
        ("A=1", 1, "no program"),
        ("> a", 1, "no program"),
        ("a 3> b", 3, "three standard streams"),
        ("a >&-", 3, "three standard streams"),
        ("a > *.log", 3, "glob"),
        ("a > /dev/tcp/host/1", 3, "socket"),
        ("a {fd}> b", 3, "descriptor"),
        ("cd", 1, "`cd"),
        ("cd -", 1, "`cd"),
        ("cd a*", 1, "`cd"),
        ("cd a | b", 1, "`cd"),
    ] {
        let Refusal { rule, message, .. } = parse(typed).unwrap_err();
        let reason = message.to_string();
        assert_eq!(rule, "syntax");
        assert!(reason.contains(&format!("column {column}: ")), "{typed}: {reason}");
        assert!(reason.contains(cause), "{typed}: {reason}");
        assert!(reason.ends_with("move it into a script"), "{typed}: {reason}");
    }
}

#[test]
fn mistakes_name_their_place_and_fix() {
    for (typed, reason) in [
        ("", "column 1: a command is missing; name a program there"),
        ("a &&", "column 5: a command is missing; name a program there"),
        ("a;; b", "column 3: a command is missing; name a program there"),
        ("a\nb 'c", "line 2, column 3: a quote is never closed; close it"),
        ("a >", "column 3: a redirection has no file; name one after it"),
        ("a \\", "column 3: a backslash ends the text; remove it"),
        ("a '\0'", "column 4: a NUL character; remove it"),
    ] {
        assert_eq!(parse(typed).unwrap_err().reason(), reason);
    }
}

#[test]
fn limits_are_exact() {
    assert!(parse(&"a".repeat(MAX_COMMAND_BYTES)).is_ok());
    assert_eq!(parse(&"a".repeat(MAX_COMMAND_BYTES + 1)).unwrap_err().rule, "limit");
    for operator in [";", "|", "&&"] {
        assert!(parse(&["a"; MAX_STEPS].join(operator)).is_ok());
        assert_eq!(parse(&["a"; MAX_STEPS + 1].join(operator)).unwrap_err().rule, "limit");
    }
}

#[test]
fn appended_arguments_reach_the_last_step_unchanged() {
    let args = ["*".into(), "&&".into(), "".into(), OsString::from_vec(vec![0xff])];
    let mut script = parse("cd a && b | c").unwrap();
    script.append(&args);
    let steps: Vec<_> = script.steps().collect();
    assert_eq!(steps[0].cd_target(), Some("a".as_ref()));
    assert_eq!(steps[1].argv(), ["b"]);
    assert_eq!(steps[2].argv()[1..], args);
    assert!(steps[2].words.iter().all(|word| word.glob.is_none()));
    assert_eq!(Script::from_argv(args.to_vec()).to_string(), quote(&args));
}
