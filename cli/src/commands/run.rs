//! `run`.

use crate::Usage;
use crate::flags::{self, BudgetFlags, GraphFlags, InputFlags, OutputFlags, QueryText, StreamFlags, StreamInput};
use crate::intake::Intake;
use crate::report::{RejectsFile, Report};
use crate::screen::{Screen, say};
use anyhow::{Context, anyhow, bail};
use gridtide_formats::generate;
use gridtide_formats::input::{Pacer, read_static_graph};
use gridtide_formats::output::{Sink, Subject};
use gridtide_language::{DEFAULT_STREAM, Zone};
use gridtide_local::{GraphOptions, Network, Plan, Query, StaticGraphs};
use gridtide_model::{Admission, Position, SILENCE, Settings};
use gridtide_rdf::statics::StaticGraph;
use gridtide_replay::{Recording, subject_of};
use gridtide_sparql::{Place, StreamFacts};
use gridtide_storage::{Disk, Folder};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// What runs when there is no input: about a day.
const GENERATED_TRIPS: u64 = 375_000;

#[derive(clap::Args)]
pub struct Run {
    /// Such as `routes`, `areas(k=5)`, C-SPARQL or RSP-QL, or a file that holds it; may be repeated
    #[arg(long = "query", short, value_name = "Q", required_unless_present = "replay")]
    queries: Vec<String>,
    /// The queries' names in the output, in order [default: routes, areas, or that after REGISTER]; with --replay
    /// alone, which to replay
    #[arg(long = "name", value_name = "NAME", value_parser = flags::name)]
    names: Vec<String>,
    /// Split each query over this many workers; the results are the same [default: one for every 4 cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// Recompute from the logs in a cluster's folder, or an ingest node's: its own queries, or those given
    #[arg(long, value_name = "DIR", conflicts_with_all = ["InputFlags", "StreamFlags"])]
    replay: Option<PathBuf>,
    /// Write each query's results to DIR/1.csv, DIR/2.csv… in place of standard output
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    out: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    settings: StreamFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// Give the static graph IRI the triples in FILE; may be repeated
    #[arg(long = "static", value_name = "IRI=FILE", value_parser = static_file, help_heading = "Graph queries")]
    statics: Vec<(String, PathBuf)>,
    #[command(flatten)]
    graph: GraphFlags,
    #[command(flatten)]
    budget: BudgetFlags,
}

/// One input stream, being read.
struct Source<'a> {
    stream: String,
    settings: Settings,
    intake: Intake<'a>,
}

impl Run {
    pub fn run(self) -> anyhow::Result<()> {
        if self.names.len() > self.queries.len() && !self.queries.is_empty() {
            return Err(Usage("there are more of --name than of --query".to_owned()).into());
        }
        let mut queries = QueryText::read_all(&self.queries, &self.graph)?;
        if queries.iter().any(|query| query.graph.is_some()) {
            self.output.check_fit_for_graphs()?;
        }
        let mut screen = Screen::default();
        let mut sink = self.output.sink(self.out.as_deref(), &mut screen)?;
        let conclude = match &self.replay {
            Some(folder) => self
                .replay(folder, &queries, sink.as_mut())
                .map(|()| Box::new(|| Ok(())) as Conclusion),
            None => self.read(&mut queries, sink.as_mut(), &screen),
        }?;
        sink.finish()
            .and_then(|()| screen.finish())
            .context("cannot write results")?;
        conclude()
    }

    fn query_names(&self, plans: &[Query]) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for (index, plan) in plans.iter().enumerate() {
            let own = match plan {
                Query::Cell(query) => query.kind(),
                Query::Graph(plan) => plan.query.name.as_deref().unwrap_or("query"),
            };
            let default = if names.iter().any(|earlier| earlier == own) {
                format!("{own}-{}", index + 1)
            } else {
                own.to_owned()
            };
            names.push(self.names.get(index).cloned().unwrap_or(default));
        }
        names
    }

    fn workers(&self) -> NonZeroUsize {
        let default = || std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 4).min(4));
        NonZeroUsize::new(self.workers.map_or_else(default, usize::from)).unwrap_or(NonZeroUsize::MIN)
    }

    /// With the graphs of `--static` in place of those among `statics`. Refuses a query that reads another.
    fn graph_options(&self, queries: &[QueryText], mut statics: StaticGraphs) -> anyhow::Result<GraphOptions> {
        for (iri, file) in &self.statics {
            statics.insert(
                iri.clone(),
                StaticGraph {
                    versions: vec![read_static_graph(iri, &flags::input_of(file))?],
                },
            );
        }
        for (query, plan) in queries.iter().filter_map(|query| Some((query, query.graph.as_ref()?))) {
            let remedy = |iri: &str| format!("give it with --static {iri}=FILE");
            plan.query
                .check_statics(|iri| statics.contains_key(iri), remedy)
                .map_err(|error| query.refuse(error))?;
        }
        let shares = self.workers.map_or(1, u32::from);
        Ok(GraphOptions {
            statics,
            shares,
            budget: self.budget.budget(),
            include_empty: self.output.include_empty,
        })
    }

    fn read(&self, queries: &mut [QueryText], sink: &mut dyn Sink, screen: &Screen) -> anyhow::Result<Conclusion> {
        let mut streams = self.input.by_stream()?;
        QueryText::name_made_streams(queries, &streams.iter().map(|input| &input.stream).collect::<Vec<_>>())?;
        let queries = &*queries;
        if streams.is_empty()
            && queries
                .iter()
                .any(|query| query.streams.iter().any(|stream| stream == DEFAULT_STREAM))
        {
            say("No input is given, so this is a day of generated trips.");
            streams.push(StreamInput {
                stream: DEFAULT_STREAM.to_owned(),
                inputs: Vec::new(),
                bytes: Some(GENERATED_TRIPS),
            });
        }
        check_streams_match(queries, &streams)?;
        let options = self.graph_options(queries, StaticGraphs::new())?;
        let given = self.settings.given();
        let open = |stream: &StreamInput| {
            self.input
                .open(&stream.stream, &stream.inputs, &Settings::from(&given))
                .map(|(opened, needed)| (opened, Settings::from(&needed.or(given.clone()))))
        };
        let opened = streams.iter().map(open).collect::<anyhow::Result<Vec<_>>>()?;
        // A stream that a query makes has the grid of that query's first.
        let settings_of = |query: &QueryText| {
            let maker = |stream: &&String| {
                queries
                    .iter()
                    .find(|query| query.made_stream() == Some(*stream))
                    .map(|maker| &maker.streams[0])
            };
            let origin = std::iter::successors(Some(&query.streams[0]), maker).last();
            let index = streams
                .iter()
                .position(|input| Some(&input.stream) == origin)
                .expect("each has input");
            let own = opened[index].1.clone();
            if origin == query.streams.first() {
                own
            } else {
                Settings {
                    grid: own.grid,
                    ..Settings::default()
                }
            }
        };
        let plans = queries
            .iter()
            .map(|query| query.plan(&settings_of(query)))
            .collect::<anyhow::Result<Vec<_>>>()?;
        let names = self.query_names(&plans);
        let rejects = RejectsFile::open(self.input.rejects.as_deref(), false)?;
        let facts = |name: &String| match streams.iter().zip(&opened).find(|(input, _)| input.stream == *name) {
            Some((_, (opened, settings))) => StreamFacts {
                name: name.clone(),
                settings: settings.clone(),
                has_trips: !opened.has_rdf(),
                trimmed: None,
            },
            None => StreamFacts {
                name: name.clone(),
                ..StreamFacts::default()
            },
        };
        for (number, (name, plan)) in names.iter().zip(&plans).enumerate() {
            queries[number].warn(
                name,
                plan,
                &plan.streams().iter().map(facts).collect::<Vec<_>>(),
                &options.statics,
            );
            let zone = Zone::named(&settings_of(&queries[number]).timezone).map_err(anyhow::Error::msg)?;
            match plan {
                Query::Cell(query) => sink.begin(
                    number,
                    Subject {
                        name: name.clone(),
                        query: query.clone(),
                        zone,
                    },
                ),
                Query::Graph(plan) => sink.begin_graph(number, subject_of(name, plan)),
            }
            .context("cannot write results")?;
        }

        let sources =
            streams
                .into_iter()
                .zip(opened)
                .map(|(StreamInput { stream, inputs, bytes }, (opened, settings))| {
                    let names = inputs
                        .iter()
                        .map(ToString::to_string)
                        .chain(["generated trips".to_owned()])
                        .collect();
                    let report = Report::new(names, &settings, &rejects, screen.progress(bytes))?;
                    let chunks = if inputs.is_empty() {
                        generate::chunks(1, GENERATED_TRIPS)
                    } else {
                        opened.read(&settings)
                    };
                    let pacer = Pacer::new(self.input.pace(), settings.max_jump);
                    let silence = if bytes.is_some() { Duration::MAX } else { SILENCE };
                    anyhow::Ok(Source {
                        stream,
                        intake: Intake::new(chunks, Admission::new(&settings), pacer, silence, report),
                        settings,
                    })
                });
        let summarise =
            |Source { stream, intake, .. }: Source| (stream, intake.report.summary(intake.admission.rejected()));
        let (summaries, failures): (Vec<_>, _) = if queries.iter().all(|query| query.graph.is_none()) {
            (
                sources
                    .map(|source| self.feed_cell_queries(source?, &plans, sink).map(summarise))
                    .collect::<anyhow::Result<_>>()?,
                Vec::new(),
            )
        } else {
            let mut sources = sources.collect::<anyhow::Result<Vec<_>>>()?;
            let mut network = Network::new(plans, options);
            // The stream that is furthest behind goes next, so that no query has much waiting.
            while let Some(source) = sources
                .iter_mut()
                .filter(|source| !source.intake.has_ended)
                .min_by_key(|source| source.intake.admission.clock())
            {
                let (admitted, read_at_micros) = source.intake.next()?;
                let place = Place {
                    grid: &source.settings.grid,
                    read_at_micros,
                    ends: source.intake.has_ended,
                    ..Place::default()
                };
                network
                    .feed(&source.stream, &admitted, place, sink)
                    .context("cannot write results")?;
            }
            (
                sources.into_iter().map(summarise).collect(),
                network.finish(sink).context("cannot write results")?,
            )
        };
        Ok(Box::new(move || {
            summaries
                .iter()
                .try_for_each(|(stream, summary)| summary.conclude(stream))?;
            let failures: Vec<String> = failures
                .iter()
                .map(|(number, failure)| format!("query {} has failed: {failure}", names[*number]))
                .collect();
            if failures.is_empty() {
                Ok(())
            } else {
                Err(anyhow!(failures.join("\n")))
            }
        }))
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

    fn replay(&self, folder: &Path, queries: &[QueryText], sink: &mut dyn Sink) -> anyhow::Result<()> {
        let recording =
            Recording::open(&node_folders(folder).with_context(|| format!("cannot read {}", folder.display()))?)?;
        let options = self.graph_options(queries, recording.statics.clone())?;
        if !queries.is_empty() {
            let plans = queries
                .iter()
                .map(|query| query.plan(recording.settings(&query.streams[0])?))
                .collect::<anyhow::Result<Vec<_>>>()?;
            for (number, (name, plan)) in self.query_names(&plans).iter().zip(&plans).enumerate() {
                let streams = plan
                    .streams()
                    .iter()
                    .map(|stream| recording.facts(stream))
                    .collect::<Result<Vec<_>, _>>()?;
                queries[number].warn(name, plan, &streams, &options.statics);
                match plan {
                    Query::Cell(query) => recording.apply(name, query, number, self.workers(), sink)?,
                    Query::Graph(plan) => recording.apply_graph(name, plan, number, &options, sink)?,
                }
            }
            return Ok(());
        }
        let known = recording.query_names();
        if known.is_empty() {
            bail!(
                "{} holds no stream log with a query. Give the folder of a cluster, or one with those of a coordinator and an ingest node",
                folder.display()
            );
        } else if let Some(unknown) = self.names.iter().find(|name| !known.contains(name)) {
            bail!("the logs have no query {unknown}; they have {}", known.join(", "));
        }
        let names = if self.names.is_empty() { &known } else { &self.names };
        recording.check_whole(&self.names)?;
        Ok((0..)
            .zip(names)
            .try_for_each(|(number, name)| recording.replay(name, number, self.workers(), &options, sink))?)
    }
}

/// What is said, and whether it was a success, once all results are written.
type Conclusion = Box<dyn FnOnce() -> anyhow::Result<()>>;

fn static_file(text: &str) -> Result<(String, PathBuf), String> {
    let (iri, file) = text.rsplit_once('=').ok_or("give the graph and the file as IRI=FILE")?;
    Ok((flags::graph_iri(iri)?, file.into()))
}

/// Among a folder and those directly in it, the folders of nodes.
fn node_folders(folder: &Path) -> std::io::Result<Vec<Arc<dyn Disk>>> {
    let mut paths = folder
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.push(folder.to_owned());
    let mut folders: Vec<Arc<dyn Disk>> = Vec::new();
    for path in paths {
        if path.join("node.json").is_file() {
            folders.push(Arc::new(Folder::new(&path)));
        }
    }
    Ok(folders)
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
