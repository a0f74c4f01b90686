//! Seeded trips and queries that are thick with ties, cell edges, gaps and outliers.

use gridtide_model::{Event, Label, MISSING, Millis, Number, Text, Trip};
pub use rand::{RngExt, SeedableRng};
pub use rand_pcg::Pcg64;

/// The one `where` of random queries, which the brute force knows by heart.
const FILTER: &str = "tip_amount < 0.5 OR fare_amount = 0";

pub(crate) fn passes_filter(trip: &Trip) -> bool {
    (0..50).contains(&trip[Number::Tip]) || trip[Number::Fare] == 0
}

pub fn pick<T: Clone>(rng: &mut Pcg64, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())].clone()
}

pub fn trips(rng: &mut Pcg64, count: usize) -> Vec<Trip> {
    let town = pick(rng, &[3, 8, 40]);
    let taxis = pick(rng, &[3, 30, 400]);
    let fares = pick(rng, &[3, 2000]);
    // Steps of an eighth of 500 m land on the edges of cells of 125, 250 and 500 m. Some points are off the grid.
    let coordinate = |rng: &mut Pcg64, origin: i64, per_500_metres: i64| match rng.random_range(0..200) {
        0 => MISSING,
        1 => 0,
        _ => origin + rng.random_range(-1..town) * pick(rng, &[1, 4]) * per_500_metres / 8 + pick(rng, &[0, 0, -1, 1]),
    };
    let mut clock = Millis::days(15_706);
    let trip = |_| {
        clock = clock
            + Millis::seconds(if rng.random_bool(0.01) {
                pick(rng, &[299, 300, 301, 900, 90_000])
            } else {
                pick(rng, &[0, 0, 1, 5, 30])
            });
        let mut trip = Trip::at(
            clock
                + Millis::seconds(if rng.random_bool(0.02) {
                    pick(rng, &[-400, -1, 301, 864_000])
                } else {
                    0
                }),
        );
        trip[Number::PickupTime] -= rng.random_range(0..900) * 1000;
        let taxi = rng.random_range(0..taxis);
        trip[Text::Medallion] = Label::new(&if taxi % 2 == 0 {
            format!("{taxi:032X}")
        } else {
            format!("cab {taxi}")
        })
        .expect("it is short");
        for (longitude, latitude) in [
            (Number::PickupLongitude, Number::PickupLatitude),
            (Number::DropoffLongitude, Number::DropoffLatitude),
        ] {
            trip[longitude] = coordinate(rng, -74_913_585_000, 5_986_000);
            trip[latitude] = coordinate(rng, 41_474_937_000, -4_491_556);
        }
        trip[Number::Fare] = if rng.random_bool(0.03) {
            MISSING
        } else {
            rng.random_range(-1..fares) * 50
        };
        trip[Number::Tip] = pick(rng, &[MISSING, 0, 0, 1, 50]);
        trip
    };
    (0..count).map(trip).collect()
}

/// [`trips`], as a producer holds them.
pub fn trip_events(rng: &mut Pcg64, count: usize) -> Vec<Event> {
    trips(rng, count).iter().map(Event::from).collect()
}

/// The text of a query on `stream`.
pub fn query(rng: &mut Pcg64, stream: &str) -> String {
    let query_group = rng.random();
    query_of_query_group(rng, query_group, stream)
}

/// Queries of one `query_group` differ only in `k` and `within`.
pub fn query_of_query_group(own: &mut Pcg64, query_group: u64, stream: &str) -> String {
    let rng = &mut Pcg64::seed_from_u64(query_group);
    let mut window = || pick(rng, &["1ms", "1s", "30s", "1m", "1m", "5m", "5m", "15m", "all"]);
    let kinds = [
        format!("routes(window={}", window()),
        format!("areas(profit_window={}, empty_window={}", window(), window()),
        format!("areas(empty_window={}, profit_window={}", window(), window()),
        format!("areas(by=profit, profit_window={}", window()),
    ];
    let kind = pick(rng, &kinds);
    let k = pick(own, &[1, 2, 3, 10, 50]);
    let cell = pick(rng, &[37, 125, 250, 500]);
    let circle = ", near=41.472:-74.909, radius=600m, shape=circle";
    let within = pick(own, &["", "", ", within=1.1:2.3", ", within=2.2:30.30", circle]);
    let filter = pick(rng, &["", "", "", &format!(", where=({FILTER})")]).to_owned();
    let least = pick(rng, &["", "", "", ", min_trips=2", ", min_trips=4"]);
    format!("{kind}, k={k}, cell={cell}{within}{filter}{least}, stream={stream})")
}
