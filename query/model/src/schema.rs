//! The names and types of the columns that events have besides their time.

use crate::{Millis, Number, ValueType};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Stands for NULL in a column of integers.
pub const MISSING: i64 = i64::MIN;

/// Stands for NULL in a column of [`ColumnType::Number`].
pub(crate) const MISSING_NUMBER: i128 = i128::MIN;

/// How a column of a batch holds its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// A number of a trip, held as an integer.
    Fixed {
        /// How many decimal places the integer stands for.
        decimals: u8,
    },
    /// Milliseconds since 1970 in UTC, held as an integer.
    Timestamp,
    /// Held as the integer 0 or 1.
    Boolean,
    /// A text of a trip: a [`crate::Label`]. The empty one stands for NULL.
    Label,
    /// Any other text, which may be empty.
    Text,
    /// Any other number: a [`crate::Decimal`].
    Number,
}

/// The three kinds of array that a batch has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Storage {
    Integers,
    Texts,
    Numbers,
}

impl ColumnType {
    /// The most decimal places of a number.
    pub const MAX_DECIMALS: u8 = 9;
    /// The longest value of a [`ColumnType::Text`], in bytes.
    pub const MAX_TEXT_BYTES: usize = 65_535;

    /// The integers that a column of this type may hold, besides [`MISSING`]. A number stays exact in a double.
    pub const fn range(self) -> RangeInclusive<i64> {
        match self {
            ColumnType::Timestamp => Millis::EARLIEST.0..=Millis::LATEST.0,
            ColumnType::Boolean => 0..=1,
            _ => -99_999_999_999_999..=99_999_999_999_999,
        }
    }

    /// The type as users know it.
    pub const fn value_type(self) -> ValueType {
        match self {
            ColumnType::Fixed { .. } | ColumnType::Number => ValueType::Number,
            ColumnType::Label | ColumnType::Text => ValueType::Text,
            ColumnType::Timestamp => ValueType::Timestamp,
            ColumnType::Boolean => ValueType::Boolean,
        }
    }

    pub(crate) const fn storage(self) -> Storage {
        match self {
            ColumnType::Fixed { .. } | ColumnType::Timestamp | ColumnType::Boolean => Storage::Integers,
            ColumnType::Label | ColumnType::Text => Storage::Texts,
            ColumnType::Number => Storage::Numbers,
        }
    }

    /// Whether only trips have columns of this type.
    pub(crate) const fn marks_trips(self) -> bool {
        matches!(self, ColumnType::Fixed { .. } | ColumnType::Label)
    }
}

impl From<ValueType> for ColumnType {
    fn from(kind: ValueType) -> ColumnType {
        match kind {
            ValueType::Number => ColumnType::Number,
            ValueType::Text => ColumnType::Text,
            ValueType::Boolean => ColumnType::Boolean,
            ValueType::Timestamp => ColumnType::Timestamp,
        }
    }
}

/// One column of a schema. Two columns are the same if both their names and their types are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// At most [`Column::MAX_NAME_BYTES`] long.
    pub name: String,
    /// What the column holds.
    pub kind: ColumnType,
}

impl Column {
    /// The longest name of a column.
    pub const MAX_NAME_BYTES: usize = 255;

    /// Whether the column is one of a trip's, and not one that a user's input has brought.
    pub fn is_of_trips(&self) -> bool {
        self.kind.marks_trips() || self.kind == ColumnType::Timestamp && self.name == Number::PickupTime.name()
    }
}

/// The columns of some events. A copy shares them, and so costs little.
///
/// The columns of each kind of storage are numbered apart, each from 0.
#[derive(Clone, Debug, Default, Eq)]
pub struct Schema {
    /// In order of their [`Storage`].
    columns: Arc<[Column]>,
    /// Where the columns of integers end in `columns`, and where those of text do.
    integers_end: u32,
    texts_end: u32,
    has_user_columns: bool,
}

impl Schema {
    /// The most columns of a schema.
    pub const MAX_COLUMNS: usize = 1024;

    /// A schema of these columns. One that is given twice counts once.
    pub fn new(given: impl IntoIterator<Item = Column>) -> Schema {
        let mut columns: Vec<Column> = Vec::new();
        for column in given {
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        columns.sort_by_key(|column| column.kind.storage());
        let end_of = |storage: Storage| columns.partition_point(|column| column.kind.storage() <= storage) as u32;
        Schema {
            integers_end: end_of(Storage::Integers),
            texts_end: end_of(Storage::Texts),
            has_user_columns: !columns.iter().all(Column::is_of_trips),
            columns: columns.into(),
        }
    }

    /// Every column: those of integers, then those of text, and then those of numbers.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The columns that are held as integers.
    pub fn integer_columns(&self) -> &[Column] {
        &self.columns[..self.integers_end as usize]
    }

    /// The columns of text.
    pub fn text_columns(&self) -> &[Column] {
        &self.columns[self.integers_end as usize..self.texts_end as usize]
    }

    /// The columns of [`ColumnType::Number`].
    pub fn number_columns(&self) -> &[Column] {
        &self.columns[self.texts_end as usize..]
    }

    pub(crate) fn columns_in(&self, storage: Storage) -> &[Column] {
        match storage {
            Storage::Integers => self.integer_columns(),
            Storage::Texts => self.text_columns(),
            Storage::Numbers => self.number_columns(),
        }
    }

    /// Whether any column is not one of a trip's.
    #[inline]
    pub fn has_user_columns(&self) -> bool {
        self.has_user_columns
    }

    /// Whether any column is of a type that only trips have.
    pub fn has_trips(&self) -> bool {
        self.columns.iter().any(|column| column.kind.marks_trips())
    }

    /// Whether this schema has every column of `other`.
    pub fn covers(&self, other: &Schema) -> bool {
        self == other || other.columns.iter().all(|column| self.columns.contains(column))
    }

    /// The columns of both schemas. If one covers the other, it is that one.
    pub fn union(&self, other: &Schema) -> Schema {
        if self.covers(other) {
            self.clone()
        } else if other.covers(self) {
            other.clone()
        } else {
            Schema::new(self.columns.iter().chain(other.columns()).cloned())
        }
    }
}

impl PartialEq for Schema {
    /// Nearly all comparisons are between copies of one schema, which the first test settles.
    #[inline]
    fn eq(&self, other: &Schema) -> bool {
        Arc::ptr_eq(&self.columns, &other.columns) || self.columns == other.columns
    }
}

/// The number of `column` among `columns`, if it is there.
pub(crate) fn number_of(column: &Column, columns: &[Column]) -> Option<usize> {
    columns.iter().position(|other| other == column)
}
