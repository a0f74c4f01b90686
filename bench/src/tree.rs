//! Ways to keep every route or area in order, and read the top ten after each event that changes one.

use crate::days::Day;
use crate::plot::{self, Chart};
use gridtide_cells::{Candidate, Operator, RangeTree, Router, SHARDS};
use gridtide_formats::input::{Input, Opened, ReadOptions};
use gridtide_language::parse_query;
use gridtide_model::{Position, Settings};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Instant;

const CAPACITIES: [usize; 8] = [2, 8, 16, 32, 64, 128, 512, 4096];

/// What leaves, what enters, and whether that is the last change of its event.
type Step = (Option<Candidate>, Option<Candidate>, bool);

enum Order {
    Tree(RangeTree<Candidate>),
    Map(BTreeMap<Candidate, ()>),
    List(Vec<Candidate>),
}

fn checksum<'a>(sum: u64, descending: impl Iterator<Item = &'a Candidate>) -> u64 {
    descending
        .take(10)
        .fold(sum, |sum, candidate| sum.rotate_left(5) ^ candidate.latest.0)
}

impl Order {
    /// Returns a checksum of every top ten.
    fn follow(&mut self, steps: &[Step]) -> u64 {
        let step = |sum: u64, (old, new, is_last): &Step| match self {
            Order::Tree(tree) => {
                for old in old.iter() {
                    assert!(tree.remove(old));
                }
                for new in new.iter() {
                    tree.insert(*new);
                }
                if *is_last {
                    checksum(sum, tree.descending())
                } else {
                    sum
                }
            }
            Order::Map(map) => {
                for old in old.iter() {
                    assert!(map.remove(old).is_some());
                }
                map.extend(new.map(|new| (new, ())));
                if *is_last { checksum(sum, map.keys().rev()) } else { sum }
            }
            Order::List(list) => {
                let place = old.and_then(|old| list.iter().position(|own| own.latest == old.latest));
                match (place, new) {
                    (Some(place), Some(new)) => list[place] = *new,
                    (Some(place), None) => drop(list.drain(place..=place)),
                    (None, _) => list.extend(new),
                }
                if !*is_last {
                    return sum;
                }
                list.sort();
                checksum(sum, list.iter().rev())
            }
        };
        steps.iter().fold(0, step)
    }
}

/// Each contestant's seconds after the first day and after all. The list, which is last, runs for the first day only.
fn measure(query: &str, path: &str, day_trips: usize) -> [Vec<f64>; 2] {
    let query = parse_query(query).expect("it is valid");
    let (mut router, mut operator, mut ranked) = (
        Router::new(&query, [0; SHARDS], 1),
        Operator::of_all_changes(&query),
        HashMap::new(),
    );
    let trees = CAPACITIES.map(|capacity| Order::Tree(RangeTree::with_node_capacity(capacity)));
    let mut orders: Vec<Order> = trees
        .into_iter()
        .chain([Order::Map(BTreeMap::new()), Order::List(Vec::new())])
        .collect();
    let (mut seconds, mut first_day, mut position) = (vec![0.0; orders.len()], None, Position(0));
    let opened = Opened::new(vec![Input::File(path.into())], ReadOptions::default()).expect("the days can be read");
    for trips in opened
        .read(&Settings::default())
        .map(|chunk| chunk.expect("the days can be read").events)
    {
        let mut round = router.new_round();
        router.route(&trips, position, 0..trips.len(), &mut round);
        let (changes, mut steps) = (operator.process(&round[0]), Vec::new());
        for (index, change) in changes.iter().enumerate() {
            let (key, new) = (
                (change.candidate.cell, change.candidate.destination),
                change.enters.then_some(change.candidate),
            );
            let old = if let Some(new) = new {
                ranked.insert(key, new)
            } else {
                ranked.remove(&key)
            };
            steps.push((
                old,
                new,
                changes.get(index + 1).is_none_or(|next| next.cause != change.cause),
            ));
        }
        let mut agreed = None;
        for (order, seconds) in orders.iter_mut().zip(&mut seconds) {
            let began = Instant::now();
            let sum = order.follow(&steps);
            *seconds += began.elapsed().as_secs_f64();
            assert_eq!(*agreed.get_or_insert(sum), sum, "the rankings differ");
        }
        position = position.after(trips.len());
        if position.0 >= day_trips as u64 && first_day.is_none() {
            first_day = Some(seconds.clone());
            orders.pop();
            seconds.pop();
        }
    }
    [first_day.expect("there is a day"), seconds]
}

pub fn run(day: &Day, days: usize, plot: &Path) {
    let (input, mut charts) = (day.repeat(days * day.trips, usize::MAX), Vec::new());
    println!(
        "seconds; the range tree by its node capacity\n{:<18}{}{:>9}{:>9}",
        "",
        CAPACITIES.map(|capacity| format!("{capacity:>8}")).concat(),
        "BTreeMap",
        "list"
    );
    for query in ["routes", "areas"] {
        for (seconds, span) in measure(query, input.path(), day.trips)
            .into_iter()
            .zip(["a day".to_owned(), format!("{days} days")])
        {
            let title = format!("{query}, {span}");
            println!(
                "{title:<18}{}",
                seconds
                    .iter()
                    .map(|seconds| format!("{seconds:>8.2}"))
                    .collect::<String>()
            );
            let tree = CAPACITIES
                .iter()
                .zip(&seconds)
                .map(|(capacity, seconds)| (*capacity as f64, *seconds))
                .collect();
            let level = |(name, seconds): (&str, &f64)| (name.to_owned(), vec![(2.0, *seconds), (4096.0, *seconds)]);
            let others = ["BTreeMap", "a list, sorted again"]
                .into_iter()
                .zip(&seconds[CAPACITIES.len()..])
                .map(level);
            let lines = [("range tree".to_owned(), tree)].into_iter().chain(others).collect();
            charts.push(Chart {
                title: title + ": seconds",
                x_label: "node capacity",
                lines,
            });
        }
    }
    plot::save(plot, &charts, 2);
}
