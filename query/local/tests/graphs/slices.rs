//! LIMIT and OFFSET keep only the best rows in order. A query without them sorts all.

use crate::support::{results, seeds};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};

#[test]
fn a_slice_is_that_part_of_all_rows_in_order() {
    for seed in 0..seeds() / 10 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let spread = pick(rng, &[3, 40, 10_000]);
        // With a drift, the best rows are the oldest or the newest.
        let drift = pick(rng, &[0, 0, 1, 1000]);
        let event = |second: i64| {
            let size = pick(rng, &[1, 1, 8, 40]);
            let triple = |_| {
                format!(
                    ":s{} :v {} . ",
                    rng.random_range(0..90),
                    second * drift + rng.random_range(0..spread)
                )
            };
            String::from_iter((0..size).map(triple))
        };
        let texts = Vec::from_iter((0..50).map(event));
        let stream = Vec::from_iter((0..).zip(texts.iter().map(String::as_str)));
        let columns = pick(rng, &["?v", "?s ?v"]);
        let order = pick(rng, &["?v", "DESC(?v)", "?s ?v"]);
        let query = format!("SELECT {columns} FROM STREAM <s> [RANGE 12s STEP 1s] {{ ?s :v ?v }} ORDER BY {order}");
        let (start, length) = (pick(rng, &[0, 0, 2, 30]), pick(rng, &[1, 3, 12]));
        let slice_of = |result: String| {
            let (second, rows) = result.split_once(": ").unwrap();
            let slice = Vec::from_iter(rows.split(", ").skip(start).take(length));
            (!slice.is_empty()).then(|| format!("{second}: {}", slice.join(", ")))
        };
        assert_eq!(
            results(&format!("{query} OFFSET {start} LIMIT {length}"), &stream, &[]),
            Vec::from_iter(results(&query, &stream, &[]).into_iter().filter_map(slice_of)),
            "seed {seed}: {query}"
        );
    }
}
