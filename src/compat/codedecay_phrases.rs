//! The phrases that CodeDecay's callers look for in a refusal.

use crate::policy::{Lapse, RefusalKind, result::RunResult};

/// For a rule of the denylist that CodeDecay has too. Its callers compare these whole.
pub(super) fn for_denylist(rule: &str) -> Option<&'static str> {
    Some(match rule {
        "rm-recursive" | "rm-force" => "recursive or forced file deletion",
        "git-reset-hard" => "destructive git reset",
        "git-clean" => "destructive git clean",
        "git-push" | "git-push-force" | "git-push-protected" => "remote git push",
        "package-publish" => "package publish",
        "deploy" => "production deployment command",
        "kubectl-mutate" | "helm-mutate" => "cluster mutation command",
        "terraform-apply" | "terraform-destroy" => "infrastructure mutation command",
        "docker-volumes" => "container volume deletion",
        "db-migrate" => "database migration or push command",
        "gh-release" => "GitHub release mutation",
        _ => return None,
    })
}

/// For any other refusal. Its callers search for these.
pub(super) fn for_capability(result: &RunResult) -> Option<&'static str> {
    let has = |text: &str| result.command.contains(text);
    Some(match (result.refusal.as_ref()?, result.rule.as_deref()?) {
        (RefusalKind::NeedsApproval(Lapse::Missing), _) => "capability approval not found for session",
        (RefusalKind::NeedsApproval(Lapse::Spent), _) => "capability approval already consumed",
        (RefusalKind::NeedsApproval(Lapse::Expired), _) => "capability approval expired",
        (RefusalKind::NeedsApproval(Lapse::OtherScope), _) => "capability approval command scope mismatch",
        (RefusalKind::Unenforced, _) => "degrading to blocked",
        (_, "syntax") if has("$(") => "shell command substitution",
        (_, "syntax") if has("`") => "shell backtick substitution",
        (_, "syntax") if has("${") => "shell parameter expansion",
        (_, "syntax") if has("$") => "shell environment expansion",
        (_, "source") => UNTRUSTED,
        (_, "capability") => "command.execute is not listed",
        _ => return None,
    })
}

pub(super) const UNTRUSTED: &str = "untrusted intent source";
