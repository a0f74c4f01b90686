//! What is SQL, and what a query that is refused is told.

use super::*;
use gridtide_model::StreamColumns;

const ORDERS: Known = Known {
    streams: &orders,
    ..Known::NOTHING
};

fn orders(_: &str) -> Option<KnownStream> {
    let list = "at timestamp, price number, zip text, paid boolean, pickup.lon number, pickup.lat number, km/h number";
    let columns = StreamColumns {
        list: StreamColumns::parse_list(list).unwrap(),
        time: Some("at".to_owned()),
        is_own: true,
    };
    Some(KnownStream::new(&columns, "new-york", true))
}

#[test]
fn sql_is_told_from_sparql_by_its_braces() {
    for sql in [
        "select 1",
        "\u{feff}-- {\n/* { */ # {\nSELECT '{', \"{\" FROM s [RANGE 1s] -- }",
    ] {
        assert!(is_sql(sql) && !crate::graph::is_graph_query(sql), "{sql}");
    }
    for other in [
        "routes",
        "SELECT * FROM STREAM <s> [RANGE 1s] { ?s ?p ?o }",
        "SELECT * FROM STREAM <http://e/a#b--c'd> [RANGE 1s] { ?s ?p ?o }",
        "SELECT (?a--1 AS ?b) FROM NAMED WINDOW <w> ON <s> [RANGE 1s] { WINDOW <w> { ?s ?p ?a } }",
    ] {
        assert!(!is_sql(other), "{other}");
    }
}

#[test]
fn a_refusal_has_its_place_and_a_remedy() {
    // `§` marks the place.
    for (marked, remedy) in [
        ("SELECT §prise FROM orders [RANGE 1m]", "did you mean `price`?"),
        ("SELECT §km/h FROM orders [RANGE 1m]", "did you mean `\"km/h\"`?"),
        ("SELECT §weight FROM orders [RANGE 1m]", "pickup.lat, \"km/h\"."),
        (
            "-- é\nSELECT 'é', /* é */ §lon FROM orders [RANGE 1m]",
            "did you mean `pickup.lon`?",
        ),
        (
            "SELECT zip FROM orders [RANGE 1m]\r\nWHERE zip = §\"card\"",
            "single quotes",
        ),
        ("SELECT zip FROM orders [RANGE 5m §LATEST BY zip]", "comes first"),
        ("SELECT zip FROM orders [LATEST BY zip§, at]", "one column"),
        ("SELECT §sum(DISTINCT price) FROM orders [RANGE 1m]", "only `count`"),
        ("SELECT zip FROM orders [RANGE 1m] WHERE zip = §\"zap\"", "'zap'"),
        ("SELECT zip FROM §orders", "orders [RANGE 5m STEP 1m]"),
        ("SELECT zip FROM orders [RANGE §5x]", "not a duration"),
        ("SELECT zip FROM orders [§TRIPLES 5]", "`LATEST BY`"),
        ("SELECT zip FROM orders [LATEST BY §zap RANGE 5m]", "no column `zap`"),
        ("SELECT zip §[RANGE 1m] FROM orders [RANGE 1m]", "after a stream's name"),
        ("SELECT sum(§zip) FROM orders [RANGE 1m]", "CAST(zip AS number)"),
        ("SELECT §at - at FROM orders [RANGE 1m]", "epoch(at)"),
        ("SELECT zip FROM orders [RANGE 1m] WHERE zip = §10001", "single quotes"),
        (
            "SELECT zip FROM orders [RANGE 1m] WHERE at > §'noon'",
            "'2024-01-31 08:00:00'",
        ),
        ("SELECT zip FROM orders [RANGE 1m] WHERE §count(*) > 1", "HAVING"),
        (
            "SELECT §price, count(*) FROM orders [RANGE 1m] GROUP BY zip",
            "add it to GROUP BY",
        ),
        ("SELECT §mean(price) FROM orders [RANGE 1m]", "avg(x)"),
        ("SELECT §cont(*) FROM orders [RANGE 1m]", "did you mean `count`?"),
        (
            "SELECT §h3(pickup.lon, pickup.lat) FROM orders [RANGE 1m]",
            "h3(lon, lat, resolution)",
        ),
        (
            "SELECT cell(pickup.lon, pickup.lat, §1) FROM orders [RANGE 1m]",
            "from 3 to 150000 metres",
        ),
        ("SELECT quantile_cont(price, §90) FROM orders [RANGE 1m]", "from 0 to 1"),
        ("SELECT §sum(price) OVER () FROM orders [RANGE 1m]", "GROUP BY"),
        (
            "SELECT 1 AS price FROM orders [RANGE 1m] WHERE §price > 1",
            "`orders.price`",
        ),
        ("SELECT zip FROM orders [RANGE 1m] ORDER BY §2", "from 1 to 1"),
        (
            "SELECT zip FROM orders [RANGE 1m] §UNION SELECT zip FROM orders [RANGE 2m]",
            "FULL JOIN",
        ),
        (
            "SELECT zip FROM orders [RANGE 1m] JOIN §other [RANGE 1m] USING (zip)",
            "once it is grouped",
        ),
        (
            "SELECT zip FROM orders [RANGE 1m] WHERE (price > 1§",
            "the query ends here",
        ),
        ("SELECT zip FROM orders [RANGE 1m] LIMIT 3 §3", "the end of the query"),
        ("SELECT §'zip FROM orders [RANGE 1m]", "unterminated"),
    ] {
        let error = check_sql(&marked.replace('§', ""), ORDERS).expect_err(marked);
        let before = marked.split('§').next().unwrap();
        let place = (
            1 + before.matches('\n').count(),
            1 + before.rsplit('\n').next().unwrap().chars().count(),
        );
        assert!(error.problem.contains(remedy), "{marked}\n{error}");
        assert_eq!((error.line, error.column), place, "{marked}\n{error}");
    }
}

#[test]
fn a_plan_is_the_same_whether_or_not_its_stream_is_known() {
    let text = "SELECT zip, coalesce(price, price / 2) AS p, count(*) FROM orders o [LATEST BY zip RANGE 1m] \
                WHERE o.paid AND at > '2020-01-01' GROUP BY 1, p ORDER BY count(*) DESC";
    let plans = [parse_sql(text), check_sql(text, ORDERS)].map(Result::unwrap);
    let outlines = plans.map(|plan| format!("{:?}", (plan.scans, plan.figures, plan.condition, plan.order)));
    assert_eq!(outlines[0], outlines[1]);
}

#[test]
fn a_star_becomes_the_streams_columns() {
    let expanded = complete(
        "SELECT ISTREAM *, 2 * price AS p FROM orders [RANGE 1m]",
        ORDERS,
        &str::to_owned,
    )
    .unwrap();
    let columns = parse_sql(&expanded).unwrap().columns;
    let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    assert_eq!(
        names,
        ["at", "price", "zip", "paid", "pickup.lon", "pickup.lat", "km/h", "p"]
    );
}

#[test]
fn long_and_deep_queries_are_refused_before_they_cost_much() {
    let select = |expression: String| format!("SELECT {expression} FROM s [RANGE 1s]");
    let doubling: Vec<String> = (0..40).map(|n| format!("a{n} + a{n} AS a{}", n + 1)).collect();
    for text in [
        select("1+".repeat(20_000) + "1"),
        select("1+".repeat(1900) + "1"),
        select("(".repeat(5000) + "1" + &")".repeat(5000)),
        select("NOT ".repeat(1900) + "a"),
        select("CASE WHEN ".repeat(500) + "a"),
        select("abs(".repeat(31) + "a b" + &")".repeat(31)),
        select("CAST(".repeat(31) + "a"),
        select(format!("count(*) AS a0, {}", doubling.join(", "))),
        select((0..25).fold("a".to_owned(), |inner, _| format!("({inner} BETWEEN a AND b)"))),
        format!("SELECT a FROM {}s", "(".repeat(31)),
    ] {
        assert!(parse_sql(&text).is_err(), "{}", &text[..40]);
    }
    let alternatives: Vec<String> = (0..600).map(|n| format!("a = {n}")).collect();
    parse_sql(&select(alternatives.join(" OR "))).unwrap();
}
