use super::*;
use crate::domain::{Claim, Counter, Order, OrderState};

const ALL_CAPABILITIES: RepairCapabilities =
    RepairCapabilities { can_release_unpaid: true, can_set_remaining: true, can_settle: true };
const NO_CAPABILITIES: RepairCapabilities =
    RepairCapabilities { can_release_unpaid: false, can_set_remaining: false, can_settle: false };

/// Returns a diagnosis with a total of 10, 4 live units, a counter of 5, and a stock row that is 2 too high.
fn build_diagnosis(findings: Vec<Finding>) -> Diagnosis {
    let ledger = LedgerTotals {
        known_total: Some(Units(10)),
        remaining: Some(Units(8)),
        unpaid: Units(4),
        ..LedgerTotals::default()
    };
    Diagnosis {
        ledger: Some(ledger),
        counter: Some(CounterState::Present(Counter { on_sale: Units(5), ..Counter::default() })),
        findings,
        ..Diagnosis::from_error("7".into(), String::new())
    }
}

fn build_finding(kind: Kind, units: i64, counter_change: i64) -> Finding {
    Finding { counter_change: Units(counter_change), ..Finding::new(kind, Units(units)) }
}

fn build_plan(diagnosis: Diagnosis, capabilities: RepairCapabilities) -> Plan {
    let stores = StoreAddresses { redis: None, database: "shop".into(), counter_key: None };
    Plan::new(stores, &[diagnosis], capabilities, Timestamp::default())
}

#[test]
fn action_depends_on_finding_kind_and_capabilities() {
    for (kind, expected_with_all, expected_with_none) in [
        (Kind::Oversold, Action::Manual, Action::Manual),
        (Kind::OverLimit, Action::Manual, Action::Manual),
        (Kind::LedgerDrift, Action::SetRemaining, Action::Manual),
        (Kind::CounterHigh, Action::LowerCounter, Action::LowerCounter),
        (Kind::CounterUnreadable, Action::Manual, Action::Manual),
        (Kind::CounterMissing, Action::Rebuild, Action::Rebuild),
        (Kind::MissingHolder, Action::Adopt, Action::Adopt),
        (Kind::BadExpiry, Action::ExtendExpiry, Action::ExtendExpiry),
        (Kind::DeadLetter, Action::Manual, Action::Manual),
        (Kind::StrandedClaim, Action::Settle, Action::DropHolders),
        (Kind::NotGivenBack, Action::GiveBack, Action::GiveBack),
        (Kind::CounterLow, Action::RaiseCounter, Action::RaiseCounter),
        (Kind::ExpiredOrder, Action::Release, Action::Manual),
        (Kind::StaleSoldOut, Action::ClearSoldOut, Action::ClearSoldOut),
    ] {
        let diagnosis = build_diagnosis(vec![build_finding(kind, 1, 0)]);
        assert_eq!(build_plan(diagnosis.clone(), ALL_CAPABILITIES).repairs[0].action, expected_with_all, "{kind}");
        assert_eq!(build_plan(diagnosis, NO_CAPABILITIES).repairs[0].action, expected_with_none, "{kind}");
    }
}

#[test]
fn unrepairable_finding_becomes_manual_action() {
    let opaque_holder =
        Finding { manual_reason: Some(ManualReason::OpaqueHolder), ..build_finding(Kind::MissingHolder, 1, 0) };
    let order = Order {
        id: None,
        buyer: "ann".into(),
        quantity: Units::ONE,
        state: OrderState::Unpaid,
        created_at: None,
        shard_index: 0,
    };
    let order_without_id = Finding { orders: vec![order], ..build_finding(Kind::ExpiredOrder, 1, 0) };
    let mut hash_missing = build_diagnosis(vec![build_finding(Kind::CounterMissing, 6, 6)]);
    hash_missing.counter = Some(CounterState::HashMissing);
    for (case, diagnosis) in [
        ("opaque holder", build_diagnosis(vec![opaque_holder])),
        ("order without id", build_diagnosis(vec![order_without_id])),
        ("hash missing", hash_missing),
    ] {
        let plan = build_plan(diagnosis, ALL_CAPABILITIES);
        assert_eq!(plan.repairs[0].action, Action::Manual, "{case}");
        assert_eq!(plan.count_writes(), 0, "{case}");
    }
}

#[test]
fn repairs_are_in_execution_order_with_chained_predictions() {
    let with_counter = build_diagnosis(vec![
        build_finding(Kind::OverLimit, 1, 0),
        build_finding(Kind::LedgerDrift, 2, 0),
        build_finding(Kind::MissingHolder, 1, -1),
        build_finding(Kind::CounterLow, 2, 2),
        build_finding(Kind::ExpiredOrder, 3, 0),
    ]);
    let mut without_counter =
        build_diagnosis(vec![build_finding(Kind::CounterMissing, 6, 6), build_finding(Kind::ExpiredOrder, 3, 0)]);
    without_counter.counter = Some(CounterState::Missing);
    for (diagnosis, expected) in [
        (
            with_counter,
            vec![
                (Action::Adopt, Some(5), Some(4)),
                (Action::SetRemaining, Some(8), Some(6)),
                (Action::Release, Some(4), Some(7)),
                (Action::RaiseCounter, Some(7), Some(9)),
                (Action::Manual, None, None),
            ],
        ),
        (without_counter, vec![(Action::Release, None, None), (Action::Rebuild, None, Some(9))]),
    ] {
        let actual: Vec<_> = build_plan(diagnosis, ALL_CAPABILITIES)
            .repairs
            .iter()
            .map(|repair| (repair.action, repair.before.map(|units| units.0), repair.after.map(|units| units.0)))
            .collect();
        assert_eq!(actual, expected);
    }
}

#[test]
fn revalidation_never_exceeds_planned_repair() {
    let build_give_back = |buyers: &[&str]| {
        let claims = buyers.iter().map(|buyer| Claim::new((*buyer).into(), Units::ONE)).collect();
        Finding::from_claims(Kind::NotGivenBack, claims)
    };
    let build_raise = |units| build_finding(Kind::CounterLow, units, units);
    for (case, planned, current, expected_units) in [
        ("deficit grew", build_raise(2), build_raise(5), Some(2)),
        ("deficit shrank", build_raise(2), build_raise(1), Some(1)),
        ("different finding", build_raise(2), build_give_back(&["ann"]), None),
        ("one planned buyer remains", build_give_back(&["ann", "bob"]), build_give_back(&["bob", "cy"]), Some(1)),
        ("no planned buyer remains", build_give_back(&["ann"]), build_give_back(&["cy"]), None),
    ] {
        let plan = build_plan(build_diagnosis(vec![planned]), ALL_CAPABILITIES);
        let remainder = plan.repairs[0].revalidate(&build_diagnosis(vec![current]), ALL_CAPABILITIES);
        assert_eq!(remainder.map(|finding| finding.units.0), expected_units, "{case}");
    }
}
