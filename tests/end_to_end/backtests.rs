//! Queries that begin in the past, and subscriptions that begin at a time.

use crate::support::{Trips, assert_same, gridtide};
use gridtide_testkit::Cluster;

const TIME: &str = "2013-01-01T00:40:00Z";
const QUERIES: [(&str, &str); 3] = [
    ("cells", "routes(k=3, window=10m)"),
    (
        "sql",
        "SELECT payment_type, count(*) AS n FROM trips [RANGE 10m STEP 1m] GROUP BY 1",
    ),
    (
        "graph",
        "SELECT (COUNT(*) AS ?n) FROM STREAM <trips> [RANGE 1m STEP 1m] { ?s ?p 'CRD' }",
    ),
];

fn from_time(results: &str) -> String {
    let is_late_enough = |line: &&str| line.split("\"time\":\"").nth(1).unwrap() >= TIME;
    results.split_inclusive('\n').filter(is_late_enough).collect()
}

#[test]
fn a_backtest_gives_what_it_would_have_given_had_it_always_been_there() {
    let trips = Trips::generated(9000);
    let mut cluster = Cluster::start(&gridtide(), &["--segment-size", "50kB"]);
    for part in 0..6 {
        cluster.cli.ok(&["send", &trips.part(1000 * part..1000 * (part + 1))]);
    }
    for (name, query) in QUERIES {
        cluster
            .cli
            .ok(&["query", "add", &format!("all/{name}"), query, "--from", "start"]);
        cluster
            .cli
            .ok(&["query", "add", &format!("some/{name}"), query, "--from", TIME]);
        cluster.cli.ok(&["query", "add", &format!("new/{name}"), query]);
    }
    // A change of settings plans cell queries anew, and must leave a backtest as it is.
    cluster.cli.ok(&["stream", "set", "trips", "--retain-for", "30d"]);
    cluster.cli.ok(&["send", &trips.part(6000..9000), "--end"]);
    cluster.stop();
    cluster.launch();

    let watch = |name: &str, from: &str| {
        cluster
            .cli
            .ok(&["query", "watch", name, "--from", from, "--until-caught-up"])
    };
    let under_prefix = watch("all/*", "start");
    for (name, query) in QUERIES {
        let [all, some, new] = ["all", "some", "new"].map(|prefix| format!("{prefix}/{name}"));
        let expected = trips.results(&all, query);
        let late = from_time(&expected);
        assert!(!late.is_empty() && late.len() < expected.len());
        assert_same(&watch(&all, "start"), &expected);
        assert_same(&watch(&all, TIME), &late);
        assert_same(&watch(&some, "start"), &late.replace(&all, &some));
        assert!(watch(&new, "start").lines().count() < late.lines().count());
        assert_same(
            &under_prefix
                .split_inclusive('\n')
                .filter(|line| line.contains(&all))
                .collect::<String>(),
            &expected,
        );
        assert_same(
            &gridtide().ok(&["run", "--replay", cluster.folder(), "--name", &some]),
            &late.replace(&all, &some),
        );
    }
}
