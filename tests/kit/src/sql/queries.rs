//! Random queries of every shape: plain rows, groups, one group, and joins of groups.

use super::events::Value;
use super::expressions::{Aggregate, Expression, column, condition, key, number};
use super::tables::{TABLE, join_condition, table_column};
use crate::random::{Pcg64, RngExt, pick};

/// Lengths of time are in milliseconds.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    /// A `range` of None is all time, and a `step` of None is each event.
    Time {
        range: Option<i64>,
        step: Option<i64>,
    },
    Elements {
        count: usize,
        step: usize,
    },
}

#[derive(Clone)]
pub(super) struct Scan {
    /// An index into the query's streams.
    pub stream: usize,
    pub extent: Extent,
    pub latest_by: Option<Expression>,
    pub filter: Option<Expression>,
    /// Without aggregates, these are the columns of each event's row.
    pub keys: Vec<Expression>,
    pub aggregates: Vec<Aggregate>,
    /// The first aggregate must be above this.
    pub having: Option<f64>,
    /// The condition of a join with the table, and whether that is a left join.
    pub table: Option<(Expression, bool)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Join {
    Inner,
    Left,
    Full,
    /// The right side is the last `n` of one person.
    SingleRow,
}

#[derive(Clone)]
pub struct Query {
    pub text: String,
    /// "", "ISTREAM" or "DSTREAM".
    pub(super) emission: &'static str,
    /// With two, each has one key and one aggregate. A row has the key, both aggregates and their difference.
    pub(super) scans: Vec<Scan>,
    pub(super) join: Join,
    /// Columns by index, each with whether it descends.
    pub(super) order: Vec<(usize, bool)>,
    pub(super) limit: Option<usize>,
}

/// A query that reads each of `streams`, of which there are one or two.
pub fn query(rng: &mut Pcg64, streams: &[&str]) -> Query {
    let scans = scans(rng, streams.len());
    let join = pick(rng, &[Join::Inner, Join::Left, Join::Full]);
    query_of(rng, scans, join, streams)
}

fn scans(rng: &mut Pcg64, streams: usize) -> Vec<Scan> {
    if streams == 2 || rng.random_bool(0.2) {
        joined_scans(rng, streams)
    } else {
        vec![lone_scan(rng)]
    }
}

/// As [`query`], with its first window joined with the table.
pub fn query_with_table(rng: &mut Pcg64, streams: &[&str]) -> Query {
    let mut scans = scans(rng, streams.len());
    let is_lone = scans.len() == 1;
    let scan = &mut scans[0];
    scan.table = Some((join_condition(rng), rng.random_bool(0.3)));
    for key in &mut scan.keys {
        if is_lone && rng.random() {
            *key = table_column(pick(rng, &["name", "size"]));
        }
    }
    if rng.random_bool(0.3) {
        let size = table_column("size");
        let other = scan
            .filter
            .take()
            .unwrap_or(Expression::new("true", |_| Value::Boolean(true)));
        let text = format!("({}) AND coalesce(p.size, 0) <> 1", other.text);
        let holds = move |row: &[Value]| Value::Boolean(other.holds(row) && (size.of)(row) != Value::Number(1.0));
        scan.filter = Some(Expression::new(text, holds));
    }
    let join = pick(rng, &[Join::Inner, Join::Left, Join::Full]);
    query_of(rng, scans, join, streams)
}

/// As [`query`], with its groups joined with the last event of one person.
pub fn query_with_single_row(rng: &mut Pcg64, streams: &[&str]) -> Query {
    let mut scans = joined_scans(rng, streams.len());
    let is_followed = |row: &[Value]| Value::Boolean(row[0] == Value::Text("p1".to_owned()));
    scans[1] = Scan {
        latest_by: Some(column("who")),
        filter: Some(Expression::new("who = 'p1'", is_followed)),
        keys: vec![column("n")],
        aggregates: Vec::new(),
        having: None,
        ..scans[1].clone()
    };
    query_of(rng, scans, Join::SingleRow, streams)
}

fn query_of(rng: &mut Pcg64, scans: Vec<Scan>, join: Join, streams: &[&str]) -> Query {
    let emission = pick(rng, &["", "", "", "ISTREAM", "DSTREAM"]);
    let (body, width) = match &scans[..] {
        [scan] => (scan.text(streams, "c"), scan.keys.len() + scan.aggregates.len()),
        _ => (join_text(&scans, join, streams), 4),
    };
    let order: Vec<(usize, bool)> = (0..rng.random_range(0..3))
        .map(|_| (rng.random_range(0..width), rng.random()))
        .collect();
    let limit = pick(rng, &[None, Some(1), Some(2), Some(5)]);

    let mut text = format!("SELECT {emission} {body}");
    if !order.is_empty() {
        let key_text =
            |(column, descends): &(usize, bool)| format!("{} {}", column + 1, if *descends { "DESC" } else { "ASC" });
        text += &format!(
            " ORDER BY {}",
            order.iter().map(key_text).collect::<Vec<_>>().join(", ")
        );
    }
    text.extend(limit.map(|limit| format!(" LIMIT {limit}")));
    Query {
        text,
        emission,
        scans,
        join,
        order,
        limit,
    }
}

fn scan(rng: &mut Pcg64, stream: usize, extent: Extent, keys: Vec<Expression>, aggregates: usize) -> Scan {
    Scan {
        stream,
        extent,
        latest_by: rng.random_bool(0.3).then(|| column(pick(rng, &["who", "n"]))),
        filter: rng.random_bool(0.5).then(|| condition(rng, 2)),
        keys,
        aggregates: (0..aggregates).map(|_| Aggregate::random(rng)).collect(),
        having: (aggregates > 0 && rng.random_bool(0.2)).then(|| rng.random_range(-1..3).into()),
        table: None,
    }
}

fn range(rng: &mut Pcg64) -> Option<i64> {
    pick(rng, &[Some(1000), Some(2000), Some(3000), Some(10_000), None])
}

fn lone_scan(rng: &mut Pcg64) -> Scan {
    let extent = match rng.random_range(0..5) {
        0 => Extent::Elements {
            count: pick(rng, &[5, 30]),
            step: pick(rng, &[1, 3, 5]),
        },
        _ => Extent::Time {
            range: range(rng),
            step: pick(rng, &[None, None, Some(500), Some(1000)]),
        },
    };
    if rng.random_bool(0.2) {
        let columns = vec![key(rng), number(rng, 2)];
        return scan(rng, 0, extent, columns, 0);
    }
    let keys = (0..pick(rng, &[0, 1, 1, 1, 2])).map(|_| key(rng)).collect();
    let aggregates = rng.random_range(1..4);
    scan(rng, 0, extent, keys, aggregates)
}

fn joined_scans(rng: &mut Pcg64, streams: usize) -> Vec<Scan> {
    let step = Some(pick(rng, &[500, 1000]));
    let key = key(rng);
    let scan_of = |stream: usize| {
        let extent = Extent::Time {
            range: range(rng),
            step,
        };
        scan(rng, stream, extent, vec![key.clone()], 1)
    };
    [0, streams - 1].map(scan_of).into()
}

fn join_text(scans: &[Scan], join: Join, streams: &[&str]) -> String {
    let left = scans[0].text(streams, "l");
    let right = scans[1].text(streams, "r");
    let join = match join {
        Join::Inner => format!("JOIN (SELECT {right}) USING (k0)"),
        Join::Left => format!("LEFT JOIN (SELECT {right}) USING (k0)"),
        Join::Full => format!("FULL JOIN (SELECT {right}) USING (k0)"),
        Join::SingleRow => format!("CROSS JOIN (SELECT {})", right.replace("k0", "r0")),
    };
    format!("k0, l0, r0, coalesce(l0, 0) - coalesce(r0, 0) AS gap FROM (SELECT {left}) {join}")
}

impl Scan {
    /// All that follows `SELECT`. Keys are named `k0` and so on, and aggregates likewise after `prefix`.
    fn text(&self, streams: &[&str], prefix: &str) -> String {
        let keys = self
            .keys
            .iter()
            .zip(0..)
            .map(|(key, number)| format!("{} AS k{number}", key.text));
        let aggregates = self
            .aggregates
            .iter()
            .zip(0..)
            .map(|(own, number)| format!("{} AS {prefix}{number}", own.text));
        let columns: Vec<String> = keys.chain(aggregates).collect();
        let mut text = format!(
            "{} FROM {} [{}]",
            columns.join(", "),
            streams[self.stream],
            self.window()
        );
        if let Some((condition, is_outer)) = &self.table {
            let side = if *is_outer { " LEFT" } else { "" };
            text += &format!("{side} JOIN {TABLE} AS p ON {}", condition.text);
        }
        text.extend(self.filter.as_ref().map(|filter| format!(" WHERE {}", filter.text)));
        if !self.keys.is_empty() && !self.aggregates.is_empty() {
            text += if self.keys.len() == 1 {
                " GROUP BY k0"
            } else {
                " GROUP BY 1, k1"
            };
        }
        text.extend(
            self.having
                .map(|least| format!(" HAVING {} > {least}", self.aggregates[0].text)),
        );
        text
    }

    fn window(&self) -> String {
        let latest = self
            .latest_by
            .as_ref()
            .map(|column| format!("LATEST BY {} ", column.text));
        let extent = match self.extent {
            Extent::Elements { count, step } => format!("ELEMENTS {count} STEP {step}"),
            Extent::Time { range, step } => {
                let range = range.map_or("ALL".to_owned(), |range| format!("{range}ms"));
                format!("RANGE {range}") + &step.map(|step| format!(" STEP {step}ms")).unwrap_or_default()
            }
        };
        latest.unwrap_or_default() + &extent
    }
}
