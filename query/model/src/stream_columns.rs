//! A stream's columns, as its users name and type them.
//!
//! Columns are only ever added, and a type that is known never changes. So a batch that fitted its stream once fits
//! it for good.

use crate::{Column, Number, Schema, Trip};
use std::fmt;
use std::str::FromStr;

/// The type of a column or of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueType {
    /// Exact to nine decimals, and below 10^18.
    Number,
    /// UTF-8.
    Text,
    /// True or false.
    Boolean,
    /// An instant, to the millisecond.
    Timestamp,
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ValueType::Number => "number",
            ValueType::Text => "text",
            ValueType::Boolean => "boolean",
            ValueType::Timestamp => "timestamp",
        })
    }
}

/// Reads a type's own name, or what databases call it.
impl FromStr for ValueType {
    type Err = String;

    fn from_str(name: &str) -> Result<ValueType, String> {
        match name.to_ascii_lowercase().as_str() {
            "number" | "numeric" | "decimal" | "int" | "integer" | "bigint" | "float" | "double" | "real" => {
                Ok(ValueType::Number)
            }
            "text" | "varchar" | "string" => Ok(ValueType::Text),
            "boolean" | "bool" => Ok(ValueType::Boolean),
            "timestamp" | "timestamptz" | "datetime" => Ok(ValueType::Timestamp),
            _ => Err(format!(
                "`{name}` is not a type; the types are number, text, boolean and timestamp"
            )),
        }
    }
}

/// Whether two names of columns are the same, which they are in any case.
pub fn same_name(one: &str, other: &str) -> bool {
    if one.is_ascii() && other.is_ascii() {
        return one.eq_ignore_ascii_case(other);
    }
    one.to_lowercase() == other.to_lowercase()
}

/// One column of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamColumn {
    /// As it was first spelled.
    pub name: String,
    /// None while the column has had only NULLs.
    pub kind: Option<ValueType>,
}

impl StreamColumn {
    /// Gives the column this type. If it already has another, it keeps that, and the error is that type.
    pub fn take_type(&mut self, kind: ValueType) -> Result<(), ValueType> {
        let known = *self.kind.get_or_insert(kind);
        if known == kind { Ok(()) } else { Err(known) }
    }
}

/// What a stream knows of its columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamColumns {
    /// In order of their first appearance. In a stream of trips, those that come along with a trip's own.
    pub list: Vec<StreamColumn>,
    /// The column that has an event's time.
    pub time: Option<String>,
    /// Whether input is read by its own columns, even if it could be read as trips.
    pub is_own: bool,
}

impl StreamColumns {
    /// The most columns of a stream. With a trip's, they fit a [`Schema`].
    pub const MAX: usize = 1000;

    /// Reads `NAME TYPE, …`. A name may have spaces, and may stand in double quotes.
    pub fn parse_list(text: &str) -> Result<Vec<StreamColumn>, String> {
        let mut is_quoted = false;
        let is_separator = |character: char| {
            is_quoted ^= character == '"';
            character == ',' && !is_quoted
        };
        let mut columns = StreamColumns::default();
        for item in text.split(is_separator).map(str::trim).filter(|item| !item.is_empty()) {
            let Some((name, kind)) = item.rsplit_once(char::is_whitespace) else {
                return Err(format!("`{item}` needs a type: number, text, boolean or timestamp"));
            };
            let name = name.trim().trim_matches('"');
            let index = columns.add(name, None)?;
            let kind = kind.parse()?;
            if let Err(first) = columns.list[index].take_type(kind) {
                return Err(format!("the column {name:?} is given twice, as {first} and as {kind}"));
            }
        }
        Ok(columns.list)
    }

    /// The index in `list` of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.list.iter().position(|column| same_name(&column.name, name))
    }

    /// The index in `list` of the time column.
    pub fn time_position(&self) -> Option<usize> {
        self.position(self.time.as_ref()?)
    }

    /// Adds a column, or gives a known one its type. Returns its index in `list`.
    pub fn add(&mut self, name: &str, kind: Option<ValueType>) -> Result<usize, String> {
        let Some(index) = self.position(name) else {
            self.check_room_for(name)?;
            self.list.push(StreamColumn {
                name: name.to_owned(),
                kind,
            });
            return Ok(self.list.len() - 1);
        };
        if let Some(kind) = kind
            && let Err(known) = self.list[index].take_type(kind)
        {
            return Err(format!(
                "the column {name:?} is of type {known}, and cannot become {kind}; only a new stream can give it another type"
            ));
        }
        Ok(index)
    }

    /// Refuses a name that could not be added as a new column.
    pub fn check_room_for(&self, name: &str) -> Result<(), String> {
        if name.is_empty() || name.len() > Column::MAX_NAME_BYTES {
            let start: String = name.chars().take(40).collect();
            return Err(format!(
                "a column's name has 1 to {} bytes, unlike {start:?}",
                Column::MAX_NAME_BYTES
            ));
        }
        if self.list.len() >= StreamColumns::MAX {
            return Err(format!(
                "a stream has at most {} columns, so {name:?} cannot be added",
                StreamColumns::MAX
            ));
        }
        Ok(())
    }

    /// Takes on what `other` says. The time column is `other`'s, if that names one.
    pub fn merge(&mut self, other: &StreamColumns) -> Result<(), String> {
        for column in &other.list {
            self.add(&column.name, column.kind)?;
        }
        if let Some(time) = &other.time {
            let index = self.add(time, Some(ValueType::Timestamp))?;
            self.time = Some(self.list[index].name.clone());
        }
        self.is_own |= other.is_own || other.time.is_some();
        Ok(())
    }

    /// Takes on the columns of a batch.
    pub fn merge_schema(&mut self, schema: &Schema) -> Result<(), String> {
        for column in schema.columns() {
            if schema.has_trips() && column.is_of_trips() {
                if !Trip::schema().columns().contains(column) {
                    return Err(format!("{:?} has a type that only a trip's columns have", column.name));
                }
                continue;
            }
            let index = self.add(&column.name, Some(column.kind.value_type()))?;
            let spelled = &self.list[index].name;
            if *spelled != column.name {
                return Err(format!("the stream spells the column {:?} as {spelled:?}", column.name));
            }
        }
        Ok(())
    }

    /// A column of a batch that is neither a trip's nor one of these.
    pub fn first_unknown<'a>(&self, schema: &'a Schema) -> Option<&'a Column> {
        if schema == Trip::schema() {
            return None;
        }
        let is_known = |column: &Column| {
            let is_same = |own: &StreamColumn| own.name == column.name && own.kind.map(Into::into) == Some(column.kind);
            self.list.iter().any(is_same) || Trip::schema().columns().contains(column)
        };
        schema.columns().iter().find(|column| !is_known(column))
    }

    /// Makes the only timestamp column the time column, unless there is one. An error says why none can be chosen,
    /// and that the user can choose by `setting`.
    pub fn choose_time(&mut self, setting: &str) -> Result<(), String> {
        if self.time.is_some() {
            return Ok(());
        }
        let timestamps = self
            .list
            .iter()
            .filter(|column| column.kind == Some(ValueType::Timestamp));
        let names: Vec<&str> = timestamps.map(|column| column.name.as_str()).collect();
        match names[..] {
            [] => Err(format!(
                "no column holds a date and time; name the events' time with {setting}"
            )),
            [only] => {
                self.time = Some(only.to_owned());
                Ok(())
            }
            _ => Err(format!(
                "several columns hold a date and time: {}; choose the events' time with {setting}",
                names.join(", ")
            )),
        }
    }

    /// Every column that a query can name.
    pub fn visible(&self) -> Vec<StreamColumn> {
        if self.is_own {
            return self.list.clone();
        }
        let column = |name: &str, kind: ValueType| StreamColumn {
            name: name.to_owned(),
            kind: Some(kind),
        };
        let of_trips = Trip::schema().columns().iter();
        let mut all: Vec<StreamColumn> = of_trips.map(|own| column(&own.name, own.kind.value_type())).collect();
        all.insert(1, column(Number::DropoffTime.name(), ValueType::Timestamp));
        all.extend_from_slice(&self.list);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_added_in_any_case_and_keep_their_types() {
        let list = StreamColumns::parse_list(" at TIMESTAMP, \"Zip, code\" varchar , Order ID int,").unwrap();
        let names: Vec<&str> = list.iter().map(|column| column.name.as_str()).collect();
        assert_eq!(names, ["at", "Zip, code", "Order ID"]);

        let mut columns = StreamColumns {
            list,
            ..StreamColumns::default()
        };
        assert_eq!(columns.add("ÉTAT", None), Ok(3));
        assert_eq!(columns.add("état", Some(ValueType::Text)), Ok(3));
        assert!(
            columns
                .add("order id", Some(ValueType::Text))
                .unwrap_err()
                .contains("is of type number")
        );
        columns.choose_time("a flag").unwrap();
        assert_eq!(columns.time_position(), Some(0));
        assert!(StreamColumns::parse_list("zip").unwrap_err().contains("needs a type"));
    }
}
