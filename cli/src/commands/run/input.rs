//! `run` over files: opens each stream's inputs, fits the queries to them, and feeds them through.

use super::{Conclusion, Run, fit_to_run, schema_in, table_remedy};
use crate::Usage;
use crate::flags::{Expectation, QueryText, StreamInput};
use crate::intake::Intake;
use crate::report::{RejectsFile, Report, Summary};
use crate::screen::{Screen, say};
use anyhow::Context;
use gridtide_formats::generate;
use gridtide_formats::input::{Opened, Pacer, WantedColumns};
use gridtide_formats::output::{Sink, Subject, Zones};
use gridtide_language::{DEFAULT_STREAM, Zone, ZoneTable, names_columns};
use gridtide_local::{GraphOptions, Network, Plan, Query, StaticGraphs};
use gridtide_model::{Admission, Position, SILENCE, Settings};
use gridtide_plans::{Failure, Place, StreamFacts};
use gridtide_proto::v1::StreamSettings;
use gridtide_replay::{atlas_for, subject_of};
use std::time::Duration;

/// What runs when there is no input: about a day.
const GENERATED_TRIPS: u64 = 375_000;

/// One stream's inputs, opened.
struct OpenStream {
    input: StreamInput,
    opened: Opened,
    settings: Settings,
}

/// One stream's inputs, being read.
struct Source<'a> {
    stream: String,
    settings: Settings,
    intake: Intake<'a>,
}

impl Source<'_> {
    fn summary(self) -> (String, Summary) {
        (
            self.stream,
            self.intake.report.summary(self.intake.admission.rejected()),
        )
    }
}

impl Run {
    pub(super) fn read(
        &self,
        queries: &mut [QueryText],
        sink: &mut dyn Sink,
        screen: &Screen,
    ) -> anyhow::Result<Conclusion> {
        let inputs = self.inputs_for(queries)?;
        let options = self.graph_options(queries, StaticGraphs::new())?;
        let mut streams = Vec::new();
        for input in inputs {
            streams.push(self.open(input, queries)?);
        }
        for stream in &streams {
            check_zones(&stream.settings, &options.statics).map_err(|problem| Usage(format!("--zones: {problem}")))?;
        }
        for query in queries.iter_mut() {
            fit(query, &mut streams, &options.statics)?;
        }
        let queries = &*queries;
        let settings: Vec<Settings> = queries
            .iter()
            .map(|query| settings_of(query, queries, &streams))
            .collect();
        let plans = queries
            .iter()
            .zip(&settings)
            .map(|(query, settings)| query.plan(settings));
        let plans = plans.collect::<anyhow::Result<Vec<_>>>()?;
        let names = self.query_names(&plans);
        let rejects = RejectsFile::open(self.input.rejects.as_deref(), false)?;
        for (number, (name, plan)) in names.iter().zip(&plans).enumerate() {
            let facts: Vec<StreamFacts> = plan.streams().iter().map(|stream| facts_of(stream, &streams)).collect();
            queries[number].warn(name, plan, &facts, &options.statics);
            begin(sink, number, name, plan, &settings[number], &options.statics)?;
        }

        // A rejected row that has no text, as in Parquet or after sorting, is written from its columns, and needs them all.
        if self.input.rejects.is_none() {
            for stream in &streams {
                let read = plans
                    .iter()
                    .flat_map(|plan| plan.columns_of_trips(&stream.input.stream));
                stream.opened.narrow_to(read.collect());
            }
        }

        let sources = streams.into_iter().map(|stream| self.start(stream, &rejects, screen));
        let mut conclusion = Conclusion::default();
        if plans.iter().all(|plan| matches!(plan, Query::Cell(_))) {
            for source in sources {
                conclusion
                    .summaries
                    .push(self.feed_cell_queries(source?, &plans, sink)?.summary());
            }
        } else {
            let mut sources = sources.collect::<anyhow::Result<Vec<_>>>()?;
            for (number, failure) in feed_network(&mut sources, plans, options, sink)? {
                conclusion
                    .failures
                    .push(format!("query {} has failed: {failure}", names[number]));
            }
            conclusion.summaries.extend(sources.into_iter().map(Source::summary));
        }
        Ok(conclusion)
    }

    /// The inputs of each stream that is not made by a query.
    fn inputs_for(&self, queries: &mut [QueryText]) -> anyhow::Result<Vec<StreamInput>> {
        let mut inputs = self.input.by_stream(&self.stream_of_bare_files(queries))?;
        QueryText::name_made_streams(queries, &inputs.iter().map(|input| &input.stream).collect::<Vec<_>>())?;
        let mut read = queries.iter().flat_map(|query| &query.streams);
        if inputs.is_empty() && read.any(|stream| stream == DEFAULT_STREAM) {
            say("No input is given, so this is a day of generated trips.");
            inputs.push(StreamInput {
                stream: DEFAULT_STREAM.to_owned(),
                inputs: Vec::new(),
                bytes: Some(GENERATED_TRIPS),
            });
        }
        check_streams_match(queries, &inputs)?;
        let streams = inputs.iter().map(|input| &input.stream);
        let tables = self.tables.iter().map(|(name, _)| name);
        self.columns.check_streams(&streams.chain(tables).collect::<Vec<_>>())?;
        Ok(inputs)
    }

    /// Files that name no stream feed `trips`, unless SQL queries read just one stream that has no other input.
    fn stream_of_bare_files(&self, queries: &[QueryText]) -> String {
        let read = queries.iter().flat_map(|query| &query.streams);
        let mut unfed = read.filter(|stream| !self.input.names_stream(stream));
        match unfed.next() {
            Some(first) if queries.iter().all(QueryText::is_sql) && unfed.all(|other| other == first) => first.clone(),
            _ => DEFAULT_STREAM.to_owned(),
        }
    }

    fn open(&self, input: StreamInput, queries: &[QueryText]) -> anyhow::Result<OpenStream> {
        let columns = StreamSettings::from(self.columns.given(&input.stream)?);
        let given = columns.applied_to(self.settings.given()).map_err(Usage)?;
        let readers = || queries.iter().filter(|query| query.streams.contains(&input.stream));
        let expectation = Expectation {
            wants_trips: readers().any(QueryText::is_preset),
            wanted: if readers().any(|query| names_columns(&query.text)) {
                WantedColumns::default()
            } else {
                WantedColumns::of_trips()
            },
        };
        let (opened, needed) = self.input.open(&input, &Settings::from(&given), expectation)?;
        Ok(OpenStream {
            input,
            opened,
            settings: Settings::from(&needed.or(given)),
        })
    }

    fn start<'a>(&self, stream: OpenStream, rejects: &'a RejectsFile, screen: &Screen) -> anyhow::Result<Source<'a>> {
        let OpenStream {
            input,
            opened,
            settings,
        } = stream;
        let files = input.inputs.iter().map(ToString::to_string);
        let names = files.chain(["generated trips".to_owned()]).collect();
        let report = Report::new(names, &settings, rejects, screen.progress(input.bytes))?;
        let chunks = if input.inputs.is_empty() {
            generate::chunks(1, GENERATED_TRIPS)
        } else {
            opened.read(&settings)
        };
        let pacer = Pacer::new(self.input.pace(), settings.max_jump);
        let silence = if input.bytes.is_some() { Duration::MAX } else { SILENCE };
        Ok(Source {
            stream: input.stream,
            intake: Intake::new(chunks, Admission::new(&settings), pacer, silence, report),
            settings,
        })
    }

    fn feed_cell_queries<'a>(
        &self,
        mut source: Source<'a>,
        plans: &[Query],
        sink: &mut dyn Sink,
    ) -> anyhow::Result<Source<'a>> {
        let reader = |(number, plan): (usize, &Query)| match plan {
            Query::Cell(query) if query.stream == source.stream => Some((number, query.clone())),
            _ => None,
        };
        let plan = Plan {
            queries: plans.iter().enumerate().filter_map(reader).collect(),
            workers: self.workers(),
            after: Position(0),
        };
        let fed = gridtide_local::run(&plan, sink, |feeder| {
            while !source.intake.has_ended {
                let (admitted, read_at_micros) = source.intake.next()?;
                if !feeder.feed(&admitted.events, admitted.after, read_at_micros) {
                    break;
                }
            }
            anyhow::Ok(())
        });
        fed.context("cannot write results")?.map(|()| source)
    }
}

fn check_zones(settings: &Settings, statics: &StaticGraphs) -> Result<(), String> {
    let Some(zones) = ZoneTable::parse(&settings.zones)? else {
        return Ok(());
    };
    let table = &zones.table;
    zones
        .check(&schema_in(statics, table).ok_or_else(|| format!("there is no table {table}; {}", table_remedy(table)))?)
}

/// Checks a query against the columns of its streams. One that their starts do not show may yet come later in a file.
fn fit(query: &mut QueryText, streams: &mut [OpenStream], statics: &StaticGraphs) -> anyhow::Result<()> {
    let try_to_fit = |query: &mut QueryText, streams: &[OpenStream]| {
        let known = |name: &str| {
            let stream = streams.iter().find(|stream| stream.input.stream == name)?;
            let has_events = stream.opened.has_rows() || stream.input.inputs.is_empty();
            Some((stream.settings.clone(), has_events))
        };
        fit_to_run(query, &known, statics)
    };
    if try_to_fit(query, streams).is_ok() {
        return Ok(());
    }
    for stream in streams
        .iter_mut()
        .filter(|stream| query.streams.contains(&stream.input.stream))
    {
        stream.opened.search_for_columns()?;
        stream.settings.columns = stream.opened.columns();
    }
    try_to_fit(query, streams)
}

/// The settings of a query's first stream. A stream that a query makes has the grid of that query's first.
fn settings_of(query: &QueryText, queries: &[QueryText], streams: &[OpenStream]) -> Settings {
    let first = &query.streams[0];
    if let Some(stream) = streams.iter().find(|stream| stream.input.stream == *first) {
        return stream.settings.clone();
    }
    let maker = queries.iter().find(|query| query.made_stream() == Some(first));
    Settings {
        grid: settings_of(maker.expect("a stream with no input is made"), queries, streams).grid,
        ..Settings::default()
    }
}

fn facts_of(name: &str, streams: &[OpenStream]) -> StreamFacts {
    let mut facts = StreamFacts {
        name: name.to_owned(),
        ..StreamFacts::default()
    };
    if let Some(stream) = streams.iter().find(|stream| stream.input.stream == name) {
        facts.settings = stream.settings.clone();
        facts.has_trips = !stream.opened.has_rdf() && !stream.settings.columns.is_own;
    }
    facts
}

/// Tells the sink of a query. `settings` are those of its first stream.
fn begin(
    sink: &mut dyn Sink,
    number: usize,
    name: &str,
    plan: &Query,
    settings: &Settings,
    statics: &StaticGraphs,
) -> anyhow::Result<()> {
    let begun = match plan {
        Query::Cell(query) => {
            let subject = Subject {
                name: name.to_owned(),
                query: query.clone(),
                zone: Zone::named(&settings.timezone).map_err(anyhow::Error::msg)?,
                zones: Zones::of(settings, &atlas_for(None, settings, statics, sink)?),
            };
            sink.begin(number, subject)
        }
        Query::Graph(plan) => {
            let atlas = atlas_for(Some(plan), settings, statics, sink)?;
            sink.begin_graph(number, subject_of(name, plan, settings, &atlas))
        }
    };
    begun.context("cannot write results")
}

/// Feeds all streams to queries of any kind. Returns the queries that have failed, each with its number.
fn feed_network(
    sources: &mut [Source],
    plans: Vec<Query>,
    options: GraphOptions,
    sink: &mut dyn Sink,
) -> anyhow::Result<Vec<(usize, Failure)>> {
    let mut network = Network::new(plans, options);
    // The stream that is furthest behind goes next, so that no query has much waiting.
    while let Some(source) = sources
        .iter_mut()
        .filter(|source| !source.intake.has_ended)
        .min_by_key(|source| source.intake.admission.clock())
    {
        let (admitted, read_at_micros) = source.intake.next()?;
        let columns = source.settings.columns.merge_schema(admitted.events.schema());
        columns.map_err(anyhow::Error::msg)?;
        let place = Place {
            read_at_micros,
            ends: source.intake.has_ended,
            ..Place::under(&source.settings)
        };
        let fed = network.feed(&source.stream, &admitted, place, sink);
        fed.context("cannot write results")?;
    }
    network.finish(sink).context("cannot write results")
}

/// Checks that every stream that is read has one source, a file or another query, and that every file is read.
fn check_streams_match(queries: &[QueryText], streams: &[StreamInput]) -> Result<(), Usage> {
    let (mut fed, mut unfed): (Vec<String>, Vec<&QueryText>) = (
        streams.iter().map(|input| input.stream.clone()).collect(),
        queries.iter().collect(),
    );
    while let Some(ready) = unfed
        .iter()
        .position(|query| query.streams.iter().all(|stream| fed.contains(stream)))
    {
        if let Some(stream) = unfed.remove(ready).made_stream().cloned() {
            if fed.contains(&stream) {
                return Err(Usage(format!(
                    "the stream {stream} is made by a query, and so can have no other input"
                )));
            }
            fed.push(stream);
        }
    }
    let is_made = |stream: &&String| queries.iter().any(|query| query.made_stream() == Some(stream));
    match unfed
        .iter()
        .flat_map(|query| &query.streams)
        .filter(|stream| !fed.contains(stream))
        .min_by_key(is_made)
    {
        Some(stream) if is_made(&stream) => {
            return Err(Usage(format!(
                "the stream {stream} is made from itself, through other queries"
            )));
        }
        Some(stream) => {
            return Err(Usage(format!(
                "a query reads the stream {stream}, which has no input; give it one with --stream {stream}=FILE"
            )));
        }
        None => {}
    }
    match streams
        .iter()
        .find(|input| queries.iter().all(|query| !query.streams.contains(&input.stream)))
    {
        Some(input) => Err(Usage(format!(
            "no query reads the stream {0}; add stream={0} to one, or FROM STREAM <{0}>",
            input.stream
        ))),
        None => Ok(()),
    }
}
