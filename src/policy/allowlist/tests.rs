//! What a closed allowlist admits.

use std::os::unix::fs::symlink;

use super::*;

fn sample() -> Allowlist {
    let options = [
        ("-o", Shape::Path),
        ("--output", Shape::Path),
        ("--jobs", Shape::Int),
        ("-run", Shape::Text),
        ("--color", Shape::OneOf(vec!["always".into(), "-1".into()])),
        ("--tag", Shape::Regex(r"v\d|v\d\.\d|@\w+".into())),
    ];
    Allowlist {
        flags: vec!["-q".into(), "--all".into(), "--format=json".into()],
        options: options.map(|(name, shape)| (name.to_owned(), shape)).into(),
        positional: Some(Shape::Name),
    }
}

fn admit(allowlist: &Allowlist, typed: &str) -> Result<(), Refusal> {
    let root = tempfile::tempdir().unwrap();
    let work = root.path().join("work");
    std::fs::create_dir_all(work.join("sub")).unwrap();
    for (link, target) in [("out", "../.."), ("dangling", "../../none"), ("in", ".."), ("loop", "loop")] {
        symlink(target, work.join("sub").join(link)).unwrap();
    }
    symlink("work", root.path().join("alias")).unwrap();
    let args: Vec<_> = shlex::split(typed).unwrap().into_iter().map(OsString::from).collect();
    allowlist.admit(&args, &root.path().join("alias"), &work.join("sub"))
}

#[test]
fn listed_flags_and_well_shaped_values_pass() {
    for typed in [
        "",
        "-q --all -q --format=json",
        "--jobs 4 --jobs=16",
        "-o new/file --output=../a --output in/b -o .",
        "-run='a b; $(c)' -run ''",
        "--color always --color -1",
        "--tag v1.2 --tag=v1 --tag @scope",
        "parser::tests::é a-1.2 _b",
    ] {
        assert_eq!(admit(&sample(), typed), Ok(()), "{typed}");
    }
}

#[test]
fn everything_else_is_refused() {
    for (cause, table) in [
        ("not in the command's allowlist", "-qo a|-ofile|-o=a|--out a|--allow-empty|--al|--all=1"),
        ("not in the command's allowlist", "--format=xml|--ALL|-- a|-|a -x|--jobsx 1"),
        ("look like a flag", "--output --all|--output=-q|-run -q|--jobs -1|-o -|--tag=-v1"),
        ("needs a value", "--jobs|-q -o"),
        ("whole number", "--jobs 1x|--jobs=|--jobs +1|--jobs 1.5"),
        ("stays in the workspace", "-o ../..|-o /etc/passwd|-o out/a|-o dangling|-o loop|-o in/.."),
        ("stays in the workspace", "-o ../../work2|-o none/../../..|-o ''|-o '~/a'|-o file:///a"),
        ("file of arguments", "-o @a|-run @a|@a"),
        ("one of always, -1", "--color never|--color=Always"),
        ("a match of", "--tag v1x|--tag xv1|--tag 'v1\n'"),
        ("a name", "a/b|..|+nightly|A=1|'a b'|''"),
    ] {
        for typed in table.split('|') {
            let Refusal { rule, message, .. } = admit(&sample(), typed).expect_err(typed);
            let reason = message.to_string();
            assert_eq!(rule, "allowlist");
            assert!(reason.contains(cause) && !reason.contains('\n'), "{typed}: {reason}");
        }
    }
}

#[test]
fn a_path_through_proc_is_refused() {
    let here = std::env::current_dir().unwrap();
    let admit = |path: &str| sample().admit(&["-o".into(), path.into()], &here, &here);
    assert!(admit("a").is_ok() && admit("/proc/self/cwd/a").is_err());
}

#[test]
fn a_number_alone_pins_a_subcommand() {
    let number = Allowlist { positional: Some(Shape::Int), ..Allowlist::default() };
    assert_eq!(admit(&number, "12"), Ok(()));
    assert!(admit(&number, "12 pr merge").is_err() && admit(&number, "12 --web").is_err());
    assert!(admit(&Allowlist::default(), "12").is_err());
}

#[test]
fn a_listed_separator_loosens_nothing() {
    let allowlist = Allowlist { flags: vec!["--".into(), "-q".into()], ..sample() };
    assert_eq!(admit(&allowlist, "-- -q a"), Ok(()));
    assert!(admit(&allowlist, "-- --other").is_err());
}

#[test]
fn unusable_shapes_are_found_and_admit_nothing() {
    assert_eq!(Shape::Regex("[a-z]+".into()).validate(), Ok(()));
    for shape in [Shape::Regex("a)|(b".into()), Shape::Regex("(".into()), Shape::OneOf(vec![])] {
        assert!(!shape.validate().unwrap_err().contains('\n'));
        assert!(admit(&Allowlist { positional: Some(shape), ..sample() }, "a").is_err());
    }
}

#[test]
fn too_many_arguments_hit_the_limit() {
    assert_eq!(admit(&sample(), &"-q ".repeat(50_000)).unwrap_err().rule, "limit");
}
