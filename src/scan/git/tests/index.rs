use super::*;

fn read(home: &Home, root: &str) -> Index {
    Index::read(&Repository::at(&home.at(root)).unwrap()).unwrap()
}

fn assert_lists_as_git(home: &Home, root: &str, intended: &str) {
    let output = home.git(root, "ls-files -z");
    let names = records(&output, 0).into_iter().filter(|name| *name != intended);
    let expected: Vec<_> = names.map(|name| home.at(root).join(name)).collect();
    let index = read(home, root);
    assert_eq!(index.tracked_named(|_| true), expected, "{root}");
    assert!(expected.iter().all(|file| index.tracks(file)), "{root}");
}

#[test]
fn follows_git_in_every_format() {
    let home = Home::new();
    home.write(".gitconfig", "[splitIndex]\nmaxPercentChange = 100\n");
    for (hash, version, split) in [("sha1", 2, false), ("sha256", 4, false), ("sha1", 4, true), ("sha256", 3, true)] {
        let root = &format!("{hash}-{version}");
        home.git("", &format!("init -q --object-format={hash} {root}"));
        home.git(root, &format!("config index.version {version}"));
        home.git(root, &format!("config core.splitIndex {split}"));
        for number in 0..200 {
            home.write(&format!("{root}/many/{number}"), "");
        }
        for name in [".env", "api/.env", "api-b", &"long".repeat(50), "z"] {
            home.write(&format!("{root}/{name}"), "");
        }
        home.git(root, "add .");
        home.write(&format!("{root}/intended"), "");
        home.git(root, "add --intent-to-add intended");
        if split {
            home.git(root, "update-index --split-index");
        }
        assert_lists_as_git(&home, root, "intended");

        home.write(&format!("{root}/z"), "edited");
        home.write(&format!("{root}/new"), "");
        for change in ["rm -q --cached .env", "add z new", "rm -qr --cached many"] {
            home.git(root, change);
            let bytes = fs::read(home.at(root).join(".git/index")).unwrap();
            assert_eq!(memchr::memmem::find(&bytes, b"link").is_some(), split);
            assert_lists_as_git(&home, root, "intended");
        }
        home.git(root, "add intended .env");
        assert_lists_as_git(&home, root, "");
    }
}

#[test]
fn answers_for_files_directories_and_sparse_directories() {
    let home = Home::new();
    for name in ["api-b", "api/.env", "api/c", "far/deep/.env"] {
        home.write(&format!("repo/{name}"), "");
    }
    home.git("repo", "add .");
    home.git("repo", "commit -q -m message");
    let repository = Repository::at(&home.at("repo")).unwrap();
    let stamp = index_stamp(&repository);
    assert!(stamp.is_some() && stamp == index_stamp(&repository));
    home.git("repo", "sparse-checkout set --cone --sparse-index api");
    assert_ne!(stamp, index_stamp(&repository));

    let index = read(&home, "repo");
    assert_eq!(index.tracked_named(|name| name == ".env"), [home.at("repo/api/.env")]);
    for path in ["", "repo", "repo/api", "repo/api/", "repo/api/c", "repo/far", "repo/far/deep"] {
        assert!(index.tracks_at_or_below(&home.at(path)), "{path}");
    }
    for path in ["other", "repo/ap", "repo/api/c/d", "repo/z"] {
        assert!(!index.tracks_at_or_below(&home.at(path)), "{path}");
    }
    assert!(!index.tracks(&home.at("repo/api")) && !index.tracks(&home.at("repo/far/.env")));
}

#[test]
fn a_damaged_index_tracks_nothing() {
    let home = Home::new();
    home.write("repo/a", "");
    home.write("repo/b", "");
    home.git("repo", "add .");
    home.git("repo", "update-index --index-version 4");
    home.git("repo", "update-index --split-index");
    home.git("repo", "-c splitIndex.maxPercentChange=100 rm -q --cached a");
    let repository = Repository::at(&home.at("repo")).unwrap();
    let bytes = fs::read(home.at("repo/.git/index")).unwrap();
    let shared = |name: &str| Ok(fs::read(repository.git_dir.join(name)).unwrap_or_default());
    let tracked = |bytes: &[u8]| Index::parse(&repository, bytes, &shared).unwrap().tracked_named(|_| true);
    assert_eq!(tracked(&bytes), [home.at("repo/b")]);
    assert!(!Index::parse(&repository, &bytes, &|_| Ok(Vec::new())).unwrap().tracks(&home.at("repo/b")));
    for position in 0..bytes.len() {
        assert_eq!(tracked(&bytes[..position]), [] as [&Path; 0]);
        for byte in [0, 1, 0x7f, 0xff] {
            let mut changed = bytes.clone();
            changed[position] = byte;
            assert!(tracked(&changed).len() <= 2);
        }
    }
}
