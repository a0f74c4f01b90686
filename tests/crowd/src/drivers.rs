//! Taxi drivers, each of whom wants the best areas around where they last set someone down.

use gridtide_proto::v1::QueryDefinition;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeSet;

/// Pairwise distinct `areas` queries, of squares 2 to 4 km wide in and around Manhattan.
pub fn queries(count: usize) -> Vec<QueryDefinition> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let mut seen = BTreeSet::new();
    let texts = std::iter::repeat_with(|| {
        let north = rng.random_range(-1.0..1.0) + rng.random_range(-1.0..1.0);
        let spread = rng.random_range(-8.0..8.0);
        let x = (313.0 + 9.0 * north + spread) as u32;
        let y = (322.0 - 17.0 * north) as u32;
        let reach = rng.random_range(4..8);
        let k = rng.random_range(1..11);
        format!(
            "areas(k={k}, within={}.{}:{}.{})",
            x - reach,
            y - reach,
            x + reach,
            y + reach
        )
    });
    let distinct = texts.filter(|text| seen.insert(text.clone())).take(count);
    distinct
        .enumerate()
        .map(|(number, text)| QueryDefinition {
            name: format!("driver/{number}"),
            text,
        })
        .collect()
}
