//! `palisade allow`.

use std::env;

use super::{ask, options::Options, print, setup::say};
use crate::{
    api,
    base::error::{Result, bail},
    config::{
        allowed::{Entry, Store},
        request::{Request, Target},
    },
    facts::Project,
    policy::grants::Grants,
    toolchain::profile::BuiltIn,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Offer what the last run here was refused, and ask
    #[arg(long, conflicts_with_all = ["list", "remove"])]
    last: bool,
    /// Show your grants for this repository
    #[arg(long, conflicts_with = "remove")]
    list: bool,
    /// Take back the grants that are given, or else all
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn allow(args: &Args) -> Result<u8> {
    let request = args.options.request(Target::Argv(Vec::new()))?;
    refuse_what_is_no_grant(&request)?;
    let project = api::project(&request)?;
    let Some(store) = project.allowed_store() else {
        bail!("{} is never a workspace; change to a project's directory", project.origin.display());
    };
    let mut entries = Entry::all_of(&request.grants.anchored(&project.origin), store.checkout)?;
    if args.list || (entries.is_empty() && !args.last && !args.remove) {
        let kept = store.entries()?;
        return say(&if kept.is_empty() {
            vec!["You have no grants for this repository.".into()]
        } else {
            shown(&kept)
        });
    }
    if env::var_os("PALISADE_SANDBOX").is_some() {
        bail!("a confined command cannot change your grants; run this outside the sandbox");
    }
    if args.remove {
        let remove = || Ok(shown(&store.remove(&entries)?).join(" "));
        let removed = api::consent(&project, remove, |removed| format!("took back {removed}"))?;
        return say(&[if removed.is_empty() {
            "There was nothing to take back.".into()
        } else {
            format!("Took back: {removed}")
        }]);
    }
    if args.last && !agrees_to_the_offer(&store, &mut entries)? {
        return say(&["Nothing was allowed.".into()]).map(|_| ask::DECLINED);
    }
    check(&store.grants_of(&entries)?, &project)?;
    let flags = shown(&entries).join(" ");
    api::consent(&project, || store.add(&entries), |()| format!("allowed {flags}"))?;
    say(&[
        format!("Allowed in this repository and its worktrees: {flags}"),
        "`palisade allow --remove` undoes it.".into(),
    ])
}

fn refuse_what_is_no_grant(request: &Request) -> Result<()> {
    if !request.stated_source().is_trusted() {
        bail!("only you can give a grant, and the source {} is untrusted", request.stated_source());
    }
    let Request { config_ref, trust_config, package, session, audit_log, .. } = request;
    if config_ref.is_some() || *trust_config || package.is_some() || session.is_some() || audit_log.is_some() {
        bail!("only the options under `Sandbox` in `palisade allow --help` can be kept");
    }
    Ok(())
}

/// Adds the offer to `entries`.
fn agrees_to_the_offer(store: &Store<'_>, entries: &mut Vec<Entry>) -> Result<bool> {
    let (mut offer, kept) = (store.offer()?, store.entries()?);
    let offered = Entry::all_of(&store.grants_of(&offer.entries)?, store.checkout)?;
    entries.extend(offered.into_iter().filter(|entry| !kept.contains(entry)));
    offer.withheld.retain(|flag| !shown(entries).contains(flag) && !shown(&kept).contains(flag));
    let mut lines = match entries.is_empty() {
        true => vec![
            "The last run here was refused nothing that can be offered. `palisade run --explain` sees files too."
                .into(),
        ],
        false => vec![format!("For `{}`, which ran last:", offer.command)],
    };
    lines.extend(shown(entries).iter().map(|flag| format!("  {flag}")));
    say(&lines)?;
    // These were redacted when they were kept, and the masker would take a secret's name for its value.
    for flag in &offer.withheld {
        let flag = crate::base::text::printable(flag);
        print::ours(&format!("It may also need {flag}, which is never offered; add that yourself if you mean it."))?;
    }
    if !entries.is_empty() && !ask::has_a_terminal() {
        bail!("--last asks, and there is no terminal; run `palisade allow {}`", shown(entries).join(" "));
    }
    Ok(!entries.is_empty() && ask::agrees("Allow this in this repository and its worktrees?")?)
}

/// A grant that would stop every run is refused now.
fn check(grants: &Grants, project: &Project) -> Result<()> {
    let mut paths = grants.read.iter().chain(&grants.write);
    if let Some(path) = paths.find(|path| !path.exists() && !path.starts_with(project.scope())) {
        bail!("{}: No such file or directory; create it first", path.display());
    }
    for name in grants.profiles.iter().filter(|name| !name.starts_with('/')) {
        BuiltIn::named(name)?;
    }
    project.check_rule_ids(grants)?;
    for policy in &project.layers.policies {
        let mut asked =
            Grants { fetch: grants.fetch.iter().filter(|it| !it.is_registries()).cloned().collect(), ..grants.clone() };
        policy.narrow(&mut asked, &mut Vec::new());
        if let Some((option, rule)) = policy.excess(&asked) {
            bail!("{option} cannot be allowed: the policy {} {rule}", policy.file.display());
        }
    }
    Ok(())
}

/// A variable's value may be a secret.
fn shown(entries: &[Entry]) -> Vec<String> {
    let show = |entry: &Entry| match entry.value.as_ref().and_then(|value| value.split_once('=')) {
        Some((name, _)) if entry.flag == "--env" => format!("--env {name}"),
        _ => entry.to_string(),
    };
    entries.iter().map(show).collect()
}
