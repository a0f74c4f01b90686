//! How results are printed, and which of them.

use super::csv_field::CsvText;
use super::geojson::{Detail, Features};
use gridtide_model::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    Jsonl,
    Csv(CsvText),
    Debs,
    Geojson(Features, Detail),
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Format::Table => "txt",
            Format::Jsonl => "jsonl",
            Format::Csv(_) | Format::Debs => "csv",
            Format::Geojson(Features::Collected, _) => "geojson",
            Format::Geojson(Features::OnLines, _) => "geojsonl",
        }
    }
}

/// Which results are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    All,
    Final,
    /// The last of each period of event time.
    Every(Millis),
}
