//! The many shapes of query that a company registry's users write, over eight windows of one stream of changes.

use crate::registry::Stream;
use gridtide_model::Millis;
use gridtide_proto::v1::QueryDefinition;
use gridtide_rdf::{GraphWriter, event_of};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

pub const STREAM: &str = "changes";
const ORG: &str = "http://www.w3.org/ns/org#";
const REGISTER: &str = "urn:example:register#";
const PREFIXES: &str = "PREFIX org: <http://www.w3.org/ns/org#> PREFIX reg: <urn:example:register#> \
    PREFIX f: <http://larkc.eu/csparql/sparql/jena/ext#> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>";
/// The stream begins at noon on 1 January 2024.
const FIRST_SECOND: i64 = 1_704_110_400;
const LONGEST_LIST: usize = 20;

pub const WINDOWS: [&str; 8] = [
    "RANGE 5s STEP 5s",
    "RANGE 10s STEP 1s",
    "RANGE 30s STEP 5s",
    "RANGE 1m STEP 1s",
    "RANGE 2m STEP 10s",
    "RANGE 5m STEP 1s",
    "RANGE 10m STEP 5s",
    "RANGE 10m STEP 1s",
];

/// Each has a name, what comes before its window, and what comes after. The first is the plainest. A user fills in a
/// COMPANY, a PERSON, a LIST of companies with or without COMMAS, and a NUMBER.
pub const SHAPES: [(&str, &str, &str); 22] = [
    ("subject", "SELECT ?who", "{ COMPANY org:hasMember ?who }"),
    ("object", "SELECT ?where", "{ ?where org:hasMember PERSON }"),
    ("any predicate", "SELECT ?what ?value", "{ COMPANY ?what ?value }"),
    (
        "constant twice",
        "SELECT ?who ?other",
        "{ COMPANY org:hasMember ?who . ?other org:hasMember ?who FILTER(?other != COMPANY) }",
    ),
    ("DESCRIBE", "DESCRIBE COMPANY", ""),
    (
        "CONSTRUCT",
        "CONSTRUCT { COMPANY reg:contact ?who }",
        "{ COMPANY org:hasMember ?who }",
    ),
    (
        "VALUES",
        "SELECT ?where ?who",
        "{ VALUES ?where { LIST } ?where org:hasMember ?who }",
    ),
    (
        "IN",
        "SELECT ?where ?state",
        "{ ?where reg:state ?state FILTER(?where IN (COMMAS)) }",
    ),
    (
        "BIND",
        "SELECT ?where ?who",
        "{ BIND(COMPANY AS ?where) ?where org:hasMember ?who }",
    ),
    (
        "label",
        "SELECT ?who (\"clientNUMBER\" AS ?client)",
        "{ COMPANY org:hasMember ?who }",
    ),
    (
        "UNION",
        "SELECT ?new ?gone",
        "{ { COMPANY org:hasMember ?new } UNION { COMPANY reg:formerMember ?gone } }",
    ),
    (
        "OPTIONAL",
        "SELECT ?who ?owed",
        "{ COMPANY org:hasMember ?who OPTIONAL { COMPANY reg:owes ?owed } }",
    ),
    (
        "NOT EXISTS",
        "SELECT ?who",
        "{ COMPANY org:hasMember ?who FILTER NOT EXISTS { COMPANY reg:formerMember ?who } }",
    ),
    (
        "threshold",
        "SELECT ?owed",
        "{ COMPANY reg:owes ?owed FILTER(?owed > NUMBER) }",
    ),
    (
        "HAVING",
        "SELECT (SUM(?owed) AS ?sum)",
        "{ ?child reg:ownedBy COMPANY ; reg:owes ?owed } HAVING(SUM(?owed) > NUMBER)",
    ),
    (
        "LIMIT",
        "SELECT ?child ?owed",
        "{ ?child reg:owes ?owed ; reg:ownedBy COMPANY } ORDER BY DESC(?owed) LIMIT NUMBER",
    ),
    (
        "CONTAINS",
        "SELECT ?where",
        "{ ?where reg:title ?title FILTER CONTAINS(LCASE(?title), \"company NUMBER \") }",
    ),
    ("p+", "SELECT ?owner", "{ COMPANY reg:ownedBy+ ?owner }"),
    ("a|b", "SELECT ?who", "{ COMPANY org:hasMember|reg:formerMember ?who }"),
    (
        "NOW()",
        "SELECT ?when",
        "{ COMPANY reg:amended ?when FILTER(?when > NOW() - \"P7D\"^^xsd:dayTimeDuration) }",
    ),
    (
        "f:timestamp",
        "SELECT ?who (f:timestamp(COMPANY, org:hasMember, ?who) AS ?since)",
        "{ COMPANY org:hasMember ?who }",
    ),
    (
        "subquery",
        "SELECT ?who ?seats",
        "{ COMPANY org:hasMember ?who { SELECT ?who (COUNT(*) AS ?seats) { ?any org:hasMember ?who } GROUP BY ?who } }",
    ),
];

fn company(number: usize) -> String {
    format!("<https://example.org/companies/ee-{}", 11_000_000 + number)
}

fn person(number: usize) -> String {
    format!("<https://example.org/persons/{}", 38_000_000_000 + number)
}

/// A register of this many companies, and as many people.
#[derive(Clone, Copy)]
pub struct Register {
    pub companies: usize,
}

impl Register {
    /// The shapes and the windows come in turn, and each round of shapes is about another company.
    pub fn query(self, number: usize) -> QueryDefinition {
        let round = number / SHAPES.len();
        QueryDefinition {
            name: format!("user-{}/{number}", number % 1000),
            text: self.text(number % SHAPES.len(), round % WINDOWS.len(), round),
        }
    }

    /// A query about the company, the person and the list with this number.
    pub fn text(self, shape: usize, window: usize, about: usize) -> String {
        self.text_on(STREAM, shape, window, about)
    }

    /// As [`Register::text`], over any stream.
    pub fn text_on(self, stream: &str, shape: usize, window: usize, about: usize) -> String {
        let (_, head, body) = SHAPES[shape];
        let window = WINDOWS[window];
        let mut own = format!("{head} FROM STREAM <{stream}> [{window}] {body}");
        let mut fill = |word: &str, value: &dyn Fn() -> String| {
            if own.contains(word) {
                own = own.replace(word, &value());
            }
        };
        fill("COMPANY", &|| company(about) + ">");
        fill("PERSON", &|| person(about) + ">");
        fill("LIST", &|| self.list(about).join(" "));
        fill("COMMAS", &|| self.list(about).join(", "));
        fill("NUMBER", &|| (about + 1).to_string());
        [PREFIXES, " REGISTER ISTREAM <q> AS ", &own].concat()
    }

    /// The IRIs of a company and of some others.
    fn list(self, first: usize) -> Vec<String> {
        let mut rng = Pcg64::seed_from_u64(first as u64);
        let others = (0..rng.random_range(0..LONGEST_LIST)).map(|_| rng.random_range(0..self.companies));
        [first]
            .into_iter()
            .chain(others)
            .map(|number| company(number) + ">")
            .collect()
    }

    /// An event a second, each with this many changes.
    pub fn stream(self, seconds: usize, changes: usize) -> Stream {
        self.named_stream(STREAM, 1, seconds, changes)
    }

    /// As [`Register::stream`], with other changes for each seed.
    pub fn named_stream(self, name: &str, seed: u64, seconds: usize, changes: usize) -> Stream {
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut events = Vec::new();
        for second in FIRST_SECOND..FIRST_SECOND + seconds as i64 {
            let mut graph = GraphWriter::default();
            let mut written = 0;
            while written < changes {
                let subject = company(rng.random_range(0..self.companies));
                for (predicate, object) in self.change(&mut rng) {
                    graph.push([&subject, &predicate, &object].map(String::as_bytes));
                    written += 1;
                }
            }
            let event = event_of(&graph, Some(Millis::seconds(second)), &mut Default::default());
            events.push(event.expect("the event is small"));
        }
        Stream::new(name, events.into_iter().collect(), 1)
    }

    /// The predicates and objects of one change to a company.
    fn change(self, rng: &mut Pcg64) -> Vec<(String, String)> {
        let own = |name: &str, object: String| (format!("<{REGISTER}{name}"), object);
        let other = rng.random_range(0..self.companies);
        let member = (format!("<{ORG}hasMember"), person(other));
        let owes = own("owes", format!("#integer {}", rng.random_range(0..self.companies)));
        match rng.random_range(0..8) {
            0 => vec![member, own("formerMember", person(other))],
            1 => vec![member, owes],
            2 => vec![own("ownedBy", company(other)), owes],
            3 => vec![own(
                "state",
                format!("\"{}", ["active", "liquidating", "bankrupt"][other % 3]),
            )],
            4 => vec![own("title", format!("\"Company {other} Ltd"))],
            5 => vec![own(
                "amended",
                format!("#dateTime 2023-12-{}T12:05:00Z", 20 + other % 12),
            )],
            _ => vec![member],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_plans::Recogniser;

    #[test]
    fn few_queries_of_any_shape_need_the_parser() {
        let register = Register { companies: 1000 };
        let mut parsed = Vec::new();
        for (shape, (name, ..)) in SHAPES.iter().enumerate() {
            let mut recogniser = Recogniser::default();
            let is_parsed = |about: &usize| {
                let text = register.text(shape, 0, *about);
                recogniser.recognise(&text).unwrap().0.plan.text() == text
            };
            parsed.push((name, (0..300).filter(is_parsed).count()));
        }
        assert!(parsed.iter().all(|(_, count)| *count <= 2 * LONGEST_LIST), "{parsed:?}");
    }
}
