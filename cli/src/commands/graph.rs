//! `graph`.

use crate::flags::{CsvFlags, ServerFlags, graph_iri, input_of, text_or_file};
use crate::screen::say;
use crate::upload::{PART_BYTES, new_upload_id};
use crate::{Usage, listing};
use gridtide_display::table_of;
use gridtide_formats::input::read_static_graph;
use gridtide_formats::output::{Format, GraphSubject, align};
use gridtide_language::graph::{Dataset, parse_static_query, parse_update_over};
use gridtide_proto::MAX_REQUEST_BYTES;
use gridtide_proto::v1::{PutGraphPartRequest, QueryGraphsRequest, UpdateGraphsRequest};
use indicatif::HumanCount;
use serde_json::json;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Graph {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AnswerFormat {
    Table,
    /// One JSON object, with `rows` or `boolean`
    Jsonl,
    Csv,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a static graph, or replace its triples
    Put {
        /// What queries call it in FROM; nothing is fetched from there
        #[arg(value_parser = graph_iri)]
        iri: String,
        /// Turtle, N-Triples, RDF/XML, JSON-LD, RDF/JSON, N-Quads or TriG; `-` is standard input
        file: PathBuf,
    },
    /// List the static graphs
    List {
        #[arg(long)]
        json: bool,
    },
    /// Answer a SPARQL query once; without FROM, over all static graphs
    Query {
        /// The query, or a file that holds it
        #[arg(value_name = "Q")]
        query: String,
        /// Make this graph part of the default graph, in place of the query's FROM; may be repeated
        #[arg(long = "default-graph-uri", value_name = "IRI", value_parser = graph_iri)]
        default_graph_uris: Vec<String>,
        /// Make this a named graph, in place of the query's FROM NAMED; may be repeated
        #[arg(long = "named-graph-uri", value_name = "IRI", value_parser = graph_iri)]
        named_graph_uris: Vec<String>,
        /// [default: table on a terminal, else jsonl]
        #[arg(long)]
        format: Option<AnswerFormat>,
        #[command(flatten)]
        csv: CsvFlags,
    },
    /// Apply a SPARQL Update, whole or not at all
    Update {
        /// The update, or a file that holds it
        update: String,
        /// Make this graph part of the default graph that the update matches and deletes from; may be repeated
        #[arg(long = "using-graph-uri", value_name = "IRI", value_parser = graph_iri)]
        using_graph_uris: Vec<String>,
        /// Make this a named graph that the update matches; may be repeated
        #[arg(long = "using-named-graph-uri", value_name = "IRI", value_parser = graph_iri)]
        using_named_graph_uris: Vec<String>,
    },
    /// Delete a static graph that no query reads
    Remove {
        #[arg(value_parser = graph_iri)]
        iri: String,
    },
}

/// The graph stays as it was until the last part has arrived.
async fn put(client: &gridtide_client::Client, iri: &str, file: &Path) -> anyhow::Result<gridtide_proto::v1::Graph> {
    let mut part = PutGraphPartRequest {
        iri: iri.to_owned(),
        upload: new_upload_id(),
        ..PutGraphPartRequest::default()
    };
    let mut bytes = 0;
    for piece in read_static_graph(iri, &input_of(file))? {
        let table = piece?.table;
        if table.len() + PART_BYTES > MAX_REQUEST_BYTES {
            anyhow::bail!(
                "{} has a triple that takes {} bytes, compressed, which no request holds",
                file.display(),
                table.len()
            );
        }
        if bytes + table.len() > PART_BYTES {
            client.put_graph_part(part.clone()).await?;
            part.number += 1;
            part.pieces.clear();
            bytes = 0;
        }
        bytes += table.len();
        part.pieces.push(table);
    }
    part.is_last = true;
    Ok(client.put_graph_part(part).await?)
}

impl Graph {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            Action::Put { iri, file } => {
                let graph = put(&client, &iri, &file).await?;
                say(format_args!("{iri}: {} triples", HumanCount(graph.triples)));
            }
            Action::List { json: true } => {
                let graphs = client.graphs().await?;
                listing::print_json(
                    &graphs
                        .iter()
                        .map(|graph| json!({"iri": graph.iri, "triples": graph.triples, "bytes": graph.bytes}))
                        .collect(),
                )?;
            }
            Action::List { json: false } => {
                let row = |graph: gridtide_proto::v1::Graph| {
                    vec![
                        graph.iri,
                        HumanCount(graph.triples).to_string(),
                        HumanCount(graph.bytes).to_string(),
                    ]
                };
                let rows: Vec<_> = client.graphs().await?.into_iter().map(row).collect();
                listing::print(align(&["graph", "triples", "bytes"], &rows, |column| column > 0))?;
            }
            Action::Query {
                query,
                default_graph_uris,
                named_graph_uris,
                format,
                csv,
            } => {
                let (text, source) = text_or_file(&query, false)?;
                parse_static_query(&text).map_err(|error| Usage(format!("{source}, {error}")))?;
                let request = QueryGraphsRequest {
                    query: text,
                    default_graph_uris,
                    named_graph_uris,
                };
                let answer = client.query_graphs_with(request).await?;
                let format = match format.unwrap_or(if io::stdout().is_terminal() {
                    AnswerFormat::Table
                } else {
                    AnswerFormat::Jsonl
                }) {
                    AnswerFormat::Table => Format::Table,
                    AnswerFormat::Jsonl => Format::Jsonl,
                    AnswerFormat::Csv => csv.format(),
                };
                let table = table_of(&answer.variables, &answer.solutions, answer.boolean);
                let mut out = Vec::new();
                GraphSubject {
                    variables: answer.variables,
                    is_ask: answer.boolean.is_some(),
                    is_triples: answer.is_triples,
                    ..GraphSubject::default()
                }
                .write_answer(&mut out, format, &table)?;
                io::stdout().write_all(&out)?;
            }
            Action::Update {
                update,
                using_graph_uris,
                using_named_graph_uris,
            } => {
                let (text, source) = text_or_file(&update, false)?;
                let dataset = Dataset::new(&using_graph_uris, &using_named_graph_uris).map_err(Usage)?;
                parse_update_over(&text, &dataset).map_err(|error| Usage(format!("{source}, {error}")))?;
                let request = UpdateGraphsRequest {
                    update: text,
                    using_graph_uris,
                    using_named_graph_uris,
                };
                let done = client.update_graphs_with(request).await?;
                say(format_args!(
                    "inserted {}, deleted {}",
                    HumanCount(done.inserted),
                    HumanCount(done.deleted)
                ));
            }
            Action::Remove { iri } => client.remove_graph(&iri).await?,
        }
        Ok(())
    }
}
