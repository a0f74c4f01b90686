//! Templates whose patterns have no variable in common.

use crate::support::{PREFIXES, events, group_of, run, seeds};
use gridtide_local::GraphOptions;
use gridtide_plans::{Budget, MembershipUpdate, Pause, Place, Runner, Selector, Start};
use gridtide_testkit::graphs;
use gridtide_testkit::random::{Pcg64, SeedableRng, pick};

const MEMBERS: usize = 300;

/// The steps that a query group takes for this many rows that all its members want, and one that only member 7 wants.
fn work_for(patterns: &str, common_rows: usize) -> u64 {
    let text = |member: usize| {
        let patterns = patterns.replace("OWN", &format!("'{member}-'"));
        format!("{PREFIXES} SELECT ?event ?org FROM STREAM <s> [RANGE 1s STEP 1s] {{ {patterns} }}")
    };
    let (plan, entries) = group_of(&Vec::from_iter((0..MEMBERS).map(text)));
    let mut runner = Runner::new(&plan, &Start::default(), Budget::default());
    let as_of = Some(u64::MAX);
    runner
        .take_membership_update(MembershipUpdate { entries, as_of })
        .unwrap();

    let common = (0..common_rows).map(|number| format!(":e{number} a :Event ; :state :open ; :size 5 . "));
    let triples = String::from_iter(common) + ":org :code '7-' .";
    let batch = events(&[(0, &triples), (1, &triples)]);
    let mut selected = Selector::new(&plan, 0, 1).select(&batch, 0..2, Place::default());
    runner.offer(0, selected.remove(0));
    let mut results = Vec::new();
    while matches!(runner.run(&mut results).unwrap(), Pause::Busy) {}
    let with_rows = results.iter().flat_map(|result| &result.members);
    assert_eq!(Vec::from_iter(with_rows.map(|own| own.member)), [7], "{patterns}");
    runner.work()
}

#[test]
fn rows_that_all_members_want_are_not_copied_for_each() {
    let common = [
        "?event a :Event .",
        "?event :state :open .",
        "?event :size ?size FILTER(?size > 1)",
    ];
    let own = ["?org :code OWN .", "?org :code ?code FILTER STRSTARTS(?code, OWN)"];
    for (common, own) in common.into_iter().flat_map(|common| own.map(|own| (common, own))) {
        for patterns in [format!("{common} {own}"), format!("{own} {common}")] {
            let for_each_row = (work_for(&patterns, 101) - work_for(&patterns, 1)) / 100;
            assert!(for_each_row < MEMBERS as u64 / 4, "{for_each_row} steps for {patterns}");
        }
    }
}

#[test]
fn members_give_what_each_gives_alone() {
    let shapes = [
        "?x :p :a . ?z :v ?n FILTER(?n > 2 )",
        "?x a :C . ?y :q :b",
        "?x :v ?m . ?z :v ?n FILTER(?m > 1 && ?n < 3 && ?m + ?n != 4 )",
        "?x :p :a . ?y :q :b . ?z :v ?n FILTER(?n >= 2 ) FILTER(?x != ?y || ?z = :c )",
        "{ ?x :p :a OPTIONAL { ?x :q ?y } } ?y :p :b",
        "{ { ?x :p :a } UNION { ?x :q :b } } ?z :v ?n FILTER(?n < 3 )",
        "{ SELECT ?x { ?x :p :a } ORDER BY ?x LIMIT 2 } ?y :q :b",
    ];
    let mut with_rows = 0;
    for seed in 0..seeds() / 2 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let window = pick(rng, &["RANGE 6ms", "RANGE 5ms TUMBLING", "RANGE 10ms STEP 2ms"]);
        let shape = pick(rng, &shapes);
        let head = format!("{PREFIXES} SELECT * FROM STREAM <a> [{window}]");
        let texts = Vec::from_iter((0..5).map(|_| format!("{head} {{ {} }}", graphs::vary(rng, shape))));
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        let batches = [("a", graphs::events(rng, 25).iter().map(graphs::packed).collect())];
        let together = run(&texts, &batches, GraphOptions::default());
        assert_eq!(together.failures, [], "seed {seed}");
        for (number, text) in texts.iter().enumerate() {
            let alone = run(&[text], &batches, GraphOptions::default());
            assert_eq!(
                together.results.get(&number),
                alone.results.get(&0),
                "seed {seed}: {text}"
            );
        }
        with_rows += u64::from(!together.results.is_empty());
    }
    assert!(with_rows > seeds() / 4, "{with_rows}");
}
