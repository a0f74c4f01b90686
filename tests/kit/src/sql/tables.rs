//! A random table of rectangles, and the ways to join a stream with it. An event's place is its `n` and its `x`.

use super::events::{NAMES, Value};
use super::expressions::Expression;
use crate::random::{Pcg64, RngExt, pick};
use gridtide_cells::expression::Value as Stored;
use gridtide_cells::regions::{Rect, Shapes, metres_between};
use gridtide_cells::table::{StaticTable, TableColumn};
use gridtide_model::{Decimal, StreamColumns};
use gridtide_rdf::statics::GraphVersion;

pub const TABLE: &str = "places";
/// A row's values in order. They follow the event's in a joined row.
const COLUMNS: [&str; 6] = ["name", "size", "west", "south", "east", "north"];

#[derive(Clone, Debug)]
pub struct Table(pub Vec<[Value; 6]>);

/// Each version of a table, with the number of events that come before it. The first has none before it.
pub type Versions = [(usize, Table)];

/// The version that an event sees, by its index.
pub(super) fn version_at(versions: &Versions, event: usize) -> Option<&Table> {
    versions
        .iter()
        .rfind(|(first, _)| *first <= event)
        .map(|(_, table)| table)
}

impl Table {
    pub fn random(rng: &mut Pcg64) -> Table {
        let mut rows = Vec::new();
        for _ in 0..pick(rng, &[0, 2, 5, 5, 12]) {
            let or_null = |rng: &mut Pcg64, value: Value| if rng.random_bool(0.1) { Value::Null } else { value };
            let name = Value::Text(pick(rng, &["north", "North", "east", "Öst", "far", "p0"]).to_owned());
            let size = Value::Number(rng.random_range(-2..4).into());
            let west = rng.random_range(-5..3);
            let south = rng.random_range(-3..3);
            let edges = [
                west,
                south,
                west + rng.random_range(1..7),
                south + rng.random_range(1..5),
            ];
            let [west, south, east, north] = edges.map(|degrees| Value::Number(degrees.into()));
            rows.push([or_null(rng, name), or_null(rng, size), west, south, east, north]);
        }
        Table(rows)
    }

    /// As the catalogue holds it.
    pub fn version(&self) -> GraphVersion {
        let list = "name text, size number, west number, south number, east number, north number";
        let stored = |value: &Value| match value {
            Value::Text(text) => Stored::Text(text.into()),
            Value::Number(number) => Stored::Number(Decimal::whole(*number as i64)),
            Value::Boolean(_) | Value::Null => Stored::Null,
        };
        let mut table = StaticTable {
            rows: self.0.len(),
            ..StaticTable::default()
        };
        for (index, heading) in StreamColumns::parse_list(list)
            .expect("it is a list")
            .into_iter()
            .enumerate()
        {
            let values = self.0.iter().map(|row| stored(&row[index])).collect();
            table.columns.push(TableColumn { heading, values });
        }
        let shapes = table.shapes.insert(Shapes::default());
        for row in &self.0 {
            let [west, south, east, north] = edges(row);
            shapes.push(Some(&Rect::new((west, south), (east, north)).into()));
        }
        GraphVersion {
            is_whole: true,
            added: table.pack(0..table.rows).columns,
            triples: table.rows as u64,
            ..GraphVersion::default()
        }
    }
}

fn edges(row: &[Value]) -> [f64; 4] {
    [2, 3, 4, 5].map(|index| row[index].number().unwrap_or(f64::NAN))
}

pub(super) fn place_of(event: &[Value]) -> Option<(f64, f64)> {
    event[2].number().zip(event[3].number())
}

/// Whether a row's rectangle has a point, on its edges too.
pub(super) fn covers(row: &[Value], (x, y): (f64, f64)) -> bool {
    let [west, south, east, north] = edges(row);
    (west..=east).contains(&x) && (south..=north).contains(&y)
}

pub(super) fn table_column(name: &str) -> Expression {
    let index = COLUMNS.iter().position(|known| *known == name).expect("it is a column");
    Expression::new(format!("p.{name}"), move |row| row[NAMES.len() + index].clone())
}

/// A condition for `ON`, as a function of the event and the table's row.
pub(super) fn join_condition(rng: &mut Pcg64) -> Expression {
    type Test = fn(&[Value], &[Value]) -> bool;
    fn are_equal(one: &Value, other: &Value) -> bool {
        one == other && *one != Value::Null
    }
    fn is_covered(event: &[Value], row: &[Value]) -> bool {
        place_of(event).is_some_and(|point| covers(row, point))
    }
    let conditions: [(&str, Test); 7] = [
        ("ST_Covers(p.geometry, ST_Point(n, x))", is_covered),
        ("ST_Within(ST_Point(n, x), p.geometry)", |event, row| {
            let [west, south, east, north] = edges(row);
            place_of(event).is_some_and(|(x, y)| west < x && x < east && south < y && y < north)
        }),
        (
            "p.size > 0 AND ST_Intersects(ST_Point(n, x), geometry)",
            |event, row| row[1].number() > Some(0.0) && is_covered(event, row),
        ),
        ("p.name = area", |event, row| are_equal(&event[1], &row[0])),
        ("n / 2 = p.size AND who <> p.name", |event, row| {
            let half = Value::of_number(event[2].number().map(|n| n / 2.0));
            are_equal(&half, &row[1]) && event[0] != row[0] && event[0] != Value::Null && row[0] != Value::Null
        }),
        (
            "area = p.name AND NOT ST_Covers(p.geometry, ST_Point(n, x))",
            |event, row| are_equal(&event[1], &row[0]) && place_of(event).is_some() && !is_covered(event, row),
        ),
        ("distance(p.west, p.south, n, x) <= 100000 * p.size", |event, row| {
            let [west, south, ..] = edges(row);
            let metres = place_of(event).map(|point| metres_between((west, south).into(), point.into()));
            metres
                .zip(row[1].number())
                .is_some_and(|(metres, size)| metres <= 100_000.0 * size)
        }),
    ];
    let (text, test) = pick(rng, &conditions);
    Expression::new(text, move |joined| {
        let (event, row) = joined.split_at(NAMES.len());
        Value::Boolean(test(event, row))
    })
}
