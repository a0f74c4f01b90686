//! No result of a query group depends on whether its members sleep.

use crate::support::{PREFIXES, events, group, group_of, run, seeds, show, show_table, statics};
use gridtide_local::{GraphOptions, StaticGraphs};
use gridtide_model::{EventBatch, GraphCursor, GraphResult, Position, Tally};
use gridtide_plans::{
    Budget, Constants, MemberChange, MembershipUpdate, Pause, Place, Plan, Rests, Runner, Saved, Selector, Start,
};
use gridtide_testkit::graphs;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const EVENTS: usize = 40;
const NEVER: usize = usize::MAX;

/// Queries that have no row until a triple has one of their constants. `FROM` stands for their windows.
const ANCHORED: [&str; 29] = [
    "SELECT ?y FROM { :a :p ?y }",
    "SELECT ?x FROM { ?x :p :b }",
    "SELECT * FROM { ?x :p :b . ?z :v ?n FILTER(?n > 2 ) }",
    "SELECT ?k ?y FROM { :a ?k ?y }",
    "SELECT ?y ?z FROM { :a :p ?y . ?z :p ?y FILTER(?z != :a ) }",
    "DESCRIBE :a FROM",
    "DESCRIBE :a :b FROM",
    "CONSTRUCT { :a :r ?y } FROM { :a :p ?y }",
    "ASK FROM { :a :p :b }",
    "SELECT * FROM { VALUES ?x { :a :b :b } ?x :p ?y }",
    "SELECT * FROM { VALUES (?n ?x) { (UNDEF :a ) ( 2 :c ) } ?x :p ?y }",
    "SELECT * FROM { ?x :v ?n FILTER(?x IN (:a, :b)) }",
    "SELECT * FROM { BIND( :a AS ?x) ?x :p ?y }",
    "SELECT ?y ( 1 AS ?label) FROM { :a :p ?y }",
    "SELECT * FROM { { :a :p ?y } UNION { :b :q ?z } }",
    "SELECT * FROM { :a :p ?y OPTIONAL { :a :v ?n } }",
    "SELECT ?y FROM { :a :p ?y FILTER NOT EXISTS { :a :q ?y } }",
    "SELECT ?n FROM { :a :v ?n FILTER(?n > 2 ) }",
    "SELECT (COUNT(*) AS ?n) FROM { :a :p ?y }",
    "SELECT (SUM(?n) AS ?t) FROM { ?x :p :a ; :v ?n } HAVING(SUM(?n) > 2 )",
    "SELECT (COUNT(*) + 1 AS ?t) FROM { :a :p ?y } HAVING(?t >= 2 && COUNT(*) < 4 )",
    "SELECT (MAX(?n) AS ?t) FROM { :a :v ?n } HAVING(MAX(?n) IN ( 1 , 2 , 3 ))",
    "SELECT ?x ?n FROM { ?x :v ?n ; :p :a } ORDER BY DESC(?n) ?x LIMIT 2",
    "SELECT ?y FROM { :a :p+ ?y }",
    "SELECT ?x FROM { ?x (:p/^:q)+ :a }",
    "SELECT ?y FROM { :a :p|:q ?y }",
    "SELECT ?n FROM { :a :v ?n FILTER(SECONDS(NOW()) < ?n / 100) }",
    "SELECT ?y (f:timestamp( :a , :p, ?y) AS ?t) FROM { :a :p ?y }",
    "SELECT * FROM { :a :p ?y { SELECT ?y (COUNT(*) AS ?n) { ?x :p ?y } GROUP BY ?y } }",
];

/// Queries that may have rows although no triple has any of their constants.
const UNANCHORED: [&str; 12] = [
    "SELECT * FROM { { :a :p ?y } UNION { ?x :q ?z } }",
    "SELECT * FROM { ?x :p ?y OPTIONAL { :a :q ?y } }",
    "SELECT * FROM { ?x :p ?y MINUS { :a :q ?y } }",
    "SELECT * FROM { BIND( :a AS ?x) OPTIONAL { ?x :p ?y } }",
    "SELECT ?y FROM { :a :p* ?y }",
    "SELECT * FROM { VALUES ?x { :a UNDEF } ?x :p ?y }",
    "SELECT * FROM { ?x :v ?n FILTER(?n = 4e0) }",
    "SELECT * FROM { ?x :p ?y FILTER(?x = :a || ?y = :b ) }",
    "SELECT * FROM { BIND( :a AS ?x) { SELECT ?y { ?x :p ?y } } }",
    "SELECT * FROM { ?x :q ?z { SELECT (COUNT(*) AS ?n) { :a :p ?y } } }",
    "SELECT (COUNT(*) AS ?n) FROM { :a :p ?y } HAVING(COUNT(*) < 2 )",
    "SELECT (COUNT(*) AS ?n) FROM { :a :p ?y } HAVING(COUNT(*) + SECONDS(NOW()) > 0.02)",
];

fn text_of(shape: &str, emission: &str, from: &str) -> String {
    format!("{PREFIXES} REGISTER {emission} <q> AS {}", shape.replace("FROM", from))
}

fn sleeping_from(sleeps_from: usize) -> Budget {
    Budget {
        sleeps_from,
        ..Budget::default()
    }
}

fn tell(runner: &mut Runner, entries: Vec<MemberChange>) {
    let update = MembershipUpdate {
        entries,
        as_of: Some(u64::MAX),
    };
    runner.take_membership_update(update).unwrap();
}

/// Gives a runner one event, which comes after a barrier of its own number.
fn offer(runner: &mut Runner, selector: &mut Selector, events: &EventBatch, row: usize) {
    let before = events.tally(0..row);
    let place = Place {
        after: Position(row as u64),
        tally: Tally {
            barrier: row as u64,
            events: before.events,
            triples: before.triples,
            ..Tally::default()
        },
        ..Place::default()
    };
    let event = [events.event(row)].into_iter().collect();
    runner.offer(0, selector.select(&event, 0..1, place).remove(0));
}

/// Variations of some of the shapes above, over one window or over nested ones.
fn shaped_texts(rng: &mut Pcg64) -> Vec<String> {
    let windows = pick(
        rng,
        &[
            &["[RANGE 4ms]"][..],
            &["[RANGE 5ms TUMBLING]"],
            &["[RANGE 10ms STEP 2ms] FROM :static"],
            &["[RANGE 2ms STEP 1ms]", "[RANGE 9ms STEP 1ms]"],
        ],
    );
    let mut texts = Vec::new();
    for _ in 0..rng.random_range(1..5) {
        let shapes = pick(rng, &[&ANCHORED[..], &ANCHORED, &UNANCHORED]);
        let shape = pick(rng, shapes);
        let emission = pick(rng, &["RSTREAM", "ISTREAM", "DSTREAM"]);
        for _ in 0..rng.random_range(1..10) {
            let from = format!("FROM STREAM <a> {}", pick(rng, windows));
            texts.push(text_of(&graphs::vary(rng, shape), emission, &from));
        }
    }
    if windows.len() > 1 {
        texts.retain(|text| Plan::nestable(&[Plan::parse(text).unwrap()]).is_some());
    }
    texts
}

struct Snapshot {
    chunks: Vec<Vec<u8>>,
    cursor: GraphCursor,
    position: usize,
}

impl Snapshot {
    fn take(runner: &mut Runner) -> Snapshot {
        let Saved {
            chunks,
            cursor,
            positions,
        } = runner.save().unwrap();
        let chunks = chunks.map(Result::unwrap).collect();
        Snapshot {
            chunks,
            cursor,
            position: positions[0] as usize,
        }
    }

    fn resume(self, plan: &Plan, budget: Budget) -> Runner {
        let start = Start {
            after: self.cursor,
            ..Start::default()
        };
        let mut runner = Runner::new(plan, &start, budget);
        let mut chunks = self.chunks.into_iter();
        runner.load(&mut || Ok(chunks.next().unwrap())).unwrap();
        runner
    }
}

/// What happens to a query group before one event.
struct Turn {
    changes: Vec<MemberChange>,
    /// Whether a new runner takes over from the latest snapshot.
    resumes: bool,
}

struct Script {
    plan: Arc<Plan>,
    events: EventBatch,
    statics: StaticGraphs,
    turns: Vec<Turn>,
}

/// How many members the events of a script have woken and let sleep, at least.
#[derive(Debug, Default, PartialEq)]
struct Activity {
    woken: usize,
    slept: usize,
}

impl Script {
    fn random(rng: &mut Pcg64, texts: &[String]) -> Script {
        let (plan, mut members) = group_of(texts);
        for member in &mut members {
            if rng.random_bool(0.25) {
                member.opens_at = Some(rng.random_range(0..EVENTS as u64));
            }
        }
        let mut turns = Vec::new();
        for row in 0..EVENTS as u64 {
            let mut changes = Vec::new();
            for member in &members {
                let mut change = member.clone();
                match rng.random_range(0..if row == 0 { 8 } else { 60 }) {
                    0 => change.template = None,
                    1 => change.leaves_at = Some(row + rng.random_range(0..5)),
                    2..8 => {}
                    _ => continue,
                }
                changes.push(change);
            }
            let resumes = rng.random_bool(0.05);
            turns.push(Turn { changes, resumes });
        }
        Script {
            plan,
            events: graphs::events(rng, EVENTS).iter().map(graphs::packed).collect(),
            statics: statics(rng),
            turns,
        }
    }

    fn play(&self, budget: Budget, activity: &mut Activity) -> Vec<GraphResult> {
        let mut runner = Runner::new(&self.plan, &Start::default(), budget);
        let mut selector = Selector::new(&self.plan, 0, 1);
        let mut latest_changes = BTreeMap::new();
        let mut snapshot: Option<Snapshot> = None;
        let mut results = Vec::new();
        for (row, turn) in self.turns.iter().enumerate() {
            latest_changes.extend(turn.changes.iter().map(|change| (change.member, change.clone())));
            let mut first_row = row;
            if let Some(snapshot) = snapshot.take_if(|_| turn.resumes) {
                first_row = snapshot.position.min(row);
                runner = snapshot.resume(&self.plan, budget);
                selector = Selector::new(&self.plan, 0, 1);
                tell(&mut runner, latest_changes.values().cloned().collect());
            } else {
                tell(&mut runner, turn.changes.clone());
            }
            for row in first_row..=row {
                offer(&mut runner, &mut selector, &self.events, row);
            }
            runner.set_rests(Rests::WhereverPossible);
            let dormant_before = runner.dormant_members();
            loop {
                match runner.run(&mut results).unwrap() {
                    Pause::Busy => {}
                    Pause::Statics(version) => runner.supply(version, Some(&self.statics)).unwrap(),
                    Pause::Rest => snapshot = Some(Snapshot::take(&mut runner)),
                    _ => break,
                }
            }
            activity.woken += dormant_before.saturating_sub(runner.dormant_members());
            activity.slept += runner.dormant_members().saturating_sub(dormant_before);
        }
        results
    }
}

#[test]
fn random_query_groups_give_the_same_results_with_sleepers_as_without() {
    let mut activity = Activity::default();
    let mut own_results = 0;
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let mut texts = if seed % 3 == 0 {
            group(rng, &["a"])
        } else {
            shaped_texts(rng)
        };
        texts.retain(|text| Plan::parse(text).unwrap().likeness().is_some());
        if texts.is_empty() {
            continue;
        }
        let script = Script::random(rng, &texts);
        let mut plain_activity = Activity::default();
        let plain = script.play(sleeping_from(NEVER), &mut plain_activity);
        assert_eq!(plain_activity, Activity::default());

        let budget = Budget {
            packs_from: pick(rng, &[2, 1000]),
            ..sleeping_from(pick(rng, &[0, 0, 2]))
        };
        let with_sleepers = script.play(budget, &mut activity);
        assert_eq!(with_sleepers.len(), plain.len(), "seed {seed}");
        for (result, expected) in with_sleepers.iter().zip(&plain) {
            assert_eq!(result, expected, "seed {seed}: {texts:#?}");
            own_results += result.members.len() as u64;
        }
    }
    assert!(activity.woken.min(activity.slept) as u64 > 5 * seeds(), "{activity:?}");
    assert!(own_results > 20 * seeds(), "{own_results}");
}

#[test]
fn a_member_is_dormant_if_it_can_have_no_row_without_its_constants() {
    for (shapes, expected) in [(&ANCHORED[..], 1), (&UNANCHORED[..], 0)] {
        for shape in shapes {
            let (plan, members) = group_of(&[text_of(shape, "ISTREAM", "FROM STREAM <s> [RANGE 1s]")]);
            let mut runner = Runner::new(&plan, &Start::default(), sleeping_from(0));
            tell(&mut runner, members);
            assert_eq!(runner.dormant_members(), expected, "{shape}");
        }
    }
}

#[test]
fn memory_follows_the_window_and_the_members_that_are_left() {
    const MEMBERS: usize = 20_000;
    let example = text_of(ANCHORED[0], "ISTREAM", "FROM STREAM <s> [RANGE 2s STEP 1s]");
    let (plan, _) = group_of(&[example]);
    let member = |number: usize| MemberChange {
        member: number as u32,
        template: Some(0),
        constants: Constants::pack(&[format!("<http://e/company{number}")]),
        ..MemberChange::default()
    };
    let mut runner = Runner::new(&plan, &Start::default(), sleeping_from(0));
    tell(&mut runner, (0..MEMBERS).map(member).collect());
    let bytes = runner.size().bytes;
    assert!(bytes < 80 * MEMBERS, "{bytes}");

    // Only the predicate of the template wakes a member.
    let triples = |second: usize| format!(":company{second} :p :x . :company{} :q :x .", second + 100);
    let bodies = Vec::from_iter((0..50).map(triples));
    let stream = events(&Vec::from_iter((0..).zip(bodies.iter().map(String::as_str))));
    let mut selector = Selector::new(&plan, 0, 1);
    let mut results = Vec::new();
    for row in 0..stream.len() {
        offer(&mut runner, &mut selector, &stream, row);
        while runner.run(&mut results).unwrap() == Pause::Busy {}
        assert!(runner.dormant_members() >= MEMBERS - 2, "{row}");
    }
    let members = results.iter().flat_map(|result| &result.members);
    assert_eq!(Vec::from_iter(members.map(|own| own.member)), Vec::from_iter(0..49));

    let gone = |number: usize| MemberChange {
        template: None,
        ..member(number)
    };
    tell(&mut runner, (100..MEMBERS).map(gone).collect());
    assert!(runner.size().bytes < bytes / 20, "{}", runner.size().bytes);
}

fn tight_budget(sleeps_from: usize) -> Budget {
    Budget {
        sleeps_from,
        ..Budget::new(5_000_000, Duration::from_secs(60))
    }
}

/// The numbers of the queries that fail. Every query's results must be those that it has when no member sleeps.
fn failing(patterns: &[&str], stream: &[(i64, &str)]) -> Vec<usize> {
    let text = |pattern| format!("{PREFIXES} SELECT ISTREAM * FROM STREAM <s> [RANGE 2s STEP 1s] {{ {pattern} }}");
    let texts = Vec::from_iter(patterns.iter().map(text));
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    let [with_sleepers, plain] = [0, NEVER].map(|sleeps_from| {
        let options = GraphOptions {
            budget: tight_budget(sleeps_from),
            ..GraphOptions::default()
        };
        let mut outcome = run(&texts, &[("s", events(stream))], options);
        outcome.failures.sort_by_key(|(number, _)| *number);
        outcome
    });
    assert_eq!(with_sleepers.failures, plain.failures);
    assert_eq!(with_sleepers.results, plain.results);
    assert!(!show(plain.results.get(&0)).is_empty());
    plain.failures.iter().map(|(number, _)| *number).collect()
}

fn hub() -> String {
    (0..400).map(|spoke| format!(":hub :p :n{spoke} . ")).collect()
}

#[test]
fn a_sleeper_that_explodes_fails_alone_and_the_others_still_wake() {
    let patterns = ["a", "hub", "b"].map(|subject| format!(":{subject} :p ?x , ?y , ?z"));
    let stream = [
        (0, ":b :p 1 ."),
        (5, &hub()),
        (10, ":a :p 2 . :hub :p 3 ."),
        (11, ":b :p 4 ."),
    ];
    assert_eq!(failing(&patterns.each_ref().map(String::as_str), &stream), [1]);
}

#[test]
fn dormant_members_fail_with_a_part_that_they_all_share() {
    let shared = "{ SELECT (COUNT(DISTINCT *) AS ?n) { ?s :p ?x , ?y , ?z } }";
    let patterns = [":a :q ?o", &format!(":a :q ?o {shared}"), &format!(":b :q ?o {shared}")];
    let stream = [(0, ":a :q 1 ."), (5, &hub()), (10, ":a :q 2 . :b :q 3 .")];
    assert_eq!(failing(&patterns, &stream), [1, 2]);
}

#[test]
fn the_first_sleeper_may_come_during_the_step_that_takes_its_anchor_away() {
    let shapes = ["SELECT * FROM { ?s :p ?x , ?y , ?z }", "SELECT * FROM { :a :p ?x }"];
    let texts = shapes.map(|shape| text_of(shape, "DSTREAM", "FROM STREAM <s> [RANGE 1s STEP 1s]"));
    let (plan, members) = group_of(&texts);
    let stream = events(&[(0, ":a :p 1 ."), (1, &hub()), (2, ":b :p 1 ."), (3, ":b :p 2 .")]);
    let mut runner = Runner::new(&plan, &Start::default(), tight_budget(0));
    let mut selector = Selector::new(&plan, 0, 1);
    tell(&mut runner, members[..1].to_vec());
    for row in 0..stream.len() {
        offer(&mut runner, &mut selector, &stream, row);
    }
    // The step in which the first member explodes is broken off by a pause.
    let mut results = Vec::new();
    assert_eq!(runner.run(&mut results), Ok(Pause::Busy));
    assert_eq!(results.len(), 1);
    tell(&mut runner, members[1..].to_vec());
    while runner.run(&mut results).unwrap() == Pause::Busy {}

    let [exploded, newcomer, ..] = &results[1].members[..] else {
        panic!("{results:?}");
    };
    assert!(exploded.failure.contains("budget"), "{exploded:?}");
    assert_eq!((newcomer.member, show_table(&newcomer.table).as_str()), (1, "1"));
}
