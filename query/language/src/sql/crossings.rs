//! `crossings(…)`: when each key enters and leaves the regions of a table.

use super::event_scope::EventScope;
use super::query::{Described, Origin, ResultColumn, Route, Scan, SqlQuery, TableRead};
use super::source::Source;
use super::table_scope::unknown_in_table;
use super::{Known, Type, parse_filter};
use crate::arguments::Arguments;
use crate::graph::{Emission, Extent, WindowClause};
use crate::syntax::Word;
use crate::{QueryError, check_table_name, parse_duration};
use gridtide_cells::expression::{Expression, Function};
use gridtide_cells::table::GEOMETRY;
use gridtide_model::{Millis, ValueType, same_name};

const PARAMETERS: &[&str] = &[
    "stream", "key", "lon", "lat", "regions", "name", "dwell", "forget", "where",
];
const LONGEST_DURATION: Millis = Millis::days(3660);

/// The scan of such a query has the key as its key, and the longitude and the latitude as its values.
#[derive(Clone, Debug)]
pub struct Crossings {
    /// The column of the query's one table that names a region.
    pub name: String,
    pub dwell: Millis,
    pub forget: Millis,
}

impl Crossings {
    /// A key that wavers at a region's edge for this long, and never stays inside for `dwell`, has left that region.
    /// Without such a rule its state could hang on any position in the past, and the log could never be cut.
    pub fn longest_wavering(&self) -> Millis {
        self.forget + self.dwell + Millis::days(1)
    }

    /// A job that has read this far back has the same state as one that has read everything.
    ///
    /// With no dwell, a key's state follows from its last position. Otherwise the job may be wrong about the first position
    /// that it sees of a key. That mistake lasts for a stay that it has seen only in part, a wavering, and one more stay.
    /// Up to `forget` may pass before the first position, before the position that ends each stay, and after the last.
    pub fn memory(&self) -> Millis {
        if self.dwell == Millis(0) {
            return self.forget;
        }
        self.longest_wavering() + Millis(2 * self.dwell.0 + 4 * self.forget.0)
    }
}

pub(super) fn plan(text: &str, known: Known) -> Result<SqlQuery, QueryError> {
    let arguments = Arguments::new(text)?;
    arguments.check_names(PARAMETERS)?;
    let stream = arguments.stream()?;
    let key = required(&arguments, "key", "the column that says who moves, as in key=vehicle")?;
    let regions = required(&arguments, "regions", "a table with shapes, as in regions=zones")?;
    arguments.read("regions", check_table_name)?;
    let name = or_default(&arguments, "name");
    let name_kind = check_regions(text, &regions, &name, known)?;
    let crossings = Crossings {
        name: name.text.to_owned(),
        dwell: arguments.read("dwell", parse_bounded)?.unwrap_or(Millis(0)),
        forget: arguments.read("forget", parse_forget)?.unwrap_or(Millis::days(7)),
    };
    let (scan, key_kind) = plan_scan(&arguments, &stream, &key, known)?;

    let column = |name: &str, kind: Type, origin: Option<Origin>| ResultColumn {
        name: name.to_owned(),
        expression: Expression::NULL,
        kind,
        origin,
    };
    let region = Origin::Table {
        table: regions.text.to_owned(),
        alias: regions.text.to_owned(),
        column: crossings.name.clone(),
    };
    Ok(SqlQuery {
        text: text.to_owned(),
        emission: Emission::Added,
        streams: vec![stream],
        windows: vec![WindowClause {
            source: 0,
            graph: None,
            extent: Extent::All { step: None },
        }],
        scans: vec![scan],
        tables: vec![TableRead {
            name: regions.text.to_owned(),
            place: regions.place,
            columns: vec![GEOMETRY.to_owned(), crossings.name.clone()],
        }],
        crossings: Some(crossings),
        key_width: 1,
        figures: Vec::new(),
        condition: Expression::TRUE,
        columns: vec![
            column("key", key_kind, None),
            column("region", name_kind, Some(region)),
            column("event", Type::Text, None),
        ],
        order: Vec::new(),
        limit: None,
        has_copies: false,
        steps: Vec::new(),
        warnings: Vec::new(),
    })
}

fn required<'a>(arguments: &Arguments<'a>, parameter: &str, meaning: &str) -> Result<Word<'a>, QueryError> {
    let value = arguments.find(parameter).map(|(_, value)| value.clone());
    value.ok_or_else(|| arguments.error(format!("`crossings` needs `{parameter}`: {meaning}")))
}

/// A parameter that is left out stands for the column of its own name.
fn or_default<'a>(arguments: &Arguments<'a>, parameter: &'a str) -> Word<'a> {
    let default = Word {
        text: parameter,
        place: arguments.name.place.clone(),
    };
    arguments.find(parameter).map_or(default, |(_, value)| value.clone())
}

fn parse_bounded(text: &str) -> Result<Millis, String> {
    let duration = parse_duration(text)?;
    if duration > LONGEST_DURATION {
        return Err("it may be ten years at most".to_owned());
    }
    Ok(duration)
}

fn parse_forget(text: &str) -> Result<Millis, String> {
    match parse_bounded(text)? {
        Millis(0) => Err("it must be longer than 0".to_owned()),
        duration => Ok(duration),
    }
}

/// Returns the type of the regions' names.
fn check_regions(text: &str, regions: &Word, name: &Word, known: Known) -> Result<Type, QueryError> {
    if same_name(name.text, GEOMETRY) {
        let problem = "name: a region is named by a column of text or numbers, and not by its shape";
        return Err(QueryError::new(text, name.place.clone(), problem.to_owned()));
    }
    let Some(table) = (known.tables)(regions.text).filter(|table| table.rows > 0) else {
        return Ok(Type::Unknown);
    };
    if !table.has_shapes {
        let problem = unknown_in_table(regions.text, &table, GEOMETRY);
        return Err(QueryError::new(text, regions.place.clone(), problem));
    }
    let Some(column) = table.column(name.text) else {
        let problem = format!("name: {}", unknown_in_table(regions.text, &table, name.text));
        return Err(QueryError::new(text, name.place.clone(), problem));
    };
    Ok(column.kind.into())
}

/// Returns the type of the key too.
fn plan_scan(arguments: &Arguments, stream: &str, key: &Word, known: Known) -> Result<(Scan, Type), QueryError> {
    let text = arguments.text;
    let mut described = Described {
        key: vec![key.text.to_owned()],
        ..Described::default()
    };
    let mut columns = Vec::new();
    let mut conditions = Vec::new();
    if let Some((_, condition)) = arguments.find("where") {
        let filter = parse_filter(condition.text, stream, (known.streams)(stream), "UTC")
            .map_err(|error| error.within(text, condition.place.start))?;
        columns = filter.columns;
        conditions.push(filter.condition);
        described.filter = Some(filter.text);
    }

    let source = Source::without_tokens(text);
    let mut scope = EventScope::new(&source, stream, None, (known.streams)(stream));
    let key_kind = scope.column(key.text, key.place.clone())?.kind;
    let first = columns.len();
    columns.push(key.text.to_owned());
    for parameter in ["lon", "lat"] {
        let Word { text: name, place } = or_default(arguments, parameter);
        let refuse = |problem: String| source.error(place.clone(), format!("{parameter}: {problem}"));
        let kind = scope
            .column(name, place.clone())
            .map_err(|error| refuse(error.problem))?
            .kind;
        if !kind.may_be(ValueType::Number) {
            return Err(refuse(format!("`{name}` is {kind}, and not a number of degrees")));
        }
        columns.push(name.to_owned());
    }
    // The evaluator itself passes over an event with no place.
    let has_no_key = Expression::Call(Function::IsNull, vec![Expression::Input(first)]);
    conditions.push(Expression::Call(Function::Not, vec![has_no_key]));
    let scan = Scan {
        columns,
        latest_by: None,
        filter: Some(Expression::Call(Function::And, conditions)),
        key: vec![Expression::Input(first)],
        values: vec![Expression::Input(first + 1), Expression::Input(first + 2)],
        route: Route::ByKey,
        joins: None,
        aggregates: Vec::new(),
        described,
    };
    Ok((scan, key_kind))
}
