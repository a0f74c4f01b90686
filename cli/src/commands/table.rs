//! `table`.

use crate::Usage;
use crate::flags::{ServerFlags, input_of};
use crate::listing;
use crate::screen::{say, warn};
use crate::upload::{PART_BYTES, new_upload_id};
use gridtide_cells::table::{GEOMETRY, StaticTable, TableSchema};
use gridtide_client::Client;
use gridtide_display::described::table_json;
use gridtide_display::{fetch_table, schema_of};
use gridtide_formats::input::{TableFile, read_table};
use gridtide_formats::output::{Excerpt, align, table_as_geojson, without_controls};
use gridtide_language::check_table_name;
use gridtide_model::{StreamColumn, StreamColumns, same_name};
use gridtide_proto::MAX_TABLE_REQUEST_BYTES;
use gridtide_proto::v1::{self, PutTablePartRequest, PutTableRequest};
use indicatif::HumanCount;
use prost::Message;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A coordinator unpacks a whole part to check it, and a piece then takes about 1 MiB.
const MAX_PIECES_IN_A_PART: usize = 32;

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

/// Reads a table's file, and says what is doubtful about it. `given` are the columns of `--columns`, and `existing` those of
/// the table that its rows are added to.
pub(super) fn read_file(file: &Path, given: &[StreamColumn], existing: &[StreamColumn]) -> anyhow::Result<TableFile> {
    let input = input_of(file);
    let mut read = read_table(&input, &known_columns(given, existing)?)?;
    for name in &read.absent {
        if read.table.rows > 0 && given.iter().any(|column| same_name(&column.name, name)) {
            let warning = format!("it has no column {name}, which --columns names, so that is empty");
            read.warnings.push(warning);
        }
    }
    warn(read.warnings.iter().map(|warning| format!("{input}: {warning}")));
    Ok(read)
}

/// The columns that a file is read with. Added rows cannot change the type of a column.
fn known_columns(given: &[StreamColumn], existing: &[StreamColumn]) -> Result<Vec<StreamColumn>, Usage> {
    let mut known = existing.to_vec();
    for column in given {
        let Some(same) = known.iter_mut().find(|other| same_name(&other.name, &column.name)) else {
            known.push(column.clone());
            continue;
        };
        if let Some(kind) = column.kind
            && let Err(other) = same.take_type(kind)
        {
            return Err(Usage(format!(
                "--columns: the table's column {} is {other}; to change that, put the whole table again",
                same.name
            )));
        }
    }
    Ok(known)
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

async fn put(client: &Client, name: String, file: &Path, append: bool, given: ColumnList) -> anyhow::Result<()> {
    let tables = if append { client.tables().await? } else { Vec::new() };
    let added_to = tables.iter().find(|table| table.name == name).map(schema_of);
    let existing = added_to.as_ref().map(|schema| schema.columns.as_slice());
    let read = read_file(file, &given, existing.unwrap_or_default())?;
    if let Some(schema) = &added_to {
        let input = input_of(file);
        warn(
            differences(schema, &read)
                .iter()
                .map(|warning| format!("{input}: {warning}")),
        );
    }
    let rows = read.table;
    let table = if append {
        add_rows(client, name, &rows, file).await?
    } else {
        replace_rows(client, name, &rows).await?
    };
    let noun = if table.rows == 1 { "row" } else { "rows" };
    say(format_args!("{}: {} {noun}", table.name, HumanCount(table.rows)));
    Ok(())
}

/// Where the rows that are to be added have other columns than their table.
fn differences(table: &TableSchema, added: &TableFile) -> Vec<String> {
    if added.table.rows == 0 {
        return Vec::new();
    }
    let is_in_table = |name: &&str| table.columns.iter().any(|column| same_name(&column.name, name));
    let mut lacking: Vec<&str> = added.absent.iter().map(String::as_str).filter(is_in_table).collect();
    if table.has_shapes && added.table.shapes.is_none() {
        lacking.push(GEOMETRY);
    }
    let names = added.table.columns.iter().map(|column| column.heading.name.as_str());
    let new: Vec<&str> = names.filter(|name| !is_in_table(name)).collect();

    let mut warnings = Vec::new();
    if !lacking.is_empty() {
        warnings.push(format!("its rows get no value in the table's {}", lacking.join(", ")));
    }
    if !new.is_empty() {
        warnings.push(format!(
            "the table's earlier rows get no value in its {}",
            new.join(", ")
        ));
    }
    warnings
}

/// The table stays as it was until the last part has arrived.
async fn replace_rows(client: &Client, name: String, rows: &StaticTable) -> anyhow::Result<v1::Table> {
    let mut part = PutTablePartRequest {
        name,
        upload: new_upload_id(),
        ..PutTablePartRequest::default()
    };
    for piece in rows.pieces() {
        if part.encoded_len() > PART_BYTES || part.pieces.len() == MAX_PIECES_IN_A_PART {
            client.put_table_part(part.clone()).await?;
            part.number += 1;
            part.pieces.clear();
        }
        part.pieces.push(piece.into());
    }
    part.is_last = true;
    Ok(client.put_table_part(part).await?)
}

async fn add_rows(client: &Client, name: String, rows: &StaticTable, file: &Path) -> anyhow::Result<v1::Table> {
    let request = PutTableRequest {
        name,
        pieces: rows.pieces().map(Into::into).collect(),
        append: true,
        ..PutTableRequest::default()
    };
    let bytes = request.encoded_len();
    anyhow::ensure!(
        bytes <= MAX_TABLE_REQUEST_BYTES,
        "{} takes {bytes} bytes compressed, and {MAX_TABLE_REQUEST_BYTES} can be added at once; split it, and add each file",
        file.display()
    );
    Ok(client.put_table_with(request).await?.table.unwrap_or_default())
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
