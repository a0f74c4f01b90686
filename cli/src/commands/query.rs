//! `query`.

use super::stop_requested;
use crate::flags::{self, GraphFlags, OutputFlags, QueryText, ServerFlags, check_query, read_text};
use crate::listing::{self, query_table};
use crate::screen::Screen;
use anyhow::{Context, anyhow};
use gridtide_client::Client;
use gridtide_language::check_name;
use gridtide_output::deliver;
use gridtide_output::described::query_json;
use gridtide_proto::internal::GraphCursor;
use gridtide_proto::v1::{QueryDefinition, Start, SubscribeRequest};
use gridtide_proto::{MAX_REQUEST_BYTES, parse_cursor};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Query {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
struct Names {
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Register a query; it is first filled from the stream's log
    Add {
        #[arg(value_parser = flags::name, required_unless_present = "batch")]
        name: Option<String>,
        /// Such as `routes`, `areas(k=5)`, C-SPARQL or RSP-QL, or a file that holds it
        #[arg(value_name = "Q", required_unless_present = "batch")]
        query: Option<String>,
        /// Register all or none of the queries in this file: JSON lines of {"name", "query"}
        #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "GraphFlags"])]
        batch: Option<PathBuf>,
        #[command(flatten)]
        graph: GraphFlags,
    },
    /// List the queries
    List {
        /// Only those whose names start so
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
        #[arg(long)]
        json: bool,
    },
    /// Show a query's text, state and progress
    Show {
        name: String,
        #[arg(long)]
        json: bool,
    },
    /// Show what each role does for a query
    Explain { name: String },
    /// Give a query a new text; its subscriptions and cursors go on
    Replace {
        name: String,
        #[arg(value_name = "Q")]
        query: String,
        #[command(flatten)]
        graph: GraphFlags,
    },
    /// Stop queries until they are resumed
    Pause(Names),
    /// Refill paused queries from the log, and go on from now
    Resume(Names),
    /// Remove queries, and end their subscriptions
    Remove(Names),
    /// Print a query's results
    Watch(Watch),
    /// Push a query's results to a callback or to RabbitMQ, and print the observer's id
    Observe(super::connector::Observe),
}

#[derive(clap::Args)]
struct Watch {
    #[arg(required_unless_present = "query", default_value = "watched", hide_default_value = true)]
    name: String,
    /// Register this query for only as long as it is watched, which a read token may do; NAME labels its results
    #[arg(long, value_name = "Q", conflicts_with = "from")]
    query: Option<String>,
    #[command(flatten)]
    graph: GraphFlags,
    /// `start`, `now` (which begins with the current result), or a cursor to continue after
    #[arg(long, value_name = "WHERE", default_value = "now", value_parser = starting_point)]
    from: (Start, String),
    /// End after the results of all that was acknowledged when this started
    #[arg(long)]
    until_caught_up: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Query {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            Action::Add { batch: Some(file), .. } => client.register_all(read_batch(&file)?).await?,
            Action::Add { name, query, graph, .. } => {
                client
                    .register(&name.unwrap_or_default(), &checked(&client, query.unwrap_or_default(), &graph).await?)
                    .await?
            }
            Action::List { prefix, json: true } => {
                listing::print_json(&client.queries(&prefix).await?.iter().map(query_json).collect())?
            }
            Action::List { prefix, json: false } => listing::print(query_table(&client.queries(&prefix).await?))?,
            Action::Show { name, json } => listing::show(&query_json(&client.query(&name).await?), json)?,
            Action::Explain { name } => listing::print([client.explain(&name).await?])?,
            Action::Replace { name, query, graph } => {
                client.replace(&name, &checked(&client, query, &graph).await?).await?
            }
            Action::Pause(Names { names }) => client.pause(&names).await?,
            Action::Resume(Names { names }) => client.resume(&names).await?,
            Action::Remove(Names { names }) => client.remove(&names).await?,
            Action::Observe(observe) => observe.run(&client).await?,
            Action::Watch(watch) => watch.run(&self.server.patient_client()?).await?,
        }
        Ok(())
    }
}

/// The text of a query that fits its stream. The cluster checks too, but cannot name the user's file.
async fn checked(client: &Client, argument: String, flags: &GraphFlags) -> anyhow::Result<String> {
    let query = QueryText::read_all(&[argument], flags)?.remove(0);
    if let Some(plan) = query.graph.as_ref().filter(|plan| !plan.query.statics.is_empty()) {
        let graphs = client.graphs().await?;
        let exists = |iri: &str| graphs.iter().any(|graph| graph.iri == iri);
        plan.query
            .check_statics(exists, |iri| format!("first run `gridtide graph put {iri} FILE`"))
            .map_err(|error| query.refuse(error))?;
    }
    let settings = client.stream_settings(&query.streams[0]).await?;
    query.plan(&settings).map(|_| query.text)
}

impl Watch {
    async fn run(self, client: &Client) -> anyhow::Result<()> {
        let (start, after) = self.from;
        let text = match self.query {
            Some(query) => checked(client, query, &self.graph).await?,
            None => String::new(),
        };
        let request = SubscribeRequest {
            query: self.name.clone(),
            text,
            start: start.into(),
            after,
            until_caught_up: self.until_caught_up,
            until: String::new(),
            packed: true,
            include_empty: self.output.include_empty,
        };
        let (mut subscription, mut screen) = (client.subscribe(request), Screen::default());
        let mut sink = self.output.sink(None, &mut screen)?;
        let follow = async {
            while let Some(mut response) = subscription.next().await? {
                response.query.clone_from(&self.name);
                deliver(&response, 0, sink.as_mut()).context("cannot write results")?;
                if !response.gap.is_empty() {
                    eprintln!("warning: {}", response.gap);
                }
            }
            anyhow::Ok(())
        };
        // Ctrl-C is taken over only where something is still to be printed, so that it also ends a blocked write.
        let outcome = if self.output.holds_results_back() {
            tokio::select! {
                outcome = follow => outcome,
                () = stop_requested()? => Ok(()),
            }
        } else {
            follow.await
        };
        outcome.and(sink.finish().and_then(|()| screen.finish()).context("cannot write results"))
    }
}

fn starting_point(text: &str) -> Result<(Start, String), String> {
    match text {
        "start" => Ok((Start::Oldest, String::new())),
        "now" => Ok((Start::Now, String::new())),
        _ if parse_cursor(text).is_some() || GraphCursor::parse(text).is_some() => {
            Ok((Start::Unspecified, text.to_owned()))
        }
        _ => Err("give `start`, `now`, or the cursor of a result".to_owned()),
    }
}

#[derive(serde::Deserialize)]
struct BatchLine {
    name: String,
    query: String,
}

fn read_batch(path: &Path) -> anyhow::Result<Vec<QueryDefinition>> {
    let open = || {
        Ok::<Box<dyn Read>, io::Error>(if path.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        })
    };
    let text =
        read_text(open(), MAX_REQUEST_BYTES as u64 + 8).with_context(|| format!("cannot read {}", path.display()))?;
    if text.len() > MAX_REQUEST_BYTES {
        anyhow::bail!("{} has more than {MAX_REQUEST_BYTES} bytes; split it", path.display());
    }
    let definition = |line: &str| {
        let BatchLine { name, query } =
            serde_json::from_str(line).map_err(|error| format!("expected {{\"name\": …, \"query\": …}} ({error})"))?;
        check_name(&name)?;
        check_query(&query).map_err(|error| format!("query {name}, {error}"))?;
        Ok::<_, String>(QueryDefinition { name, text: query })
    };
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines
        .map(|(line, number)| {
            definition(line).map_err(|problem| anyhow!("{}, line {number}: {problem}", path.display()))
        })
        .collect()
}
