//! The text of SQL. What is accepted is also run, whether or not it fits its stream.

use crate::queries::{TABLE, run};
use gridtide_cells::table::TableSchema;
use gridtide_language::sql::is_sql;
use gridtide_language::{Surroundings, fit_to_columns, put_table_remedy};
use gridtide_model::{EventBatch, Settings};
use gridtide_plans::Plan;
use gridtide_testkit::random::{Pcg64, SeedableRng};
use gridtide_testkit::sql;
use std::sync::LazyLock;

static EVENTS: LazyLock<EventBatch> = LazyLock::new(|| sql::batch(&sql::rows(&mut Pcg64::seed_from_u64(1), 12, true)));

pub fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut seeds: Vec<String> = (0..30).map(|_| sql::query(rng, &["a"]).text).collect();
    for _ in 0..5 {
        seeds.push(sql::query_with_table(rng, &["a"]).text);
        seeds.push(sql::query_with_single_row(rng, &["a"]).text);
        seeds.push(sql::Crossings::random(rng, "a").text);
    }
    seeds.extend(
        [
            "SELECT * FROM a [LATEST BY who] -- why",
            "SELECT h3(x, n, 8) AS h, cell(x - 74, 41, 500) c, distance(x, n, 0, 0) / n FROM a [RANGE 1s TUMBLING] ORDER BY 3 DESC NULLS FIRST",
            "SELECT hour(t), dayofweek(t), sum(epoch(t) * 1e9 * x), max(upper(who)) FROM \"a\" [RANGE 2s] WHERE t > '2013-01-01' GROUP BY 1, 2",
            "SELECT round(CAST(who AS number) / 3, 2), CAST(x AS text), least(n % 2, 1e17) FROM a [ELEMENTS 3]",
        ]
        .map(str::to_owned),
    );
    seeds.into_iter().map(String::into_bytes).collect()
}

pub fn check(data: &[u8]) -> bool {
    let Some(text) = str::from_utf8(data).ok().filter(|text| is_sql(text)) else {
        return false;
    };
    let settings = Settings {
        columns: sql::columns(),
        ..Settings::default()
    };
    let schema = TableSchema::of_packed(TABLE.triples, &TABLE.added).expect("the table has just been packed");
    let surroundings = Surroundings {
        streams: &|_| Some((settings.clone(), true)),
        tables: &|name| (name == sql::TABLE).then(|| schema.clone()),
        remedy: &put_table_remedy,
    };
    let fitted = fit_to_columns(text, surroundings);
    let Ok(plan) = Plan::parse(fitted.as_deref().unwrap_or(text)) else {
        assert!(fitted.is_err(), "a query that fits its stream has a plan");
        return false;
    };
    run(&plan, &EVENTS, 1 + data.len() as u32 % 2);
    !plan.explain().is_empty()
}
