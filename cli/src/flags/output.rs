//! How results are shown.

use super::QueryText;
use crate::screen::Screen;
use anyhow::Context;
use gridtide_formats::output::{CsvText, Destination, Detail, Features, Format, ParquetFiles, Selection, Sink, Writer};
use gridtide_model::Millis;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// For people; live on a terminal
    Table,
    /// A JSON object for each result
    Jsonl,
    /// A line for each row of each result
    Csv,
    /// The DEBS 2015 Grand Challenge's
    Debs,
    /// A feature collection for each result
    Geojson,
    /// A line for each feature, which GDAL and QGIS open as one layer
    #[value(alias = "geojsonseq")]
    Geojsonl,
    /// A typed row for each row of each result, written at the end; needs --out
    Parquet,
}

#[derive(clap::Args)]
pub struct CsvFlags {
    /// In CSV, write text such as =1+1 as it is, without the apostrophe that keeps a spreadsheet from running it
    #[arg(long)]
    csv_raw: bool,
}

impl CsvFlags {
    pub fn format(&self) -> Format {
        Format::Csv(if self.csv_raw { CsvText::Raw } else { CsvText::Guarded })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// [default: table on a terminal, else jsonl]
    #[arg(long)]
    format: Option<FormatName>,
    /// Write each query's results to a file, DIR/1.jsonl or DIR/1.csv for the first, in place of standard output
    #[arg(long, value_name = "DIR", required_if_eq("format", "parquet"))]
    out: Option<PathBuf>,
    #[command(flatten)]
    csv: CsvFlags,
    /// Print only the last result
    #[arg(long = "final")]
    only_final: bool,
    /// Print only the last result of each D of event time
    #[arg(long, value_name = "D", value_parser = period, conflicts_with = "only_final")]
    every: Option<Millis>,
    /// Print the result of SQL or a graph query at every instant, even with no rows
    #[arg(long)]
    pub include_empty: bool,
}

impl OutputFlags {
    /// Refuses a format that the query's kind has not.
    pub fn check_fit_for(&self, query: &QueryText) -> Result<(), crate::Usage> {
        if matches!(self.format, Some(FormatName::Debs)) && !query.is_preset() {
            return Err(crate::Usage(
                "the format debs is for routes and areas; other queries have table, jsonl and csv, among others"
                    .to_owned(),
            ));
        }
        Ok(())
    }

    /// The same flags, for only the last result.
    pub fn only_final(self) -> OutputFlags {
        OutputFlags {
            only_final: true,
            ..self
        }
    }

    /// Refuses the format in which several queries' results could not be told apart.
    pub fn check_names_queries(&self) -> Result<(), crate::Usage> {
        match self.format {
            Some(FormatName::Debs) => Err(crate::Usage(
                "the debs format does not name its query; watch one at a time".to_owned(),
            )),
            _ => Ok(()),
        }
    }

    /// Whether a result may be waiting to be printed at the end.
    pub fn holds_results_back(&self) -> bool {
        self.only_final || self.every.is_some() || matches!(self.format, Some(FormatName::Parquet))
    }

    /// Where results go: to numbered files in the folder of `--out`, or else to standard output.
    pub fn sink(&self, screen: &mut Screen) -> anyhow::Result<Box<dyn Sink>> {
        let selection = if self.only_final {
            Selection::Final
        } else {
            self.every.map_or(Selection::All, Selection::Every)
        };
        let to_terminal = self.out.is_none() && io::stdout().is_terminal();
        let default = if to_terminal {
            FormatName::Table
        } else {
            FormatName::Jsonl
        };
        let format = match self.format.unwrap_or(default) {
            FormatName::Table => Format::Table,
            FormatName::Jsonl => Format::Jsonl,
            FormatName::Csv => self.csv.format(),
            FormatName::Debs => Format::Debs,
            FormatName::Geojson => Format::Geojson(Features::Collected, Detail::Shapes),
            FormatName::Geojsonl => Format::Geojson(Features::OnLines, Detail::Shapes),
            FormatName::Parquet => {
                let folder = self.out.clone().context("--format parquet needs --out DIR")?;
                let files = ParquetFiles::new(selection, move |query| create(&folder, query, "parquet"));
                return Ok(Box::new(files));
            }
        };
        if to_terminal && format == Format::Table && selection == Selection::All {
            return Ok(Box::new(screen.show_board()));
        }
        let destination = match self.out.clone() {
            None => Destination::Shared(screen.stdout()),
            Some(folder) => Destination::PerQuery(Box::new(move |query| {
                Ok(Box::new(create(&folder, query, format.extension())?))
            })),
        };
        Ok(Box::new(Writer::new(format, selection, destination)))
    }
}

/// Makes the file for the query with this number.
fn create(folder: &Path, query: usize, extension: &str) -> io::Result<File> {
    let path = folder.join(format!("{}.{extension}", query + 1));
    let file = fs::create_dir_all(folder).and_then(|()| File::create(&path));
    file.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

fn period(text: &str) -> Result<Millis, String> {
    super::millis(text).and_then(|length| {
        if length > Millis(0) {
            Ok(length)
        } else {
            Err("it must be longer than 0".to_owned())
        }
    })
}
