//! `table`.

use crate::flags::{ServerFlags, input_of};
use crate::listing;
use crate::screen::{say, warn};
use anyhow::anyhow;
use gridtide_client::Client;
use gridtide_display::described::table_json;
use gridtide_display::{fetch_table, schema_of};
use gridtide_formats::input::read_table;
use gridtide_formats::output::{Excerpt, align, table_as_geojson, without_controls};
use gridtide_language::check_table_name;
use gridtide_model::{StreamColumn, StreamColumns};
use gridtide_proto::MAX_TABLE_REQUEST_BYTES;
use gridtide_proto::v1::{self, PackedTable, PutTableRequest};
use gridtide_rdf::statics::GraphVersion;
use indicatif::HumanCount;
use prost::Message;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Table {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

/// Under this name, clap takes the list for one value.
type ColumnList = Vec<StreamColumn>;

#[derive(clap::Subcommand)]
enum Action {
    /// Make a table, or replace its rows
    Put {
        /// What queries call it
        #[arg(value_parser = table_name)]
        name: String,
        /// GeoJSON, CSV or Parquet; `-` is standard input
        file: PathBuf,
        /// Add the rows to those that the table has
        #[arg(long)]
        append: bool,
        /// The types of some columns, as in 'zip text, size number'; the others' are inferred
        #[arg(long, value_name = "NAME TYPE, …", value_parser = StreamColumns::parse_list)]
        columns: Option<ColumnList>,
    },
    /// List the tables
    List {
        #[arg(long)]
        json: bool,
    },
    /// Write a table as GeoJSON
    Get { name: String },
    /// Delete a table that no query or stream reads
    Remove { name: String },
}

pub(super) fn table_name(text: &str) -> Result<String, String> {
    check_table_name(text).map(|()| text.to_owned())
}

/// Reads a table's file, and says what is doubtful about it.
pub(super) fn read_version(file: &Path, known: &[StreamColumn]) -> anyhow::Result<GraphVersion> {
    let input = input_of(file);
    let read = read_table(&input, known)?;
    warn(read.warnings.iter().map(|warning| format!("{input}: {warning}")));
    read.version().map_err(|problem| anyhow!("{input}: {problem}"))
}

impl Table {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            Action::Put {
                name,
                file,
                append,
                columns,
            } => put(&client, name, &file, append, columns.unwrap_or_default()).await?,
            Action::List { json: true } => {
                listing::print_json(&client.tables().await?.iter().map(table_json).collect())?
            }
            Action::List { json: false } => {
                let rows: Vec<_> = client.tables().await?.iter().map(describe).collect();
                let is_figure = |column: usize| column == 1 || column == 2;
                listing::print(align(&["table", "rows", "bytes", "columns"], &rows, is_figure))?;
            }
            Action::Get { name } => {
                let Some((_, table)) = fetch_table(&client, &name, 0).await? else {
                    anyhow::bail!("there is no table {name}; `gridtide table list` shows them");
                };
                io::stdout().write_all(&table_as_geojson(table, Excerpt::default()))?;
            }
            Action::Remove { name } => client.remove_table(&name).await?,
        }
        Ok(())
    }
}

async fn put(client: &Client, name: String, file: &Path, append: bool, mut known: ColumnList) -> anyhow::Result<()> {
    if append && let Some(table) = client.tables().await?.iter().find(|table| table.name == name) {
        let schema = schema_of(table);
        known.retain(|column| schema.column(&column.name).is_none());
        known.extend(schema.columns);
    }
    let version = read_version(file, &known)?;
    let request = PutTableRequest {
        name,
        packed: Some(PackedTable {
            rows: version.triples,
            columns: version.added,
        }),
        append,
        ..PutTableRequest::default()
    };
    let bytes = request.encoded_len();
    anyhow::ensure!(
        bytes <= MAX_TABLE_REQUEST_BYTES,
        "{} takes {bytes} bytes compressed, and the limit is {MAX_TABLE_REQUEST_BYTES}; split it into several tables",
        file.display()
    );
    let table = client.put_table_with(request).await?.table.unwrap_or_default();
    let noun = if table.rows == 1 { "row" } else { "rows" };
    say(format_args!("{}: {} {noun}", table.name, HumanCount(table.rows)));
    Ok(())
}

fn describe(table: &v1::Table) -> Vec<String> {
    let names = table.columns.iter().map(|column| column.name.as_str());
    let columns: Vec<&str> = names.chain(table.has_shapes.then_some("geometry")).collect();
    vec![
        table.name.clone(),
        HumanCount(table.rows).to_string(),
        HumanCount(table.bytes).to_string(),
        without_controls(&columns.join(", ")),
    ]
}
