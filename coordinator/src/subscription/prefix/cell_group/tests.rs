//! Pages of a group of cell queries, and the messages that its follower makes of them.

use super::*;
use crate::catalogue::tests::definitions;
use crate::cell_results::{Gap, View};
use crate::subscription::fixtures::{Queries, cramped, first_cell_page, lines, ranking, roomy};
use gridtide_model::StreamId;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{self, Names, Stamp};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const STREAM: StreamId = StreamId(1);

fn queries() -> Queries {
    Queries::of(&[("p/a", "routes(k=1)"), ("p/b", "routes(k=2)"), ("other", "routes(k=3)")])
}

/// Who is in the query group of `p/a`.
fn members(queries: &mut Queries) -> Members {
    Members {
        registry: queries.registry().clone(),
        query_group: queries.group_of("p/a").query_group.unwrap(),
        stream: STREAM,
    }
}

fn stamp(barrier: u64, position: u64) -> Stamp {
    Stamp {
        barrier,
        latest: Some(internal::Cause {
            position,
            ..internal::Cause::default()
        }),
        ..Stamp::default()
    }
}

/// A follower that has taken one page. Before it, routes had 6 and 4 trips. One with 5 comes at position 2, and one
/// with 7 at position 4. Barrier 1 is before all events, and barrier 2 after position 3.
fn follower(queries: &mut Queries, cursor: &str) -> CellGroupFollower {
    queries
        .registry()
        .add_stamps(STREAM, &[stamp(1, 0), stamp(2, 3)], BarrierId(2), Position::START);
    let page = Page {
        shared: Some(Shared {
            view: View::Changes,
            table: Some(ranking(1, &[6, 4])),
        }),
        members: Some(members(queries)),
        results: vec![ranking(2, &[5]), ranking(4, &[7])],
        ..first_cell_page("routes(k=10)", ranking(1, &[]), 5)
    };

    let cursor = GroupCursor::parse(cursor).unwrap();
    let mut follower = CellGroupFollower::new(Read::default(), cursor, Options::of_prefix("p/"));
    follower.take(Ok(page.into())).unwrap();
    follower
}

fn fill(follower: &mut CellGroupFollower, mut message: Message, need: Need) -> Vec<String> {
    assert_eq!(follower.fill(&mut message, &Progress::new()).unwrap(), need);
    lines(&message)
}

#[test]
fn each_query_with_the_prefix_gets_the_changes_to_its_own_top_k() {
    let mut follower = follower(&mut queries(), "");
    assert_eq!(
        fill(&mut follower, roomy(), Need::Page),
        ["p/b baseline 2=[6, 5] 4=[7, 6]", "p/a baseline 4=[7]"]
    );
    assert_eq!(follower.cursor(), "0000000000000005");
}

#[test]
fn the_opening_rankings_come_before_the_page() {
    let mut follower = follower(&mut queries(), "0000000000000001 opening:1:");
    assert_eq!(
        fill(&mut follower, roomy(), Need::Page),
        ["p/a baseline 1=[6] 4=[7]", "p/b baseline 1=[6, 4] 2=[6, 5] 4=[7, 6]"]
    );
    assert_eq!(follower.cursor(), "0000000000000005");
}

#[test]
fn a_subscriber_resumes_within_a_result() {
    let mut first = follower(&mut queries(), "");
    assert_eq!(fill(&mut first, cramped(), Need::Room), ["p/b baseline 2=[6, 5]"]);
    assert_eq!(fill(&mut first, cramped(), Need::Room), ["p/a baseline 4=[7]"]);
    assert_eq!(first.cursor(), "0000000000000003 split:0000000000000004:0:p/b");

    let mut second = follower(&mut queries(), &first.cursor());
    assert_eq!(fill(&mut second, roomy(), Need::Page), ["p/b baseline 4=[7, 6]"]);
}

#[test]
fn a_revision_gets_its_ranking_at_its_barrier() {
    let mut queries = Queries::of(&[("p/a", "routes(k=1)")]);
    queries.replace("p/a", "routes(k=3)");
    let mut follower = follower(&mut queries, "");
    assert_eq!(
        fill(&mut follower, roomy(), Need::Page),
        ["p/a baseline 3=[6, 5, 4] 4=[7, 6, 5]"]
    );
    assert_eq!(follower.cursor(), "0000000000000005 revision:3:");
}

#[test]
fn a_query_that_has_moved_waits_for_its_old_query_group() {
    let mut queries = Queries::of(&[("p/a", "routes(k=1, window=1m)")]);
    let old_group = queries.group_of("p/a").query_group.unwrap();
    queries.replace("p/a", "routes(k=1)");
    let mut follower = follower(&mut queries, "");

    let mut message = roomy();
    let old_group_at = |position, barrier| {
        let point = Point::Position {
            position: Position(position),
            barrier: BarrierId(barrier),
        };
        Progress::from([(old_group, point)])
    };
    // At the position of the move, the old group may still give the ranking with which the old text began.
    for behind in [old_group_at(2, 2), old_group_at(3, 1)] {
        assert_eq!(
            follower.fill(&mut message, &behind).unwrap(),
            Need::QueryGroup(old_group)
        );
        assert!(message.is_empty());
    }

    let caught_up = old_group_at(3, 2);
    assert_eq!(follower.fill(&mut message, &caught_up).unwrap(), Need::Page);
    assert_eq!(lines(&message), ["p/a baseline 3=[6] 4=[7]"]);
}

#[test]
fn a_gap_is_told_to_the_queries_that_ran_in_it_and_a_failure_once_to_those_that_it_stopped() {
    let mut queries = queries();
    let mut follower = follower(&mut queries, "");
    fill(&mut follower, roomy(), Need::Page);
    let mut failed = queries.registry().registered_query("p/b").unwrap();
    failed.memberships[0].until = BarrierId(2);
    failed.memberships[0].cut = Some(Box::new(Cut::default()));
    queries.registry().set("p/b", Some(failed), BarrierId(2));

    let gap = Gap {
        after: Position(5),
        end: Some(Position(9)),
        reason: String::new(),
    };
    for (gap, expected) in [(Some(gap), &["p/a gap", "p/b gap"][..]), (None, &[])] {
        let page = Page {
            members: Some(members(&mut queries)),
            gap,
            through: Position(9),
            ..Page::default()
        };
        follower.take(Ok(page.into())).unwrap();
        assert_eq!(fill(&mut follower, roomy(), Need::Page), expected);
    }
}

/// All that the watchers' results depend on, in order, and then the revisions that are due.
fn describe(watchers: &Watchers) -> Vec<String> {
    let after = |index: &usize| watchers.first_from(&watchers[*index].name, watchers[*index].key.barrier.next());
    let in_order = std::iter::successors(watchers.first_from(&"".into(), BarrierId::START), after);
    let describe_one = |index: usize| {
        let watcher = &watchers[index];
        let stretch = (watcher.start.position, watcher.end, watcher.departures.len());
        format!("{:?} {stretch:?} {:?}", watcher.mark(), watchers.top(index))
    };
    let revisions = watchers.revisions.iter().copied();
    in_order.chain(revisions).map(describe_one).collect()
}

/// Registers, replaces, pauses, resumes or removes one of a few queries.
fn change_some_query(queries: &mut Queries, rng: &mut Pcg64) -> BarrierId {
    let name = format!("{}/{}", ["p", "q"][rng.random_range(0..2)], rng.random_range(0..5));
    let window = ["30m", "30m", "1m"][rng.random_range(0..3)];
    let text = format!("routes(k={}, window={window})", rng.random_range(1..4));
    let definitions = definitions(&[(&name, &text)]);
    let known = queries.registry().registered_query(&name);
    let names = Names { names: vec![name] };
    queries.apply(match (known, rng.random_range(0..4)) {
        (None, _) => Kind::Register(definitions),
        (Some(_), 0) => Kind::Remove(names),
        (Some(known), 1) if known.current().is_open() => Kind::Pause(names),
        (Some(_), 1) => Kind::Resume(names),
        (Some(_), _) => Kind::Replace(definitions),
    })
}

#[test]
fn watchers_that_follow_each_change_are_as_those_made_at_once() {
    let shared = |table| Shared {
        view: View::Changes,
        table,
    };
    let options = Options::of_prefix("p/");
    for seed in 0..30 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let mut queries = queries();
        let with_table = shared(Some(ranking(1, &[6, 4, 2])));
        let mut following = Watchers::default();
        following.update(&with_table, None, &members(&mut queries), &options, &Mark::default());
        let mut unplaced = Vec::new();
        for _ in 0..60 {
            let barrier = change_some_query(&mut queries, rng);
            unplaced.push(stamp(barrier.0, 2 * barrier.0));
            let placed: Vec<Stamp> = unplaced.drain(..rng.random_range(0..=unplaced.len())).collect();
            if let Some(last) = placed.last() {
                let registry = queries.registry();
                registry.add_stamps(STREAM, &placed, last.barrier(), Position::START);
            }
            if rng.random_bool(0.3) {
                continue;
            }
            let members = members(&mut queries);
            following.update(&shared(None), None, &members, &options, &Mark::default());
            let mut fresh = Watchers::default();
            fresh.update(&with_table, None, &members, &options, &Mark::default());
            assert_eq!(describe(&following), describe(&fresh), "seed {seed}");
        }
    }
}
