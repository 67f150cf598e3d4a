use std::time::Duration;

use super::*;
use crate::domain::evidence::DeductionBounds;
use crate::domain::holder::{BuyerUnits, HolderSemantics, HolderWriteTime};
use crate::domain::{Campaign, LedgerTotals, Order, OrderState, Verdict};

/// Changes balanced evidence into the input of one test case.
type Mutation = fn(&mut Evidence);

/// Returns a balanced, quiescent, open campaign: a total of 10, 4 confirmed units and a counter of 6.
fn build_evidence() -> Evidence {
    let now = Timestamp::from_millis(1_800_000_000_000);
    let campaign = Campaign {
        id: "7".into(),
        total: Some(Units(10)),
        remaining: Some(Units(6)),
        ends_at: Some(now + Duration::from_secs(3600)),
        ..Campaign::default()
    };
    let ledger = LedgerTotals { confirmed: Units(4), ..campaign.build_empty_ledger() };
    let mut evidence = Evidence::from_ledger(campaign, now, ledger);
    evidence.buyer_evidence = Some(BuyerEvidence {
        counter: build_counter(6),
        expiries: Vec::new(),
        probes: Vec::new(),
        is_quiescent: true,
        may_be_paused: false,
        holder_semantics: Some(HolderSemantics {
            write_time: HolderWriteTime::Deducted,
            counts_units: true,
            buyer_limit: None,
            is_shared: false,
            may_be_shared: false,
        }),
        deduction_bounds: build_bounds(4, 4),
        mismatches: Vec::new(),
        unclassified_count: 0,
        absent_holders_key: None,
        has_opaque_holders: false,
    });
    evidence
}

fn build_counter(units: i64) -> CounterState {
    CounterState::Present(Counter { raw: Units(units), on_sale: Units(units), ..Counter::default() })
}

fn build_bounds(min_deducted: i64, accounted_units: i64) -> DeductionBounds {
    DeductionBounds {
        min_deducted: Units(min_deducted),
        accounted: Units(accounted_units),
        ..DeductionBounds::default()
    }
}

fn build_claim(units: i64) -> Claim {
    Claim::new("ann".into(), Units(units))
}

fn get_redis(evidence: &mut Evidence) -> &mut BuyerEvidence {
    evidence.buyer_evidence.as_mut().unwrap()
}

fn set_counter(evidence: &mut Evidence, units: i64) {
    get_redis(evidence).counter = build_counter(units);
}

/// Adds a holder of 2 deducted units, whose buyer has no live order and `released_units` in released orders.
fn add_surplus_holder(evidence: &mut Evidence, released_units: i64) {
    let redis = get_redis(evidence);
    redis.counter = build_counter(4);
    redis.deduction_bounds = build_bounds(6 - released_units, 6);
    let units = BuyerUnits { live: Units::ZERO, released: Units(released_units), held: Units(2) };
    redis.mismatches.push(("ann".into(), units));
}

fn diagnose_mutated(mutate: Mutation) -> Diagnosis {
    let mut evidence = build_evidence();
    mutate(&mut evidence);
    diagnose(&evidence)
}

/// Asserts that the only finding has the given kind, units and counter change, and that every check completed.
#[track_caller]
fn assert_single_finding(kind: Kind, units: i64, counter_change: i64, mutate: Mutation) {
    let diagnosis = diagnose_mutated(mutate);
    let actual: Vec<_> =
        diagnosis.findings.iter().map(|finding| (finding.kind, finding.units.0, finding.counter_change.0)).collect();
    assert_eq!(actual, [(kind, units, counter_change)]);
    assert_eq!(diagnosis.incomplete_checks, [], "{kind}");
    assert_eq!(diagnosis.verdict(), Verdict::Findings, "{kind}");
}

#[test]
fn each_discrepancy_yields_one_finding() {
    let cases: [(Kind, i64, i64, Mutation); _] = [
        (Kind::Oversold, 2, 0, |evidence| {
            evidence.ledger.confirmed = Units(12);
            evidence.ledger.remaining = Some(Units::ZERO);
            get_redis(evidence).deduction_bounds = build_bounds(12, 12);
            set_counter(evidence, 0);
        }),
        (Kind::OverLimit, 1, 0, |evidence| evidence.over_limit.push(build_claim(1))),
        (Kind::LedgerDrift, 3, 0, |evidence| evidence.ledger.remaining = Some(Units(9))),
        (Kind::CounterHigh, 3, -3, |evidence| set_counter(evidence, 9)),
        (Kind::CounterUnreadable, 0, 0, |evidence| {
            let cause = crate::domain::counter::DecodeError::WrongType;
            get_redis(evidence).counter = CounterState::Unreadable(UndecodableKey { key: "stock:7".into(), cause });
        }),
        (Kind::CounterMissing, 6, 6, |evidence| get_redis(evidence).counter = CounterState::Missing),
        (Kind::MissingHolder, 1, -1, |evidence| {
            let redis = get_redis(evidence);
            redis.counter = build_counter(7);
            redis.deduction_bounds = build_bounds(3, 4);
            redis.mismatches.push(("ann".into(), BuyerUnits { live: Units::ONE, ..BuyerUnits::default() }));
        }),
        (Kind::BadExpiry, 0, 0, |evidence| {
            let expires_at = evidence.now + Duration::from_secs(60);
            get_redis(evidence).expiries.push(("stock:7".into(), expires_at));
        }),
        (Kind::DeadLetter, 2, 0, |evidence| {
            add_surplus_holder(evidence, 0);
            evidence.in_flight.dead_letters.claims.push(build_claim(2));
        }),
        (Kind::StrandedClaim, 2, 2, |evidence| add_surplus_holder(evidence, 0)),
        (Kind::NotGivenBack, 2, 2, |evidence| add_surplus_holder(evidence, 2)),
        (Kind::CounterLow, 5, 5, |evidence| set_counter(evidence, 1)),
        (Kind::ExpiredOrder, 2, 0, |evidence| {
            evidence.expired_orders.push(Order {
                id: Some("1".into()),
                buyer: "ann".into(),
                quantity: Units(2),
                state: OrderState::Unpaid,
                created_at: None,
                shard_index: 0,
            });
        }),
        (Kind::StaleSoldOut, 6, 0, |evidence| evidence.sold_out_flags.push("sold_out:7".into())),
    ];
    let covered_kinds = cases.map(|(kind, ..)| kind.to_string());
    assert_eq!(covered_kinds, <Kind as strum::VariantNames>::VARIANTS);
    for (kind, units, counter_change, mutate) in cases {
        assert_single_finding(kind, units, counter_change, mutate);
    }
}

#[test]
fn claim_evidence_yields_holder_and_counter_findings() {
    fn use_claim_evidence(evidence: &mut Evidence) -> &mut ClaimEvidence {
        evidence.buyer_evidence = None;
        evidence.claim_evidence.insert(ClaimEvidence { counter: build_counter(6), ..ClaimEvidence::default() })
    }
    let cases: [(Kind, i64, i64, Mutation); _] = [
        (Kind::CounterHigh, 2, -2, |evidence| use_claim_evidence(evidence).surplus = Units(2)),
        (Kind::CounterLow, 2, 2, |evidence| use_claim_evidence(evidence).surplus = Units(-2)),
        (Kind::CounterMissing, 6, 6, |evidence| use_claim_evidence(evidence).counter = CounterState::Missing),
        (Kind::MissingHolder, 2, -2, |evidence| use_claim_evidence(evidence).missing.push(build_claim(2))),
        (Kind::NotGivenBack, 2, 2, |evidence| use_claim_evidence(evidence).not_given_back.push(build_claim(2))),
        (Kind::StrandedClaim, 2, 0, |evidence| use_claim_evidence(evidence).stranded.push(build_claim(2))),
    ];
    for (kind, units, counter_change, mutate) in cases {
        assert_single_finding(kind, units, counter_change, mutate);
    }
}

#[test]
fn consistent_evidence_is_balanced() {
    let cases: [(&str, Mutation); _] = [
        ("quiescent", |_| {}),
        ("no counter", |evidence| evidence.buyer_evidence = None),
        ("paused", |evidence| {
            get_redis(evidence).counter =
                CounterState::Present(Counter { parked: Some(Units(6)), ..Counter::default() });
        }),
        ("counter missing after the end", |evidence| {
            evidence.campaign.ends_at = Some(evidence.now);
            get_redis(evidence).counter = CounterState::Missing;
        }),
        ("transient drift", |evidence| {
            evidence.later_ledgers.push(evidence.ledger);
            evidence.ledger.remaining = Some(Units(5));
        }),
    ];
    for (case, mutate) in cases {
        let diagnosis = diagnose_mutated(mutate);
        assert_eq!(diagnosis.verdict(), Verdict::Balanced, "{case}: {diagnosis:?}");
    }
}

#[test]
fn unproven_discrepancy_is_incomplete() {
    let cases: [(IncompleteCheck, Mutation); _] = [
        (IncompleteCheck::QueuesUndeclared, |evidence| {
            evidence.incomplete_checks.push(IncompleteCheck::QueuesUndeclared)
        }),
        (IncompleteCheck::TotalUnknown, |evidence| evidence.ledger.known_total = None),
        (IncompleteCheck::UnclassifiedBuyers(3), |evidence| get_redis(evidence).unclassified_count = 3),
        (IncompleteCheck::LedgerChanging, |evidence| {
            evidence.ledger.remaining = Some(Units(5));
            evidence.later_ledgers.push(LedgerTotals { remaining: Some(Units(4)), ..evidence.ledger });
        }),
        (IncompleteCheck::PauseUnreadable, |evidence| {
            set_counter(evidence, 0);
            get_redis(evidence).may_be_paused = true;
        }),
        (IncompleteCheck::Shortfall(Units(2)), |evidence| {
            set_counter(evidence, 4);
            get_redis(evidence).is_quiescent = false;
        }),
        (IncompleteCheck::Backlog, |evidence| {
            get_redis(evidence).holder_semantics = None;
            evidence.in_flight.backlog = BacklogStatus::NonEmpty;
        }),
        (IncompleteCheck::OversellRisk { message_count: 5, deducted: Units::ZERO }, |evidence| {
            get_redis(evidence).holder_semantics = None;
            evidence.in_flight.backlog = BacklogStatus::NonEmpty;
            evidence.in_flight.message_count = 5;
        }),
    ];
    for (expected, mutate) in cases {
        let diagnosis = diagnose_mutated(mutate);
        assert_eq!(diagnosis.verdict(), Verdict::Incomplete, "{expected:?}: {diagnosis:?}");
        assert_eq!(diagnosis.incomplete_checks, [expected]);
    }
}
