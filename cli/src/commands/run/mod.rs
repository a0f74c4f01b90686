//! `run`. `input` has its work over files, and `gridtide-replay` that over a cluster's logs.

mod input;

use super::table::{read_file, table_name};
use crate::Usage;
use crate::flags::{self, BudgetFlags, ColumnFlags, GraphFlags, InputFlags, OutputFlags, QueryText, StreamFlags};
use crate::report::Summary;
use crate::screen::Screen;
use anyhow::{Context, bail};
use gridtide_cells::table::{TablePiece, TableSchema, table_key};
use gridtide_formats::input::read_static_graph;
use gridtide_formats::output::Sink;
use gridtide_language::{Surroundings, fit_to_columns};
use gridtide_local::{GraphOptions, Query, StaticGraphs};
use gridtide_model::Settings;
use gridtide_rdf::statics::{self, StaticGraph};
use gridtide_replay::Recording;
use gridtide_storage::{Disk, Folder};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Run {
    /// SQL, `crossings(…)`, `routes`, `areas(k=5)`, C-SPARQL or RSP-QL, or a file that holds it; may be repeated
    #[arg(long = "query", short, value_name = "Q", required_unless_present = "replay")]
    queries: Vec<String>,
    /// The queries' names in the output, in order [default: routes, areas, crossings, or that after REGISTER]; with --replay
    /// alone, which to replay
    #[arg(long = "name", value_name = "NAME", value_parser = flags::name)]
    names: Vec<String>,
    /// Split each query over this many workers; the results are the same [default: one for every 4 cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// Recompute from the logs in a cluster's folder, or an ingest node's: its own queries, or those given
    #[arg(long, value_name = "DIR", conflicts_with_all = ["InputFlags", "StreamFlags", "ColumnFlags"])]
    replay: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    settings: StreamFlags,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// Give the table NAME the rows in FILE, which is GeoJSON, CSV or Parquet; may be repeated
    #[arg(long = "table", value_name = "NAME=FILE", value_parser = table_file)]
    tables: Vec<(String, PathBuf)>,
    /// Give the static graph IRI the triples in FILE; may be repeated
    #[arg(long = "static", value_name = "IRI=FILE", value_parser = static_file, help_heading = "Graph queries")]
    statics: Vec<(String, PathBuf)>,
    #[command(flatten)]
    graph: GraphFlags,
    #[command(flatten)]
    budget: BudgetFlags,
}

impl Run {
    pub fn run(self) -> anyhow::Result<()> {
        if self.names.len() > self.queries.len() && !self.queries.is_empty() {
            return Err(Usage("there are more of --name than of --query".to_owned()).into());
        }
        let mut queries = QueryText::read_all(&self.queries, &self.graph)?;
        for query in &queries {
            self.output.check_fit_for(query)?;
        }
        let mut screen = Screen::default();
        let mut sink = self.output.sink(&mut screen)?;
        let mut conclusion = Conclusion::default();
        match &self.replay {
            Some(folder) => self.replay(folder, &mut queries, sink.as_mut())?,
            None => conclusion = self.read(&mut queries, sink.as_mut(), &screen)?,
        }
        sink.finish()
            .and_then(|()| screen.finish())
            .context("cannot write results")?;
        conclusion.say(queries.iter().any(QueryText::may_use_grid))
    }

    fn query_names(&self, plans: &[Query]) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for (index, plan) in plans.iter().enumerate() {
            let own = match plan {
                Query::Cell(query) => query.kind(),
                Query::Graph(plan) if plan.sql().is_some_and(|query| query.crossings.is_some()) => "crossings",
                Query::Graph(plan) => plan.name().unwrap_or("query"),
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

    /// With the graphs of `--static` and the tables of `--table` in place of those among `statics`. Refuses a query that
    /// reads another graph.
    fn graph_options(&self, queries: &[QueryText], mut statics: StaticGraphs) -> anyhow::Result<GraphOptions> {
        for (iri, file) in &self.statics {
            let mut versions = vec![statics::whole(&Default::default())];
            for piece in read_static_graph(iri, &flags::input_of(file))? {
                versions.push(piece?.into_version());
            }
            statics.insert(iri.clone(), StaticGraph { versions });
        }
        for (name, file) in &self.tables {
            statics.insert(
                table_key(name),
                read_file(file, &self.columns.of_table(name), &[])?.versions(),
            );
        }
        for (query, plan) in queries.iter().filter_map(|query| Some((query, query.graph.as_ref()?))) {
            let remedy = |iri: &str| format!("give it with --static {iri}=FILE");
            plan.check_graphs(|iri| statics.contains_key(iri), remedy)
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

    fn replay(&self, folder: &Path, queries: &mut [QueryText], sink: &mut dyn Sink) -> anyhow::Result<()> {
        let recording =
            Recording::open(&node_folders(folder).with_context(|| format!("cannot read {}", folder.display()))?)?;
        let options = self.graph_options(queries, recording.statics.clone())?;
        for query in queries.iter_mut() {
            let streams = |stream: &str| Some((recording.settings(stream).ok()?.clone(), true));
            fit_to_run(query, &streams, &options.statics)?;
        }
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
#[derive(Default)]
struct Conclusion {
    /// One for each stream that was read, with its name.
    summaries: Vec<(String, Summary)>,
    failures: Vec<String>,
}

impl Conclusion {
    fn say(self, uses_grid: bool) -> anyhow::Result<()> {
        for (stream, summary) in &self.summaries {
            summary.conclude(stream, uses_grid)?;
        }
        if !self.failures.is_empty() {
            bail!(self.failures.join("\n"));
        }
        Ok(())
    }
}

fn schema_in(statics: &StaticGraphs, table: &str) -> Option<TableSchema> {
    let stored = statics.get(&table_key(table))?;
    TableSchema::of_pieces(TablePiece::of_versions(0, stored.table_parts())).ok()
}

fn table_remedy(name: &str) -> String {
    format!("give it with --table {name}=FILE")
}

/// Checks a query against the columns of its streams and tables. [`Surroundings`] explains `streams`.
fn fit_to_run(
    query: &mut QueryText,
    streams: &dyn Fn(&str) -> Option<(Settings, bool)>,
    statics: &StaticGraphs,
) -> anyhow::Result<()> {
    let surroundings = Surroundings {
        streams,
        tables: &|name| schema_in(statics, name),
        remedy: &table_remedy,
    };
    query.fit(|text| fit_to_columns(text, surroundings))
}

fn table_file(text: &str) -> Result<(String, PathBuf), String> {
    let (name, file) = text.split_once('=').ok_or("give the table and the file as NAME=FILE")?;
    Ok((table_name(name)?, file.into()))
}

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
