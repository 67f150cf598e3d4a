//! Property tests of the project's own parsers. The seed is fixed, so a failure is reproducible.

use flashops::config::{KeyTemplate, parse_duration, parse_time, parse_units};
use flashops::domain::plan::{Action, Plan, Repair, StoreAddresses};
use flashops::domain::time::StoredTime;
use flashops::domain::time_parser::{self, DateOrder};
use flashops::domain::{FindingKind, TimeZone, Timestamp, Units};
use flashops::files::{read_plan, write_plan};
use flashops::native::{Claim, ClaimBatch, is_valid_buyer_id};
use flashops::stores::sql::{Dialect, Param, Statement};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const DIALECTS: [Dialect; 3] = [Dialect::MySql, Dialect::Postgres, Dialect::Sqlite];

/// Generates timestamps at whole minutes, from 2000 to 2099.
fn generate_timestamp() -> impl Strategy<Value = Timestamp> {
    (15_780_000i64..68_370_000).prop_map(|minutes| Timestamp::from_millis(minutes * 60_000))
}

/// Generates a SQL fragment, and whether it is the parameter `:id`.
fn generate_sql_fragment() -> impl Strategy<Value = (String, bool)> {
    let non_parameter = prop_oneof![
        "'[a-z:;?é ]*'",
        "'a'':id'",
        "\"[a-z: ]*\"",
        r"/\* [a-z:' ]* \*/",
        "-- [a-z:' ]*\n",
        "a::text",
        "[a-z=,(]{1,4}"
    ];
    prop_oneof![Just((":id".into(), true)), non_parameter.prop_map(|text| (text, false))]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn key_template_interleaves_values_and_literals(parts in vec(("[a-z]{1,5}", "[^<]{1,5}", "\\PC{0,8}"), 0..4), head in "[^<]{0,5}") {
        let input: String = [head.clone()].into_iter().chain(parts.iter().map(|(name, text, _)| format!("<{name}_>{text}"))).collect();
        let template = KeyTemplate::try_from(input.clone()).unwrap();
        let mut values = parts.iter().map(|part| part.2.clone());
        let expected: String = [head].into_iter().chain(parts.iter().map(|(_, text, value)| format!("{value}{text}"))).collect();
        prop_assert_eq!((template.render_key(|_| values.next().ok_or(())), template.to_string()), (Ok(expected), input));
    }

    #[test]
    fn key_template_round_trips_or_is_rejected(input in "[a-z<>{}:é]{0,12}") {
        prop_assert!(KeyTemplate::try_from(input.clone()).ok().is_none_or(|template| template.to_string() == input));
    }

    #[test]
    fn only_parameters_outside_strings_and_comments_are_bound(fragments in vec(generate_sql_fragment(), 0..10), value in "\\PC*") {
        let sql = fragments.iter().map(|(text, _)| format!("{text} ")).collect::<String>() + "x";
        let values = [("id", Param::Text(value))];
        for dialect in DIALECTS {
            let mut parameter_count = 0;
            let mut render_fragment = |(text, is_parameter): &(String, bool)| {
                parameter_count += usize::from(*is_parameter);
                match (is_parameter, dialect) {
                    (false, _) => format!("{text} "),
                    (_, Dialect::Postgres) => format!("${parameter_count} "),
                    _ => "? ".into(),
                }
            };
            let expected = fragments.iter().map(&mut render_fragment).collect::<String>() + "x";
            prop_assert_eq!(Statement::parse(&sql, dialect).bind(&values).unwrap(), (expected, vec![&values[0].1; parameter_count]));
        }
    }

    #[test]
    fn sql_without_parameters_is_unchanged(sql in "[a-z'\"`$\\\\/*#é \n-]{0,30}") {
        for dialect in DIALECTS {
            prop_assert!(sql.starts_with(&Statement::parse(&sql, dialect).bind(&[]).unwrap().0));
        }
    }

    #[test]
    fn time_round_trips_in_every_format(timestamp in generate_timestamp(), zone in "\\+0[0-9]:[03]0|-0[0-9]:00") {
        let zone: TimeZone = zone.parse().unwrap();
        for pattern in ["%Y-%m-%d %H:%M", "%Y/%-m/%-d %-H:%M:%S", "%Y年%-m月%-d日 %H:%M", "%d.%m.%Y %H:%M", "%b %-d, %Y %-I:%M %p", "%+"] {
            prop_assert_eq!(parse_time(&timestamp.format(zone, pattern), zone, timestamp), Ok(timestamp), "{}", pattern);
        }
        for (pattern, order) in [("%-d/%-m/%Y %H:%M", DateOrder::Day), ("%-m/%-d/%Y %-I:%M %p", DateOrder::Month)] {
            let input = timestamp.format(zone, pattern);
            prop_assert_eq!((time_parser::parse_date_time(&input, Some(order)).and_then(|time| time.to_timestamp(Some(zone))), time_parser::parse_date_time(&input, None)), (Some(timestamp), None));
        }
        prop_assert_eq!(StoredTime::parse(&timestamp.to_rfc3339()), Some(StoredTime::Absolute(timestamp)));
    }

    #[test]
    fn parsed_input_is_rejected_or_in_range(input in "[-+]?[0-9]{0,20}[-/:.,年日 TZsmhdy0-9]{0,16}|\\PC{0,12}", now in generate_timestamp()) {
        prop_assert!(parse_units(&input).ok().is_none_or(|total| (Units::ZERO..=Units::MAX).contains(&total)));
        prop_assert!(parse_duration(&input).ok().is_none_or(|duration| duration.as_secs() < 11 * 366 * 86_400));
        prop_assert!(parse_time(&input, TimeZone::UTC, now).ok().is_none_or(|timestamp| (0..1 << 43).contains(&timestamp.as_millis())));
        prop_assert!(StoredTime::parse(&input).is_none_or(|time| time.to_timestamp(Some(TimeZone::UTC)).is_some()));
    }

    #[test]
    fn plan_round_trips_and_truncated_plan_is_rejected(ids in vec(".{0,9}", 1..6), units in 0..Units::MAX.0, timestamp in generate_timestamp(), kept_ratio in 0.0..0.99) {
        let buyers = ids.iter().map(|id| id.as_str().into()).collect();
        let orders = ids.iter().map(|id| id.as_str().into()).collect();
        let campaign = ids[0].as_str().into();
        let units = Units(units);
        let repair = Repair { manual_reason: None, campaign, finding: FindingKind::StrandedClaim, action: Action::Settle, units, before: Some(-units), after: None, buyers, orders };
        let stores = StoreAddresses { redis: None, database: ids.concat(), counter_key: None };
        let plan = Plan { format: 1, stores, created_at: timestamp, expires_at: timestamp, repairs: vec![repair] };
        let file = tempfile::NamedTempFile::new().unwrap();
        write_plan(file.path(), &plan).unwrap();
        prop_assert_eq!(read_plan(file.path()), Ok(plan));
        let content = std::fs::read(file.path()).unwrap();
        std::fs::write(file.path(), &content[..(content.len() as f64 * kept_ratio) as usize]).unwrap();
        prop_assert!(read_plan(file.path()).is_err());
    }

    #[test]
    fn claim_batch_round_trips(claims in vec(("\\PC{1,20}".prop_filter("a buyer", |id| is_valid_buyer_id(id)), 1..1_000_000i64), 0..8)) {
        let claims: Vec<_> = claims.iter().map(|(buyer, quantity)| Claim::new(buyer.as_str().into(), Units(*quantity))).collect();
        prop_assert_eq!(claims.iter().collect::<ClaimBatch>().claims().collect::<Vec<_>>(), claims);
    }
}
