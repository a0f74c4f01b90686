//! The setting that gives a stream of zones its names and shapes.

use crate::check_table_name;
use crate::sql::unknown_in_table;
use gridtide_cells::table::TableSchema;
use gridtide_model::ValueType;

/// What a column of names is called, the likeliest first.
const NAME_WORDS: [&str; 4] = ["name", "zone", "label", "title"];

/// `TABLE.COLUMN`, or `TABLE.COLUMN:NAMES`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZoneTable {
    pub table: String,
    /// The column that has the zones' ids.
    pub ids: String,
    /// The column that has their names, if the setting says.
    names: Option<String>,
}

impl ZoneTable {
    /// None for the empty setting.
    pub fn parse(setting: &str) -> Result<Option<ZoneTable>, String> {
        if setting.is_empty() {
            return Ok(None);
        }
        let parts = setting.split_once('.').filter(|(_, columns)| !columns.is_empty());
        let (table, columns) = parts.ok_or("give a table and its column of ids, as in zones.LocationID")?;
        check_table_name(table)?;
        let (ids, names) = match columns.split_once(':') {
            Some((ids, names)) => (ids, Some(names.to_owned())),
            None => (columns, None),
        };
        Ok(Some(ZoneTable {
            table: table.to_owned(),
            ids: ids.to_owned(),
            names,
        }))
    }

    /// Refuses a table that lacks a column of the setting.
    pub fn check(&self, table: &TableSchema) -> Result<(), String> {
        match [&self.ids]
            .into_iter()
            .chain(&self.names)
            .find(|column| !table.offers(column))
        {
            Some(column) => Err(unknown_in_table(&self.table, table, column)),
            None => Ok(()),
        }
    }

    /// The column that has the zones' names. None if the table has no text.
    pub fn names<'a>(&'a self, table: &'a TableSchema) -> Option<&'a str> {
        self.names.as_deref().or_else(|| column_of_names(table))
    }
}

/// The column of text that is likeliest to name a table's rows.
pub fn column_of_names(table: &TableSchema) -> Option<&str> {
    let texts = table
        .columns
        .iter()
        .filter(|column| column.kind == Some(ValueType::Text));
    let rank = |name: &&str| {
        let name = name.to_lowercase();
        let is_word = NAME_WORDS.iter().position(|word| name == *word);
        let has_word = NAME_WORDS.iter().position(|word| name.contains(word));
        [is_word, has_word].map(|place| place.unwrap_or(usize::MAX))
    };
    texts.map(|column| column.name.as_str()).min_by_key(rank)
}
