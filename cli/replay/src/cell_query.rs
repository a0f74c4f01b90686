//! Recomputes a cell query over a stretch of its stream's log.

use crate::error::ReplayError;
use crate::graph_query::atlas_for;
use crate::stream::{Stream, Stretch};
use gridtide_cells::CellQuery;
use gridtide_formats::output::{Sink, Subject, Zones};
use gridtide_ingest::stream::LogReader;
use gridtide_local::{Plan, StaticGraphs, run};
use std::io;
use std::num::NonZeroUsize;

/// What `sink` is told of a query over `stream`.
pub(crate) fn subject(
    name: &str,
    query: &CellQuery,
    stream: &Stream,
    statics: &StaticGraphs,
    sink: &dyn Sink,
) -> io::Result<Subject> {
    Ok(Subject {
        name: name.to_owned(),
        query: query.clone(),
        zone: stream.zone.clone(),
        zones: Zones::of(&stream.settings, &atlas_for(None, &stream.settings, statics, sink)?),
    })
}

/// Gives `sink` the results, as those of query `number`.
pub(crate) fn compute(
    subject: &Subject,
    stream: &Stream,
    stretch: &Stretch,
    number: usize,
    workers: NonZeroUsize,
    sink: &mut dyn Sink,
) -> Result<(), ReplayError> {
    sink.begin(number, subject.clone())?;
    let mut reader = LogReader::new(&stream.log, stretch.floor)?;
    let plan = Plan {
        queries: vec![(number, subject.query.clone())],
        workers,
        after: stretch.after,
    };
    run(&plan, sink, |feeder| {
        let last = stream.last_entry();
        while reader.index() < last && reader.machine().position() < stretch.end {
            let Some(accepted) = reader.read(&stream.log, last)? else {
                continue;
            };
            let wants_more = feeder.feed(&accepted.events, accepted.after, accepted.read_at_micros);
            if !wants_more {
                break;
            }
        }
        Ok(())
    })?
}
