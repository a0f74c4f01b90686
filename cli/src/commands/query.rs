//! `query`.

use super::watch::Watch;
use crate::batch::Batch;
use crate::flags::{self, GraphFlags, OutputFlags, QueryText, ServerFlags, StartingPoint};
use crate::listing::{self, query_row, query_table};
use crate::screen::{Screen, warn};
use anyhow::Context;
use gridtide_client::Client;
use gridtide_display::described::query_json;
use gridtide_display::{Current, Follower, fit_to_cluster};
use gridtide_language::{names_columns, put_table_remedy};
use gridtide_proto::MAX_QUERIES_PER_CALL;
use gridtide_proto::v1::{QueryDefinition, RegisterRequest, ReplaceRequest, ResumeRequest};
use serde::ser::{SerializeSeq, Serializer};
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Query {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
struct Names {
    /// A name, or 'PREFIX*' for all whose names start so
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Register a query; it is first filled from the stream's log
    Add {
        #[arg(value_parser = flags::name, required_unless_present = "batch")]
        name: Option<String>,
        /// SQL, `routes`, `areas(k=5)`, C-SPARQL or RSP-QL, or a file that holds it
        #[arg(value_name = "Q", required_unless_present = "batch")]
        query: Option<String>,
        /// Register the queries in this file, 10,000 at a time once all are checked: JSON lines of {"name", "query"}
        #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "GraphFlags"])]
        batch: Option<PathBuf>,
        /// `start` or a time, to give results for the events that the stream has kept too
        #[arg(long, value_name = "WHERE", default_value = "now", conflicts_with = "batch", value_parser = StartingPoint::parse_for_new_query)]
        from: StartingPoint,
        /// Under ISTREAM, begin with the matches that are in the windows already
        #[arg(long, conflicts_with = "from")]
        include_existing: bool,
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
    /// Print a query's current result
    Result {
        name: String,
        #[command(flatten)]
        output: OutputFlags,
    },
    /// Print the results of a query, or of all whose names have a prefix
    Watch(Watch),
    /// Push the results of a query, or of all whose names have a prefix, to a callback or to RabbitMQ, and print the observer's id
    Observe(Box<super::connector::Observe>),
}

impl Query {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            Action::Add {
                batch: Some(file),
                include_existing,
                ..
            } => Batch::read(&file)?.register(&client, include_existing).await?,
            Action::Add {
                name,
                query,
                graph,
                from,
                include_existing,
                ..
            } => {
                let query = checked(&client, query.unwrap_or_default(), &graph).await?;
                add(&client, name.unwrap_or_default(), query, &from, include_existing).await?;
            }
            Action::List { prefix, json } => list(&client, prefix.trim_end_matches('*'), json).await?,
            Action::Show { name, json } => show(&client, &name, json).await?,
            Action::Explain { name } => listing::print([client.explain(&name).await?])?,
            Action::Replace { name, query, graph } => {
                let queries = vec![QueryDefinition {
                    name,
                    text: checked(&client, query, &graph).await?.text,
                }];
                warn(client.replace_with(ReplaceRequest { queries }).await?.warnings);
            }
            Action::Pause(names) => names.each(&client, async |names| client.pause(names).await).await?,
            Action::Resume(names) => names.each(&client, async |names| resume(&client, names).await).await?,
            Action::Remove(names) => names.each(&client, async |names| client.remove(names).await).await?,
            Action::Observe(observe) => observe.run(&client).await?,
            Action::Result { name, output } => print_result(&client, &name, output).await?,
            Action::Watch(watch) => watch.run(&self.server.patient_client()?).await?,
        }
        Ok(())
    }
}

async fn add(
    client: &Client,
    name: String,
    query: QueryText,
    from: &StartingPoint,
    include_existing: bool,
) -> anyhow::Result<()> {
    let request = RegisterRequest {
        start: from.start().into(),
        from_time: from.time(client, Some(&query.streams[0])).await?,
        queries: vec![QueryDefinition { name, text: query.text }],
        base_url: String::new(),
        include_existing,
    };
    warn(client.register_with(request).await?.warnings);
    Ok(())
}

/// A query that fits its stream. The cluster checks too, but cannot name the user's file.
pub(super) async fn checked(client: &Client, argument: String, flags: &GraphFlags) -> anyhow::Result<QueryText> {
    let mut query = QueryText::read_all(&[argument], flags)?.remove(0);
    // A user is not shown what is not granted, so only the cluster can tell that from what is missing.
    let reads_statics = query.graph.as_ref().is_some_and(|plan| !plan.statics().is_empty());
    if reads_statics && !client.status().await?.user.is_empty() {
        return Ok(query);
    }
    if names_columns(&query.text) {
        let (streams, tables) = tokio::try_join!(client.streams(), client.tables())?;
        query.fit(|text| fit_to_cluster(text, &streams, &tables, &put_table_remedy))?;
    }
    if reads_statics && let Some(plan) = &query.graph {
        let graphs = client.graphs().await?;
        let exists = |iri: &str| graphs.iter().any(|graph| graph.iri == iri);
        plan.check_graphs(exists, |iri| format!("first run `gridtide graph put {iri} FILE`"))
            .map_err(|error| query.refuse(error))?;
    }
    let settings = client.stream_settings(&query.streams[0]).await?;
    query.plan(&(&settings).into())?;
    Ok(query)
}

async fn print_result(client: &Client, name: &str, output: OutputFlags) -> anyhow::Result<()> {
    let mut screen = Screen::default();
    let mut sink = output.only_final().sink(&mut screen)?;
    let mut current = Current::default();
    let mut subscription = Follower::new(client.subscribe(Current::request(name)), client, sink.as_ref());
    while let Some(response) = subscription.next().await? {
        warn(Some(response.gap.clone()).filter(|gap| !gap.is_empty()));
        current
            .take(&response, subscription.atlas(), sink.as_mut())
            .context("cannot write the result")?;
    }
    let has_result = current.finish(sink.as_mut()).context("cannot write the result")?;
    anyhow::ensure!(has_result, "query {name} is paused, and so has no current result");
    screen.finish().context("cannot write the result")
}

async fn show(client: &Client, name: &str, as_json: bool) -> anyhow::Result<()> {
    let query = client.query(name).await?;
    let mut described = query_json(&query);
    if as_json {
        described["warnings"] = query.warnings.into();
        return Ok(listing::print_json(&described)?);
    }
    listing::show(&described, false)?;
    Ok(listing::print(
        query
            .warnings
            .iter()
            .map(|warning| format!("warning: {}", listing::one_line(warning))),
    )?)
}

async fn resume(client: &Client, names: &[String]) -> Result<(), gridtide_client::Error> {
    warn(
        client
            .resume_with(ResumeRequest { names: names.to_vec() })
            .await?
            .warnings,
    );
    Ok(())
}

async fn list(client: &Client, prefix: &str, as_json: bool) -> anyhow::Result<()> {
    let mut pages = client.query_pages(prefix);
    let mut rows = Vec::new();
    if !as_json {
        while let Some(page) = pages.next().await? {
            rows.extend(page.iter().map(query_row));
        }
        return Ok(listing::print(query_table(&rows))?);
    }
    let mut page = pages.next().await?;
    let mut json = serde_json::Serializer::pretty(io::BufWriter::new(io::stdout()));
    let mut array = json.serialize_seq(None).map_err(io::Error::from)?;
    while let Some(queries) = page {
        queries
            .iter()
            .try_for_each(|query| array.serialize_element(&query_json(query)))
            .map_err(io::Error::from)?;
        page = pages.next().await?;
    }
    array.end().map_err(io::Error::from)?;
    let mut out = json.into_inner();
    Ok(writeln!(out).and_then(|()| out.flush())?)
}

impl Names {
    /// Gives `change` as many of them at a time as one call takes.
    async fn each(
        self,
        client: &Client,
        change: impl AsyncFn(&[String]) -> Result<(), gridtide_client::Error>,
    ) -> anyhow::Result<()> {
        let mut names = Vec::new();
        for name in self.names {
            let Some(prefix) = name.strip_suffix('*') else {
                names.push(name);
                continue;
            };
            let mut pages = client.query_pages(prefix);
            let before = names.len();
            while let Some(page) = pages.next().await? {
                // A tied query goes with its subscription, perhaps at any moment.
                let is_meant = |name: &String| !name.starts_with('*') || !prefix.is_empty();
                names.extend(page.into_iter().map(|query| query.name).filter(is_meant));
            }
            anyhow::ensure!(names.len() > before, "no query's name starts with {prefix:?}");
        }
        names.sort_unstable();
        names.dedup();
        for part in names.chunks(MAX_QUERIES_PER_CALL) {
            change(part).await?;
        }
        Ok(())
    }
}
