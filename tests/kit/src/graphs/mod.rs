//! Random graph queries and streams, and their results the plain way.

mod from_nothing;
mod ontology;
mod random;
mod rows;

pub use from_nothing::{Event, Rows, evaluate, from_nothing, rows_of};
pub use ontology::axioms;
pub use random::{
    NAMESPACE, STATIC_GRAPH, Windows, additions, events, nested_windows, pattern, query, query_of_events, query_over,
    triples, vary, windows,
};

pub use rows::{graph_about_rows, query_over_rows};

use gridtide_model::Millis;
use gridtide_rdf::statics::{self, GraphVersion};
use gridtide_rdf::term::stored;
use gridtide_rdf::{GraphWriter, event_of, removal};
use oxrdf::Triple;

fn terms(triple: &Triple) -> [String; 3] {
    [
        stored(&triple.subject),
        stored(&triple.predicate),
        stored(&triple.object),
    ]
}

/// As a stream carries it.
pub fn packed(event: &Event) -> gridtide_model::Event {
    let mut graph = GraphWriter::default();
    for (index, triple) in event.triples.iter().enumerate() {
        let [mut subject, predicate, object] = terms(triple).map(String::into_bytes);
        if event.removals.contains(&index) {
            subject = removal::marked(&subject);
        }
        graph.push([&subject, &predicate, &object]);
    }
    event_of(&graph, Some(Millis(event.time)), &mut Default::default()).expect("the event is small")
}

/// As the catalogue holds it.
pub fn version(triples: &[Triple]) -> GraphVersion {
    statics::whole(
        &triples
            .iter()
            .map(terms)
            .map(|[subject, predicate, object]| [predicate, subject, object])
            .collect(),
    )
}
