//! A query's results as the events of the stream that it makes.

use gridtide_engine::{Millis, Trip, TripBatch};
use gridtide_language::Zone;
use gridtide_proto::internal::GraphResult;
use gridtide_proto::internal::graph_result::Kind;
use gridtide_rdf::{GraphWriter, Table, event_of};

/// A result is one event at its instant, or several if it is too large for one. With no triples it moves the clock.
pub fn add_derived_events(result: &GraphResult, events: &mut TripBatch) {
    if matches!(result.kind(), Kind::Baseline | Kind::End) {
        return;
    }
    let (time, table) =
        (Millis(result.cursor.unwrap_or_default().time), Table::decode(&result.table).unwrap_or_default());
    let (mut graph, before) = (GraphWriter::default(), events.len());
    let mut finish = |graph: &mut GraphWriter| {
        let event = event_of(graph, Some(time), &mut Zone::default()).ok().filter(|_| graph.triples() > 0);
        event.iter().for_each(|event| events.push(event));
        graph.clear();
    };
    for row in table.rows().filter(|row| row.len() == 3) {
        let triple = [0, 1, 2].map(|column| table.stored(row[column]).unwrap_or_default().as_bytes());
        if graph.check_size(1, triple.iter().map(|term| term.len() + 4).sum()).is_err() {
            finish(&mut graph);
        }
        graph.push(triple);
    }
    finish(&mut graph);
    if events.len() == before {
        events.push(&Trip::tick(time));
    }
}
