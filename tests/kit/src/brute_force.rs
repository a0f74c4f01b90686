//! The cell queries by their definition: everything is worked out again from nothing after every trip.
//! It shares no logic with the engine, only the types that trips, queries and results come in.

use crate::random::passes_filter;
use gridtide_cells::{Candidate, Cell, CellQuery, Measure, QueryResult};
use gridtide_model::{Cause, MISSING, Millis, Number, Position, Text, Trip, Window};
use std::collections::{BTreeMap, HashMap};

/// The trips that a stream with default settings accepts, when none is from the future.
pub fn accepted(trips: &[Trip]) -> Vec<Trip> {
    const MAX_JUMP: i128 = 300_000;
    let times: Vec<i128> = trips.iter().map(|trip| trip.time().0.into()).collect();
    let mut clock = i128::from(i64::MIN);
    let mut accepted = Vec::new();
    for (index, &time) in times.iter().enumerate() {
        let next = &times[index + 1..times.len().min(index + 101)];
        let left_behind = next
            .iter()
            .filter(|other| clock <= **other && **other < time - MAX_JUMP)
            .count();
        if time >= clock && !(time - clock > MAX_JUMP && 2 * left_behind > next.len()) {
            clock = time;
            accepted.push(trips[index].clone());
        }
    }
    accepted
}

fn cell(longitude: i64, latitude: i64, metres: u32) -> Option<Cell> {
    let index = |offset: i128, per_500_metres: i128| {
        let width = i128::from(metres) * per_500_metres;
        let index = 1 + (2 * 500 * offset + width).div_euclid(2 * width);
        (1..=i128::from(150_000u32.div_ceil(metres)))
            .contains(&index)
            .then_some(index as u16)
    };
    Some(Cell::square(
        index(i128::from(longitude) + 74_913_585_000, 5_986_000)?,
        index(41_474_937_000 - i128::from(latitude), 4_491_556)?,
    ))
}

struct Located<'a> {
    trip: &'a Trip,
    position: Position,
    from: Cell,
    to: Cell,
}

/// The results of `query` over trips that have been accepted.
pub fn results(query: &CellQuery, trips: &[Trip]) -> Vec<QueryResult> {
    let mut located = Vec::new();
    let mut results = Vec::<QueryResult>::new();
    for (trip, position) in trips.iter().zip((1..).map(Position)) {
        let end = |longitude, latitude| {
            cell(
                trip[longitude],
                trip[latitude],
                query.grid.expect("it is on New York's grid").cell_metres(),
            )
        };
        let ends = end(Number::PickupLongitude, Number::PickupLatitude)
            .zip(end(Number::DropoffLongitude, Number::DropoffLatitude));
        let ends = ends.filter(|_| query.filter.is_none() || passes_filter(trip));
        located.extend(ends.map(|(from, to)| Located {
            trip,
            position,
            from,
            to,
        }));

        let mut rows = candidates(query.measure, query.min_trips as usize, &located, trip.time());
        rows.retain(|row| {
            query.within.is_none_or(|within| {
                if let Some((circle, grid)) = within.circle.zip(query.grid) {
                    let ends = [circle.centre, grid.centre(row.cell)].map(|point| point.degrees().into());
                    return gridtide_cells::regions::metres_between(ends[0], ends[1]) <= circle.metres.into();
                }
                let low = within.rectangle.north_west;
                let high = within.rectangle.south_east;
                (low.x()..=high.x()).contains(&row.cell.x()) && (low.y()..=high.y()).contains(&row.cell.y())
            })
        });
        rows.sort_by(|a, b| {
            (b.amount * u64::from(a.divisor), b.latest).cmp(&(a.amount * u64::from(b.divisor), a.latest))
        });
        rows.truncate(query.k);
        let shown = |rows: &[Candidate]| {
            rows.iter()
                .map(|row| (row.cell, row.destination, row.amount, row.divisor))
                .collect::<Vec<_>>()
        };
        if shown(&rows) != results.last().map(|last| shown(&last.rows)).unwrap_or_default() {
            let cause = Cause {
                position,
                pickup: Millis(trip[Number::PickupTime]),
                time: trip.time(),
            };
            results.push(QueryResult {
                cause,
                read_at_micros: 0,
                rows,
            });
        }
    }
    results
}

fn candidates(measure: Measure, min_trips: usize, trips: &[Located], clock: Millis) -> Vec<Candidate> {
    let age = |located: &Located| clock.0 - located.trip.time().0;
    let length = |window: Window| {
        if let Window::Last(length) = window {
            length.0
        } else {
            i64::MAX
        }
    };
    let (window, empty_window) = match measure {
        Measure::Trips { window } | Measure::Profit { profit_window: window } => (window, None),
        Measure::Profitability {
            profit_window,
            empty_window,
        } => (profit_window, Some(empty_window)),
    };
    let in_window = trips.iter().filter(|located| age(located) <= length(window));
    if let Measure::Trips { .. } = measure {
        let mut routes: BTreeMap<(Cell, Cell), Vec<Position>> = BTreeMap::new();
        in_window.for_each(|located| {
            routes
                .entry((located.from, located.to))
                .or_default()
                .push(located.position)
        });
        let route = |((cell, destination), at): ((Cell, Cell), Vec<Position>)| Candidate {
            cell,
            destination,
            amount: at.len() as u64,
            divisor: 1,
            latest: at[at.len() - 1],
        };
        routes.retain(|_, at| at.len() >= min_trips);
        return routes.into_iter().map(route).collect();
    }
    let mut areas: BTreeMap<Cell, (Vec<u64>, Position)> = BTreeMap::new();
    for Located {
        trip, position, from, ..
    } in in_window.filter(|located| located.trip[Number::Fare] != MISSING)
    {
        if let Ok(profit) = u64::try_from(
            trip[Number::Fare]
                + if trip[Number::Tip] == MISSING {
                    0
                } else {
                    trip[Number::Tip]
                },
        ) {
            let (profits, latest) = areas.entry(*from).or_default();
            profits.push(profit);
            *latest = *position;
        }
    }
    let last_trips: HashMap<_, _> = trips
        .iter()
        .map(|located| (&located.trip[Text::Medallion], located))
        .collect();
    let area = |(cell, (mut profits, latest)): (Cell, (Vec<u64>, Position))| {
        profits.sort_unstable();
        let is_empty_here = |window: Window, located: &Located| located.to == cell && age(located) < length(window);
        let divisor = empty_window.map_or(1, |window| {
            last_trips
                .values()
                .filter(|located| is_empty_here(window, located))
                .count() as u32
        });
        let amount = profits[(profits.len() - 1) / 2] + profits[profits.len() / 2];
        (divisor > 0).then_some(Candidate {
            cell,
            destination: Cell::default(),
            amount,
            divisor,
            latest,
        })
    };
    areas.retain(|_, (profits, _)| profits.len() >= min_trips);
    areas.into_iter().filter_map(area).collect()
}
