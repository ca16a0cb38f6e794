//! Verdicts only: nothing here is ever run.

use super::*;

fn argv(typed: &str) -> Vec<OsString> {
    shlex::split(typed).unwrap().into_iter().map(OsString::from).collect()
}

/// The rule that refuses `typed`, which must be the same for an argv and for shell text.
fn verdict(typed: &str, user: &[UserRule], lifted: &str) -> Option<String> {
    let lifted: Vec<_> = lifted.split_whitespace().map(str::to_owned).collect();
    let verdict = check(&argv(typed), user, &lifted);
    assert_eq!(verdict, check_shell_text(typed, user, &lifted), "{typed}");
    verdict.err().map(|refusal| refusal.rule)
}

/// Each row is a rule and commands that it refuses, with ` / ` between them.
#[rustfmt::skip]
const REFUSED: &[(&str, &str)] = &[
    ("rm-recursive", "rm -v -r d / rm a -rf / rm -fR d / rm --rec d / /bin/rm --recursive -- d"),
    ("rm-recursive", r"xargs -0 -n 1 rm -r / xargs -I{} rm -r {} / find . -exec ls \; -exec rm -r {} +"),
    ("rm-force", "rm -f a / rm --force a / busybox rm -vf a"),
    ("git-reset-hard", "git reset -q --hard / git reset HEAD~1 --ha / git -c alias.r=reset r --hard"),
    ("git-clean", "git clean -d -f / git clean -xdf / git clean --force -en / git clean -f -e -n"),
    ("git-push", r#"git -C . push / git -c a=b push / git "push" / /usr/bin/git --no-pager push"#),
    ("git-push", "git --git-dir a --work-tree=b push / git push --dry-run --no-dry-run / git push -o -n"),
    ("git-push", "git -c alias.x=push x / git -c 'Alias.X=!git push' x / git -c alias.a=b -c alias.b=push a"),
    ("git-push", "git -c alias.push=status push / git submodule foreach 'git push' / git subtree push -P a"),
    ("git-push", "/usr/lib/git-core/git-push origin / npm exec git -- push"),
    ("git-push", "env A=1 git push / env -i -u A - B=2 git push / env -S 'git push' / env -- git push"),
    ("git-push", "timeout -s KILL 5 git push / nice -n 5 nohup git push / nice -5 git push"),
    ("git-push", "command -p git push -v / time -p git push / stdbuf -oL git push / flock f git push"),
    ("git-push", "sh -c 'git push' / bash -euo pipefail -c 'a; git push' / bash +e -lc 'git push'"),
    ("git-push", r#"sh -c -- 'git push' / sh -c "sh -c 'git push'" / flock f -c 'git push' / npx -c 'git push'"#),
    ("package-publish", "cargo publish / cargo +nightly -q publish / cargo --color never publish -p n"),
    ("package-publish", "npm publish / npm --loglevel warn publish / pnpm -r --filter a publish / bun publish"),
    ("package-publish", "npm publish --dry-run=false / npm publish --dry-run false / npm publish -- --dry-run"),
    ("package-publish", "yarn publish / yarn npm publish / yarn workspace a npm publish / corepack pnpm publish"),
    ("package-publish", "twine upload a / python3.12 -W ignore -m twine upload a / python -mtwine upload"),
    ("package-publish", "uv run --with twine twine upload / uvx twine==6 upload / uv publish / gem push a"),
    ("deploy", "npx vercel --prod / npx -y vercel@latest deploy / vercel / vercel ./site / vercel site --prod"),
    ("deploy", "pnpm dlx wrangler deploy / npm exec -- netlify deploy / npx netlify-cli deploy / fly deploy"),
    ("deploy", "npx @railway/cli up / yarn wrangler pages deploy / flyctl -a x deploy / vercel --token t"),
    ("deploy", "npm exec vercel -- --prod"),
    ("kubectl-mutate", "kubectl -n a delete pod x / kubectl --kubeconfig k apply -f a / kubectl scale a"),
    ("kubectl-mutate", "kubectl replace -f a / kubectl rollout undo a / kubectl delete a --dry-run=none"),
    ("helm-mutate", "helm upgrade --install a b / helm -n a uninstall b"),
    ("terraform-apply", "terraform -chdir=a apply / tofu apply -auto-approve / terragrunt run-all apply"),
    ("terraform-destroy", "terraform destroy"),
    ("docker-volumes", "docker compose down --volumes / docker compose -f a down -v / docker-compose down -v"),
    ("docker-volumes", "docker --context a compose --env-file b down -t 1 -v / docker volume prune"),
    ("docker-push", "docker push a / podman image push a"),
    ("db-migrate", "npx prisma migrate deploy / prisma db push / bunx drizzle-kit push / supabase db push"),
    ("db-migrate", "pnpm prisma migrate reset / pnpm exec prisma db push / npx -p prisma prisma db push"),
    ("gh-release", "gh release create v1 / gh release -R a/b delete v1"),
    ("gh-repo-delete", "gh repo delete a/b / glab repo delete a/b"),
    ("forge-merge", "gh pr merge 7 / gh -R a/b pr merge --auto / glab mr merge 7 / glab mr accept"),
    ("forge-mutate", "gh issue close 7 / gh secret set A / gh api -X DELETE repos/a/b / gh api a --method=put / gh api -XPATCH a"),
    ("forge-mutate", "glab variable set A b / glab api --method DELETE a / gh api repos/a/b/merges -f base=main / gh pr close 7"),
    ("sudo", "sudo ls / sudo ls --help / env doas ls"),
    // Behind wrappers that no table lists.
    ("db-migrate", "doppler run -- prisma migrate deploy / docker compose exec app prisma migrate deploy"),
    ("db-migrate", "docker compose exec -T test npx prisma db push / kubectl exec a -- prisma migrate reset"),
    ("db-migrate", "pnpm with-env prisma db push / npm run with-env -- prisma db push / railway run prisma db push"),
    ("db-migrate", "node node_modules/.bin/prisma db push / doppler run --command='a && prisma db push'"),
    ("terraform-apply", "aws-vault exec prod -- terraform apply / aws-vault exec prod terraform -chdir=a apply"),
    ("terraform-apply", "aws-vault exec git -- terraform apply / aws-vault exec cat -- terraform apply"),
    ("terraform-apply", "./with-env -q terraform apply / sh env.sh tofu apply / nix-shell --run 'terraform apply'"),
    ("terraform-apply", "a b -- c d -- env E=1 terraform apply / docker run hashicorp/terraform apply"),
    ("rm-recursive", "shx rm -rf src / npx shx rm -rf src / pnpm shx rm -r a / docker exec app /bin/rm -r a"),
    ("rm-recursive", "docker compose run app rm -rf a / ssh git@host.invalid rm -rf a / ssh host 'cd a; rm -rf b'"),
    ("rm-recursive", "docker exec app sh -c 'rm -rf a' / retry find . -exec rm -r {} +"),
    ("git-push", "retry 3 git -C . push / op run --no-masking git push / concurrently 'npm test' 'git push'"),
    ("package-publish", "infisical run npm publish / retry python3 -m twine upload a / mise exec node@22 -- npm publish"),
    ("deploy", "doppler run -- vercel / with-env vercel --prod / with-env vercel@latest deploy"),
    ("sudo", "chamber exec a -- sudo ls / retry 3 sudo ls"),
    ("git-push", "nix-shell -p git --run 'git push' / heroku run 'git push' / gh codespace ssh -- git push"),
    ("git-push", "fly ssh console -C 'git push' / watchexec 'git push'"),
];

#[rustfmt::skip]
const ALLOWED: &[&str] = &[
    r#"pytest -k "git push" / git commit -m "git clean -fdx" / docker run --rm --platform x img"#,
    "rm --verbose a / rm -- -rf / rm -i a / git rm -rf a / pnpm rm -r a / echo '$HOME' / echo rm -rf a",
    "npm publish --dry-run / cargo publish --allow-dirty -n / git push -n / git clean -nfd / git push --help",
    "git stash push / git -C push status / git --no-pager grep push / git log -- push / git clean -efoo",
    "git reset --soft a / git reset -- --hard / git -c alias.x=push status / git -c alias.x=x x",
    "npm run publish / npm -s run publish / npm run deploy / cargo test publish / cargo -q test publish",
    "kubectl get pods / kubectl -n delete get pods / kubectl rollout status a / kubectl apply --dry-run=client",
    "terraform plan -destroy / helm template install / docker compose down / docker compose run -v a:b c",
    "vercel build --prod / vercel --prod build / vercel dev / vercel --version / wrangler deploy --dry-run",
    "prisma generate / gh release view v1 / gh release list / gh issue create",
    "gh pr view 7 / gh pr create / gh secret list / gh api -X GET a / gh api a/comments -f body=delete / glab mr list",
    "command -v sudo / xargs -0 echo rm -rf / timeout 5 echo git push / find . -name rm -printf a",
    "sh script.sh -c 'git push' / sh -c 'echo git push' / python a.py -m twine upload / python -m pytest -rf",
    "uv run pytest -k publish / env A=git push / npx eslint -c 'git push' / python -c 'a' -m twine upload",
    "echo terraform apply / man git push / grep -e rm -rf a / rg -- git push / which sudo rm -f / cp -r git push",
    "doppler run -- echo git push / doppler run echo git push / docker exec a grep -r rm -f / retry git rm -rf a",
    "docker rm -f a / docker compose rm -f / docker image rm -f a / gsutil -m rm -r a / aws s3 rm --recursive a",
    "npm rm -f a / npm install vercel --prod / pnpm add vercel --prod / yarn workspace a add vercel --prod",
    "apt-get install sudo rm -f / cargo test git push / npm test -- git push / python -m pytest git push",
    "lint su vercel sudo / npm run lint -- vercel / lint docs/rm -r / tool --name git push / tool 'git push'",
    "usermod -aG sudo a / npm run check -- --grep 'git push' / cargo run -- --title 'rm -rf a'",
    "gh issue create --title git push / git commit -m a -- rm -f / make rm -f a.mk / palisade check -- git push",
    "doppler run -- terraform plan / doppler run -- npm publish --dry-run / docker compose exec a prisma generate",
];

#[test]
fn each_rule_refuses_its_commands_until_it_is_lifted() {
    for (rule, commands) in REFUSED {
        for typed in commands.split(" / ") {
            assert_eq!(verdict(typed, &[], "").as_deref(), Some(*rule), "{typed}");
            assert_eq!(verdict(typed, &[], rule), None, "{typed}");
        }
    }
}

#[test]
fn look_alikes_raise_no_alarm() {
    for typed in ALLOWED.iter().flat_map(|row| row.split(" / ")) {
        assert_eq!(verdict(typed, &[], ""), None, "{typed}");
    }
    assert_eq!(check(&[], &[], &[]), Ok(()));
}

#[test]
fn lifting_one_rule_leaves_the_others() {
    for (rule, tails) in [
        (None, " / -u origin feature / origin main:feature / main / origin maintenance / -ofast / --follow-tags"),
        (Some("git-push-force"), "-f / -uf origin a / --force / --force-with-lease=a / origin +a / --mirror"),
        (Some("git-push-protected"), "origin main / origin HEAD:master / origin a:refs/heads/develop / --all"),
        (Some("git-push-protected"), "origin release/1.0 / origin :main / -d origin main / origin a main"),
    ] {
        for tail in tails.split(" / ") {
            assert_eq!(verdict(&format!("git push {tail}"), &[], "git-push").as_deref(), rule, "{tail}");
        }
    }
    assert_eq!(verdict("sudo -u a rm -r b", &[], "sudo").unwrap(), "rm-recursive");
    assert_eq!(verdict("su a -c 'rm -r b'", &[], "sudo").unwrap(), "rm-recursive");
    assert_eq!(verdict("terraform apply -destroy", &[], "terraform-apply").unwrap(), "terraform-destroy");
}

#[test]
fn the_reason_names_every_flag_that_is_needed() {
    assert_eq!(
        check(&argv("git push -f"), &[], &[]).unwrap_err().reason(),
        "rule git-push stops `git`: a push changes a remote repository; if you mean it, add \
         --allow-unsafe git-push --allow-unsafe git-push-force"
    );
}

#[test]
fn shell_text_is_read_as_commands() {
    for text in [
        "cd a&&git push",
        "a | b & git push >log 2>&1",
        "2>log A=1 git \\\n pu'sh'",
        "if ! git push; then a; fi",
        "for a in b; do { git push; }; done",
        "case a in b) git push;; esac",
        "function f { git push; }",
        "(git push)",
        "echo \"a $(git push)\"",
        "echo `git push`",
        "diff <(git push) a",
        "git -C $(pwd) push",
        "git -C \"$DIR\" $'push'",
        "eval 'git push'",
        "exec git push",
        "cat <<EOF\nit's\nEOF\ngit push",
        "cat <<EOF\n$(git push)\nEOF",
        "bash <<'EOF'\ngit push\nEOF",
        "sh <<< 'git push'",
        "echo $((1<<2))\ngit push",
        "# it's\r\ngit push\r\n",
    ] {
        assert_eq!(check_shell_text(text, &[], &[]).expect_err(text).rule, "git-push");
    }
    for text in [
        "echo 'a; git push' \"b && git push\" c\\; git push",
        "a # ; git push",
        "echo '$(git push)' \"\\$(git push)\"",
        "git > push status",
        "cat > a.sh <<-EOF\n\tgit push\n\tEOF",
        "git commit -m \"$(cat <<'EOF'\nDon't\ngit push `git push`\nEOF\n)\"",
        "echo \"never closed",
    ] {
        assert_eq!(check_shell_text(text, &[], &[]), Ok(()), "{text}");
    }
}

#[test]
fn a_quoted_word_is_no_assignment() {
    assert_eq!(simple_commands("A='1 2' a; 'B=1' b; C\\=1").unwrap(), [&["a"][..], &["B=1", "b"], &["C=1"]]);
}

#[test]
fn user_rules_see_through_the_same_things() {
    let rule = |id: &str, program: &str, words: &str, flags: &str| UserRule {
        id: id.to_owned(),
        reason: "ask first".to_owned(),
        program: program.to_owned(),
        words: words.split_whitespace().map(str::to_owned).collect(),
        flags: flags.split_whitespace().map(str::to_owned).collect(),
        policy: None,
    };
    let user = [rule("s3", "aws", "s3 rm", ""), rule("hooks", "git", "commit", "-n --no-verify")];
    for (typed, id) in [
        ("env /opt/aws --profile a s3 rm b", Some("s3")),
        ("aws-vault exec a aws s3 rm b", Some("s3")),
        ("echo aws s3 rm b", None),
        ("aws s3 ls rm", None),
        ("git commit -anm a", Some("hooks")),
        ("git commit --no-ver", Some("hooks")),
        ("git commit -mnote", None),
    ] {
        assert_eq!(verdict(typed, &user, "").as_deref(), id, "{typed}");
        assert_eq!(verdict(typed, &user, "s3 hooks"), None);
    }
}

#[test]
fn deep_nesting_is_refused_and_long_commands_are_not() {
    for unit in ["env ", "eval ", "$(", "(", "npx -a ", "yarn -a workspace ", "a -- ", "a docker "] {
        let refusal = check_shell_text(&unit.repeat(10_000), &[], &[]).expect_err(unit);
        assert_eq!(refusal.rule, "limit");
    }
    assert_eq!(verdict("git -c alias.a=b -c alias.b=a a", &[], "").unwrap(), "limit");
    assert_eq!(verdict(&format!("env nice uv run pytest {}", "a ".repeat(50_000)), &[], ""), None);
}

#[test]
fn a_shell_behind_an_unknown_wrapper_may_stand_in_a_run_string() {
    assert!(runs_inline_shell(&argv("timeout 5 sh -c ls")));
    assert!(!runs_inline_shell(&argv("docker exec app sh -c ls")));
    assert!(!runs_inline_shell(&argv("doppler run -- sh -c ls")));
}

#[test]
fn rules_are_found_by_program() {
    assert!(has_rules_for("git") && has_rules_for("/usr/bin/rm"));
    assert!(!has_rules_for("pytest") && !has_rules_for(""));
}

#[test]
fn every_rule_is_in_the_manual() {
    let manual = include_str!("../../../docs/commands.md");
    for id in rule_ids() {
        assert!(manual.contains(&format!("| `{id}` |")), "{id}");
    }
}
