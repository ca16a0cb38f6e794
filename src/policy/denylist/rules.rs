//! The built-in rules. Lists are words with spaces between; several rows may share an id.

use super::args::{Args, Operand, program_name};
use crate::policy::listed;

pub(super) struct Rule {
    pub id: &'static str,
    pub reason: &'static str,
    pub programs: &'static str,
    /// The subcommand. A word may be a choice: `deploy|up`.
    words: &'static str,
    /// Any one of these makes the rule apply. With none, it always does.
    flags: &'static str,
    /// Any one of these makes the command harmless.
    unless: &'static str,
    /// A further condition, given the operands after the subcommand.
    when: fn(&Args, &[Operand]) -> bool,
}

type Kind = (&'static str, &'static str);

const RM_RECURSIVE: Kind = ("rm-recursive", "it deletes whole directories");
const RM_FORCE: Kind = ("rm-force", "it deletes files without asking");
const RESET: Kind = ("git-reset-hard", "a hard reset discards uncommitted work");
const CLEAN: Kind = ("git-clean", "a forced clean deletes untracked files");
const PUSH: Kind = ("git-push", "a push changes a remote repository");
const PUSH_FORCE: Kind = ("git-push-force", "a forced push overwrites remote history");
pub(super) const PUSH_PROTECTED: Kind = ("git-push-protected", "it pushes to main, master, develop or release/*");
const PUBLISH: Kind = ("package-publish", "it changes what a package registry serves");
const DEPLOY: Kind = ("deploy", "it deploys to a hosting service");
const KUBECTL: Kind = ("kubectl-mutate", "it changes a cluster");
const HELM: Kind = ("helm-mutate", "it changes a cluster's releases");
const APPLY: Kind = ("terraform-apply", "it changes live infrastructure");
const DESTROY: Kind = ("terraform-destroy", "it destroys live infrastructure");
const VOLUMES: Kind = ("docker-volumes", "it deletes volumes and their data");
const IMAGE_PUSH: Kind = ("docker-push", "it uploads an image to a registry");
const MIGRATE: Kind = ("db-migrate", "it changes a database's schema or data");
const RELEASE: Kind = ("gh-release", "it changes a release on GitHub or GitLab");
const REPO_DELETE: Kind = ("gh-repo-delete", "it deletes a repository on GitHub or GitLab");
const MERGE: Kind = ("forge-merge", "it merges a pull or merge request");
const FORGE: Kind = ("forge-mutate", "it closes, deletes or reconfigures something on GitHub or GitLab");
const SUDO: Kind = ("sudo", "it runs a command as another user");

const DRY: &str = "--dry-run";
const DRY_OR_N: &str = "--dry-run -n";
const RECURSIVE: &str = "-r -R --recursive";

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    rule(RM_RECURSIVE, "rm", "").flags(RECURSIVE),
    rule(RM_FORCE, "rm", "").flags("-f --force").when(|args, _| !args.has_any_flag(RECURSIVE)),
    rule(RESET, "git", "reset").flags("--hard"),
    rule(CLEAN, "git", "clean").flags("-f --force").unless(DRY_OR_N),
    rule(PUSH, "git", "push|send-pack").unless(DRY_OR_N),
    rule(PUSH, "git", "subtree push"),
    rule(PUSH_FORCE, "git", "push|send-pack").when(forces).unless(DRY_OR_N),
    rule(PUSH_PROTECTED, "git", "push|send-pack").when(targets_protected).unless(DRY_OR_N),
    rule(PUBLISH, "npm pnpm bun", "publish|unpublish").unless(DRY),
    rule(PUBLISH, "npm", "pu|pub|publ|publi|publis").unless(DRY),
    // Classic yarn ignores --dry-run and publishes.
    rule(PUBLISH, "yarn lerna changeset", "publish"),
    rule(PUBLISH, "yarn", "npm publish").unless(DRY),
    rule(PUBLISH, "cargo", "publish|yank").unless(DRY_OR_N),
    rule(PUBLISH, "uv poetry pdm hatch flit maturin deno jsr", "publish").unless(DRY),
    rule(PUBLISH, "twine maturin", "upload"),
    rule(PUBLISH, "gem", "push|yank"),
    rule(PUBLISH, "dotnet", "nuget push"),
    rule(DEPLOY, "vercel netlify netlify-cli ntl fly flyctl railway", "deploy|up|redeploy"),
    rule(DEPLOY, "vercel", "promote|rollback"),
    rule(DEPLOY, "vercel", "").when(deploys_by_default).unless("-h -v --version"),
    rule(DEPLOY, "vercel", "").flags("--prod").when(deploys_by_default).unless("-h -v --version"),
    rule(DEPLOY, "wrangler", "deploy|publish|up").unless(DRY),
    rule(DEPLOY, "wrangler", "pages|versions deploy|publish").unless(DRY),
    rule(DEPLOY, "firebase firebase-tools serverless sls cdk sam", "deploy"),
    rule(KUBECTL, "kubectl oc", "apply|create|delete|drain|patch|replace|scale|set").unless(DRY),
    rule(KUBECTL, "kubectl oc", "rollout").when(changes_rollout).unless(DRY),
    rule(HELM, "helm", "install|upgrade|uninstall|un|delete|del|rollback").unless(DRY),
    rule(APPLY, "terraform tofu terragrunt", "apply").unless("-help"),
    rule(APPLY, "pulumi", "up"),
    rule(DESTROY, "terraform tofu terragrunt pulumi cdk", "destroy").unless("-help"),
    rule(DESTROY, "terraform tofu terragrunt", "apply").flags("--destroy"),
    rule(VOLUMES, "docker podman", "compose down").flags("-v --volumes").unless(DRY),
    rule(VOLUMES, "docker-compose podman-compose", "down").flags("-v --volumes").unless(DRY),
    rule(VOLUMES, "docker podman", "volume rm|remove|prune"),
    rule(VOLUMES, "docker podman", "system prune").flags("--volumes"),
    rule(IMAGE_PUSH, "docker podman", "push"),
    rule(IMAGE_PUSH, "docker podman", "image|compose push"),
    rule(MIGRATE, "prisma drizzle-kit supabase", "migrate deploy|reset"),
    rule(MIGRATE, "prisma drizzle-kit supabase", "db push").unless(DRY),
    rule(MIGRATE, "prisma drizzle-kit supabase", "push|push:pg|push:mysql|push:sqlite"),
    rule(MIGRATE, "drizzle-kit", "migrate"),
    rule(MIGRATE, "supabase", "db reset"),
    rule(RELEASE, "gh", "release create|new|delete|delete-asset|edit|upload"),
    rule(REPO_DELETE, "gh", "repo delete"),
    rule(RELEASE, "glab", "release create|delete|upload"),
    rule(REPO_DELETE, "glab", "repo|project delete"),
    rule(MERGE, "gh", "pr merge").unless("--disable-auto"),
    rule(MERGE, "glab", "mr merge|accept"),
    rule(FORGE, "gh glab", "issue|pr|mr close|delete|del|lock|transfer"),
    rule(FORGE, "gh glab", "secret|variable|var set|update|delete|remove"),
    rule(FORGE, "gh glab", "repo archive|edit|rename|transfer|update"),
    rule(FORGE, "gh glab", "ssh-key|gpg-key|deploy-key add|delete"),
    rule(FORGE, "gh", "repo deploy-key add|delete"),
    rule(FORGE, "gh glab", "workflow|run|label|gist|cache|project|ci|snippet delete|disable"),
    rule(FORGE, "gh glab", "api").when(changes_by_api),
    rule(SUDO, "sudo doas su pkexec run0", ""),
];

const fn rule((id, reason): Kind, programs: &'static str, words: &'static str) -> Rule {
    Rule { id, reason, programs, words, flags: "", unless: "", when: |_, _| true }
}

impl Rule {
    const fn flags(self, flags: &'static str) -> Self {
        Self { flags, ..self }
    }

    const fn unless(self, unless: &'static str) -> Self {
        Self { unless, ..self }
    }

    const fn when(self, when: fn(&Args, &[Operand]) -> bool) -> Self {
        Self { when, ..self }
    }

    pub(super) fn applies(&self, args: &Args) -> bool {
        listed(self.programs, args.program)
            && args.is_more_than_a_name(!self.words.is_empty() || !self.flags.is_empty())
            && args.after_words(self.words.split_whitespace()).is_some_and(|rest| (self.when)(args, rest))
            && (self.flags.is_empty() || args.has_any_flag(self.flags))
            && !args.surely_has_any_flag(self.unless)
            // In `sudo ls --help`, the flag is not sudo's.
            && (self.id == SUDO.0 || !args.surely_has_any_flag("--help"))
    }
}

fn forces(args: &Args, operands: &[Operand]) -> bool {
    args.has_any_flag("-f --force-with-lease --mirror") || operands.iter().any(|refspec| refspec.text.starts_with('+'))
}

fn targets_protected(args: &Args, operands: &[Operand]) -> bool {
    let protected = |refspec: &Operand| is_protected(refspec.text.rsplit(':').next().unwrap_or_default());
    // The first operand is the remote.
    args.has_any_flag("--all --branches --mirror") || operands.iter().skip(1).any(protected)
}

pub(super) fn is_protected(target: &str) -> bool {
    let branch = short_name(target);
    // A lone `:` pushes every branch that both sides have.
    listed("main master develop *", branch) || branch.starts_with("release/") || branch.is_empty()
}

pub(super) fn short_name(target: &str) -> &str {
    target.trim_start_matches('+').trim_start_matches("refs/").trim_start_matches("heads/")
}

/// With no subcommand, vercel deploys the directory that it is given, or the current one.
fn deploys_by_default(args: &Args, operands: &[Operand]) -> bool {
    let only_reads = "build dev env inspect list login logs ls pull whoami";
    let first = operands.iter().find(|each| !each.maybe_value || listed(only_reads, each.text));
    first.is_none_or(|first| {
        first.text.contains(['.', '/']) || args.has_flag("--prod") && !listed(only_reads, first.text)
    })
}

/// A comment is posted too, so a POST counts only where it merges.
fn changes_by_api(args: &Args, operands: &[Operand]) -> bool {
    let methods = args.flags.iter().filter(|flag| flag.is("-X") || flag.is("--method")).filter_map(|flag| flag.value);
    let mut methods = methods.map(|method| method.trim_start_matches('=').to_ascii_lowercase());
    let merges = operands.iter().any(|it| it.text.ends_with("/merges"))
        || args.argv.iter().any(|word| word.contains("mergePullRequest"));
    merges || methods.any(|method| listed("delete put patch", &method))
}

fn changes_rollout(_: &Args, operands: &[Operand]) -> bool {
    !operands.first().is_some_and(|verb| listed("status history", verb.text))
}

/// Whether a built-in rule is about this program, given by name or by path.
pub(crate) fn has_rules_for(program: &str) -> bool {
    RULES.iter().any(|rule| listed(rule.programs, program_name(program)))
}
