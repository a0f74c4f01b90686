//! Reads the values of one column, whatever its type, as the few kinds that a field can be made of.

use gridtide_model::{ColumnType, Millis};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

/// No event's value is longer than this. A dictionary can give one huge text to every row, so a longer one is not copied.
pub(super) const MAX_TEXT_BYTES: usize = ColumnType::MAX_TEXT_BYTES;

pub(super) enum Value {
    Null,
    Number(f64),
    /// `time` is a local time unless `is_utc` is set.
    Time {
        time: Millis,
        is_utc: bool,
    },
    /// A number that is spelled out, so that none of its digits is lost.
    Digits(Vec<u8>),
    Boolean(bool),
    Text(Vec<u8>),
    TooLong,
}

impl Value {
    fn spelled(value: impl ToString) -> Value {
        Value::Digits(value.to_string().into_bytes())
    }

    /// A float's shortest spelling is what was meant; as a double it would gain digits.
    fn of_float(value: f32) -> Value {
        if value.is_nan() {
            Value::Null
        } else {
            Value::spelled(value)
        }
    }

    /// What the value takes besides its own size.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Value::Text(text) | Value::Digits(text) => text.len(),
            _ => 0,
        }
    }

    fn of_double(value: f64) -> Value {
        if value.is_nan() {
            Value::Null
        } else {
            Value::Number(value)
        }
    }
}

#[derive(Clone, Copy)]
struct Timestamps {
    units_per_milli: i64,
    is_utc: bool,
}

/// What a column's schema says that its integers or its bytes stand for.
struct Annotation {
    timestamps: Option<Timestamps>,
    decimal_places: Option<i32>,
    converted: ConvertedType,
    is_uuid: bool,
}

impl Annotation {
    fn of(column: &ColumnDescPtr) -> Annotation {
        let is_decimal = column.converted_type() == ConvertedType::DECIMAL;
        Annotation {
            timestamps: timestamps_of(column),
            decimal_places: is_decimal.then(|| column.type_scale()),
            converted: column.converted_type(),
            is_uuid: column.logical_type_ref() == Some(&LogicalType::Uuid),
        }
    }

    fn integer(&self, value: i64) -> Value {
        if let Some(Timestamps {
            units_per_milli,
            is_utc,
        }) = self.timestamps
        {
            let time = Millis(value.div_euclid(units_per_milli));
            return Value::Time { time, is_utc };
        }
        match (self.decimal_places, self.converted) {
            (Some(places), _) => decimal(value.into(), places),
            (None, ConvertedType::DATE) => Value::Time {
                time: Millis(value.saturating_mul(Millis::days(1).0)),
                is_utc: false,
            },
            (None, ConvertedType::UINT_32) => Value::spelled(value as u32),
            (None, ConvertedType::UINT_64) => Value::spelled(value as u64),
            (None, _) => Value::spelled(value),
        }
    }

    fn binary(&self, bytes: &[u8], max_bytes: usize) -> Value {
        if bytes.len() > max_bytes {
            return Value::TooLong;
        }
        match self.decimal_places {
            Some(places) => decimal(signed_big_endian(bytes), places),
            None if self.is_uuid => uuid(signed_big_endian(bytes) as u128),
            None => Value::Text(bytes.to_vec()),
        }
    }
}

fn timestamps_of(column: &ColumnDescPtr) -> Option<Timestamps> {
    if let Some(LogicalType::Timestamp(kind)) = column.logical_type_ref() {
        let units_per_milli = match kind.unit {
            TimeUnit::MILLIS => 1,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1_000_000,
        };
        return Some(Timestamps {
            units_per_milli,
            is_utc: kind.is_adjusted_to_u_t_c,
        });
    }
    // Older files have only a converted type, whose times are in UTC.
    let units_per_milli = match column.converted_type() {
        ConvertedType::TIMESTAMP_MILLIS => 1,
        ConvertedType::TIMESTAMP_MICROS => 1000,
        _ => return None,
    };
    Some(Timestamps {
        units_per_milli,
        is_utc: true,
    })
}

fn decimal(digits: i128, places: i32) -> Value {
    Value::Digits(format!("{digits}e{}", -places).into_bytes())
}

fn uuid(bits: u128) -> Value {
    let mut text = format!("{bits:032x}").into_bytes();
    for place in [20, 16, 12, 8] {
        text.insert(place, b'-');
    }
    Value::Text(text)
}

fn signed_big_endian(bytes: &[u8]) -> i128 {
    let is_negative = bytes.first().is_some_and(|first| *first >= 0x80);
    let sign_bits = if is_negative { -1 } else { 0 };
    bytes
        .iter()
        .fold(sign_bits, |value, byte| value << 8 | i128::from(*byte))
}

pub(super) fn is_text(column: &ColumnDescPtr) -> bool {
    matches!(column.physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY)
}

/// The values of the next `rows` rows.
pub(super) fn read_column(
    reader: &mut ColumnReader,
    column: &ColumnDescPtr,
    rows: usize,
    max_text_bytes: usize,
) -> Result<Vec<Value>, ParquetError> {
    let annotation = Annotation::of(column);
    match reader {
        ColumnReader::BoolColumnReader(reader) => read_values(reader, column, rows, Value::Boolean),
        ColumnReader::Int32ColumnReader(reader) => {
            read_values(reader, column, rows, |value| annotation.integer(value.into()))
        }
        ColumnReader::Int64ColumnReader(reader) => read_values(reader, column, rows, |value| annotation.integer(value)),
        ColumnReader::Int96ColumnReader(reader) => read_values(reader, column, rows, |value| Value::Time {
            time: Millis(value.to_millis()),
            is_utc: false,
        }),
        ColumnReader::FloatColumnReader(reader) => read_values(reader, column, rows, Value::of_float),
        ColumnReader::DoubleColumnReader(reader) => read_values(reader, column, rows, Value::of_double),
        ColumnReader::ByteArrayColumnReader(reader) => read_values(reader, column, rows, |value| {
            annotation.binary(value.data(), max_text_bytes)
        }),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => read_values(reader, column, rows, |value| {
            annotation.binary(value.data(), max_text_bytes)
        }),
    }
}

fn read_values<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescPtr,
    rows: usize,
    convert: impl Fn(T::T) -> Value,
) -> Result<Vec<Value>, ParquetError> {
    // A text holds on to its whole page, or is put together from the text before it, so texts are taken one by one.
    let step = if is_text(column) { 1 } else { rows };
    let mut levels = Vec::new();
    let mut values = Vec::new();
    let not_one_a_row = || ParquetError::General(format!("column {} does not have one value a row", column.name()));
    if column.max_rep_level() > 0 {
        return Err(not_one_a_row());
    }
    let mut converted = Vec::with_capacity(rows);
    while converted.len() < rows {
        levels.clear();
        let (rows_read, ..) = reader.read_records(step, Some(&mut levels), None, &mut values)?;
        if rows_read != step {
            return Err(not_one_a_row());
        }
        let mut present = values.drain(..);
        for row in 0..step {
            let is_present = levels.get(row).is_none_or(|level| *level == column.max_def_level());
            let value = if is_present { present.next() } else { None };
            converted.push(value.map_or(Value::Null, &convert));
        }
    }
    Ok(converted)
}
