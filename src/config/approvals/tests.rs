//! Approvals against other scopes, time and races.

use std::sync::Barrier;

use super::*;

const RUN: Capability = Capability::CommandExecute;

struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn grant(&self, scope: &Scope, ttl: Duration, single_use: bool) -> Approval {
        grant(self.0.path(), "s", RUN, scope, self.0.path(), ttl, single_use).unwrap()
    }

    fn check(&self, scope: &Scope) -> Result<(), Refusal> {
        check(self.0.path(), "s", RUN, scope, self.0.path(), None)
    }

    fn spend(&self, scope: &Scope) -> Result<(), Refusal> {
        spend(self.0.path(), "s", RUN, scope, self.0.path(), None)
    }
}

fn command(text: &str) -> Scope {
    Scope { command: Some(text.into()), ..Scope::default() }
}

#[test]
fn checking_does_not_spend_and_spending_does() {
    let (desk, scope) = (Desk::new(), command("make deploy"));
    assert!(desk.check(&scope).unwrap_err().reason().contains("no approval"));
    desk.grant(&scope, DEFAULT_TTL, true);
    assert_eq!((desk.check(&scope), desk.check(&scope), desk.spend(&scope)), (Ok(()), Ok(()), Ok(())));
    assert!(desk.spend(&scope).unwrap_err().reason().contains("already used"));
    desk.grant(&scope, DEFAULT_TTL, false);
    assert_eq!((desk.spend(&scope), desk.spend(&scope)), (Ok(()), Ok(())));
}

#[test]
fn an_approval_is_for_one_exact_action() {
    let desk = Desk::new();
    let here = desk.0.path();
    let scope = Scope {
        paths: vec!["a".into(), "b".into()],
        hosts: vec!["example.com".into()],
        secrets: vec!["KEY".into()],
        tool: Some("deploy".into()),
        ..command("make deploy")
    };
    let id = desk.grant(&scope, DEFAULT_TTL, true).id;
    let respelled = Scope {
        command: Some(" make  'deploy'".into()),
        paths: vec![here.join("b"), "./a".into()],
        hosts: vec!["EXAMPLE.com".into()],
        secrets: vec!["key".into()],
        ..scope.clone()
    };
    assert_eq!(check(here, "s", RUN, &respelled, here, Some(&id)), Ok(()));
    for other in [
        Scope { command: Some("make deploy all".into()), ..scope.clone() },
        Scope { command: None, ..scope.clone() },
        Scope { paths: vec!["a".into()], ..scope.clone() },
        Scope { hosts: vec![], ..scope.clone() },
        Scope { secrets: vec!["KEY".into(), "MORE".into()], ..scope.clone() },
        Scope { tool: None, ..scope.clone() },
    ] {
        assert!(desk.spend(&other).unwrap_err().reason().contains("another scope"), "{other:?}");
    }
    assert!(check(here, "other", RUN, &scope, here, None).is_err());
    assert!(check(here, "s", Capability::Browser, &scope, here, None).is_err());
    assert!(check(here, "s", RUN, &scope, &here.join("other"), None).is_err());
    assert!(check(here, "s", RUN, &scope, here, Some("other")).is_err());
    assert_eq!(desk.check(&scope), Ok(()));
    std::os::unix::fs::symlink("elsewhere", here.join("a")).unwrap();
    assert!(desk.check(&scope).is_err());
}

#[test]
fn approvals_expire_and_are_pruned() {
    let (desk, scope) = (Desk::new(), command("make"));
    desk.grant(&scope, Duration::ZERO, false);
    assert!(desk.spend(&scope).unwrap_err().reason().contains("expired"));
    let age = |ledger: &mut Ledger| {
        ledger.approvals.iter_mut().for_each(|each| each.expires -= KEPT_FOR);
        Ok(ledger.approvals.len())
    };
    assert_eq!(update(desk.0.path(), desk.0.path(), age), Ok(1));
    assert_eq!(update(desk.0.path(), desk.0.path(), age), Ok(0));
}

#[test]
fn of_fifty_racing_callers_exactly_one_gets_it() {
    let (desk, scope, start) = (Desk::new(), command("make"), Barrier::new(50));
    desk.grant(&scope, DEFAULT_TTL, true);
    let race = || {
        start.wait();
        desk.spend(&scope)
    };
    let refusals: Vec<_> = std::thread::scope(|threads| {
        let callers: Vec<_> = (0..50).map(|_| threads.spawn(race)).collect();
        callers.into_iter().filter_map(|caller| caller.join().unwrap().err()).collect()
    });
    assert_eq!(refusals.len(), 49);
    assert!(refusals.iter().all(|refusal| refusal.reason().contains("already used")));
}
