//! Joins the events of one scan with its tables, and gives each joined row's key and arguments.

use crate::index::{EqualityIndex, cover_circles};
use crate::tables::{Statics, unpack};
use gridtide_cells::expression::{Environment, Expression, Inputs, Value, point_of};
use gridtide_cells::regions::{Coord, Cover, Hit, Location, on_earth};
use gridtide_cells::table::StaticTable;
use gridtide_instants::Failure;
use gridtide_language::sql::{Joins, Lookup, SqlQuery, TableJoin};
use gridtide_model::Decimal;
use std::sync::Arc;

/// The most rows that the joins of one event may look at. Tables that each match many rows multiply.
const MAX_ROWS_PER_EVENT: usize = 1_000_000;

/// One version of a table, ready to be joined.
pub(crate) struct LoadedTable {
    /// The columns. The shapes have moved into `cover`.
    table: StaticTable,
    /// Its shapes, if the query reads them.
    cover: Option<Cover>,
}

impl LoadedTable {
    /// One for each of the query's tables.
    pub fn all(query: &SqlQuery, statics: &Statics) -> Result<Vec<Arc<LoadedTable>>, Failure> {
        let mut all = Vec::new();
        for read in &query.tables {
            let mut table = unpack(read, statics)?;
            let cover = table.shapes.take().map(Cover::new);
            all.push(Arc::new(LoadedTable { table, cover }));
        }
        Ok(all)
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.cover.as_ref().map_or(0, Cover::bytes)
    }
}

enum Index {
    Equality(EqualityIndex),
    /// The table's own cover serves.
    Shapes,
    Circles(Box<Cover>),
}

/// The tables of one scan, as the inputs of its expressions see them.
#[derive(Default)]
struct Tables {
    /// One for each join.
    loaded: Vec<Arc<LoadedTable>>,
    /// For each input that is a table's column: its join, and its index in that table if it has values there.
    columns: Vec<(usize, Option<usize>)>,
    /// How many inputs come before those.
    first_input: usize,
}

/// One event, and the rows that it has been joined with so far.
struct JoinedRow<'a> {
    tables: &'a Tables,
    values: &'a [Value],
    /// One for each join. None stands for a row of NULLs.
    rows: Vec<Option<u32>>,
}

impl Inputs for JoinedRow<'_> {
    #[inline]
    fn get(&self, input: usize) -> Value {
        let Some(number) = input.checked_sub(self.tables.first_input) else {
            return self.values[input].clone();
        };
        let (join, column) = self.tables.columns[number];
        match column.zip(self.rows[join]) {
            Some((column, row)) => self.tables.loaded[join].table.columns[column].values[row as usize].clone(),
            None => Value::Null,
        }
    }

    fn number(&self, input: usize) -> Option<Decimal> {
        match self.get(input) {
            Value::Number(number) => Some(number),
            _ => None,
        }
    }

    fn locate(&self, input: usize, point: Coord) -> Option<Location> {
        let (join, _) = self.tables.columns[input - self.tables.first_input];
        let cover = self.tables.loaded[join].cover.as_ref()?;
        let row = self.rows[join].filter(|row| cover.shapes().has_shape(*row as usize))?;
        Some(cover.locate(point, row))
    }
}

pub(crate) struct Joiner {
    joins: Joins,
    /// What ends a key that has a NULL, if the query has several scans. [`crate::selector::write_key`] says why.
    null_mark: Option<u8>,
    tables: Tables,
    /// One for each join. Empty until the tables have been supplied, and an event has no rows till then.
    indexes: Vec<Index>,
    /// Set once an event has matched too many rows.
    pub failure: Option<Failure>,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    values: Vec<Value>,
    rows: Vec<Option<u32>>,
    /// One for each join.
    hits: Vec<Vec<Hit>>,
    key: Vec<u8>,
    arguments: Vec<Value>,
}

impl Joiner {
    /// None if the scan has no tables.
    pub fn new(query: &SqlQuery, scan: usize) -> Option<Joiner> {
        Some(Joiner {
            joins: query.scans[scan].joins.clone()?,
            null_mark: (query.scans.len() > 1).then_some(scan as u8),
            tables: Tables {
                first_input: query.scans[scan].values.len(),
                ..Tables::default()
            },
            indexes: Vec::new(),
            failure: None,
            buffers: Buffers::default(),
        })
    }

    /// `loaded` has one for each of the query's tables.
    pub fn use_tables(&mut self, query: &SqlQuery, loaded: &[Arc<LoadedTable>], environment: &mut Environment) {
        let of_join = |join: &TableJoin| {
            let number = query.tables.iter().position(|read| read.name == join.table);
            loaded[number.expect("a query lists the tables of its scans")].clone()
        };
        self.tables.loaded = self.joins.tables.iter().map(of_join).collect();
        let in_table = |(join, name): &(usize, String)| (*join, self.tables.loaded[*join].table.position(name));
        self.tables.columns = self.joins.columns.iter().map(in_table).collect();
        self.indexes = (0..self.joins.tables.len())
            .map(|join| self.build_index(join, environment))
            .collect();
        self.buffers.hits.resize_with(self.indexes.len(), Vec::new);
    }

    fn build_index(&self, join: usize, environment: &mut Environment) -> Index {
        let rows = 0..self.tables.loaded[join].table.rows as u32;
        let mut inputs = JoinedRow {
            tables: &self.tables,
            values: &[],
            rows: vec![None; self.joins.tables.len()],
        };
        let mut evaluate = |row: u32, expression: &Expression| {
            inputs.rows[join] = Some(row);
            expression.evaluate(&inputs, environment)
        };
        match &self.joins.tables[join].lookup {
            Lookup::Place { .. } => Index::Shapes,
            Lookup::Near { of_row, .. } => {
                let circles = rows.map(|row| of_row.each_ref().map(|part| evaluate(row, part)));
                Index::Circles(Box::new(cover_circles(circles)))
            }
            Lookup::Equal { of_row, .. } => {
                let mut index = EqualityIndex::default();
                for row in rows {
                    index.insert(of_row.iter().map(|part| evaluate(row, part)), row);
                }
                Index::Equality(index)
            }
        }
    }

    /// Gives `take` the key and the arguments of each row that an event makes. `values` are the event's, encoded.
    pub fn join(&mut self, mut values: &[u8], environment: &mut Environment, take: &mut dyn FnMut(&[u8], &[Value])) {
        if self.indexes.is_empty() || self.failure.is_some() {
            return;
        }
        let buffers = &mut self.buffers;
        buffers.values.clear();
        buffers.values.extend(std::iter::from_fn(|| Value::decode(&mut values)));
        buffers.rows.resize(self.indexes.len(), None);
        let mut search = Search {
            joins: &self.joins,
            indexes: &self.indexes,
            null_mark: self.null_mark,
            inputs: JoinedRow {
                tables: &self.tables,
                values: &buffers.values,
                rows: std::mem::take(&mut buffers.rows),
            },
            environment,
            key: &mut buffers.key,
            arguments: &mut buffers.arguments,
            take,
            rows_seen: 0,
        };
        search.join_from(0, &mut buffers.hits);
        if search.rows_seen > MAX_ROWS_PER_EVENT {
            let problem = format!("one event matches more than {MAX_ROWS_PER_EVENT} rows of its tables");
            self.failure = Some(Failure(problem));
        }
        buffers.rows = search.inputs.rows;
    }

    /// About the memory of the indexes.
    pub fn bytes(&self) -> usize {
        let bytes = |index: &Index| match index {
            Index::Equality(index) => index.bytes(),
            Index::Shapes => 0,
            Index::Circles(cover) => cover.bytes(),
        };
        self.indexes.iter().map(bytes).sum()
    }
}

/// Goes through the rows that one event matches, table by table.
struct Search<'a> {
    joins: &'a Joins,
    indexes: &'a [Index],
    null_mark: Option<u8>,
    inputs: JoinedRow<'a>,
    environment: &'a mut Environment,
    key: &'a mut Vec<u8>,
    arguments: &'a mut Vec<Value>,
    take: &'a mut dyn FnMut(&[u8], &[Value]),
    rows_seen: usize,
}

impl Search<'_> {
    /// `buffers` has one for this join and each after it.
    fn join_from(&mut self, join: usize, buffers: &mut [Vec<Hit>]) {
        let Some((hits, later)) = buffers.split_first_mut() else {
            return self.give_row();
        };
        let TableJoin {
            condition, is_outer, ..
        } = &self.joins.tables[join];
        self.look_up(join, hits);
        let mut has_match = false;
        for hit in hits {
            self.rows_seen += 1;
            if self.rows_seen > MAX_ROWS_PER_EVENT {
                return;
            }
            self.inputs.rows[join] = Some(hit.row);
            if condition.holds(&self.inputs, self.environment) {
                has_match = true;
                self.join_from(join + 1, later);
            }
        }
        if *is_outer && !has_match {
            self.inputs.rows[join] = None;
            self.join_from(join + 1, later);
        }
    }

    fn look_up(&mut self, join: usize, hits: &mut Vec<Hit>) {
        hits.clear();
        let mut evaluate = |expression: &Expression| expression.evaluate(&self.inputs, self.environment);
        let mut point = |[longitude, latitude]: &[Expression; 2]| point_of(&evaluate(longitude), &evaluate(latitude));
        match (&self.joins.tables[join].lookup, &self.indexes[join]) {
            (Lookup::Place { of_event, boundary }, _) => {
                if let Some((point, cover)) = point(of_event).zip(self.inputs.tables.loaded[join].cover.as_ref()) {
                    cover.find(point, hits);
                    hits.retain(|hit| boundary.admits(hit.location));
                }
            }
            (Lookup::Near { of_event, .. }, Index::Circles(cover)) => {
                if let Some(point) = point(of_event) {
                    cover.find(on_earth(point), hits);
                }
            }
            (Lookup::Equal { of_event, .. }, Index::Equality(index)) => {
                let rows = index.find(of_event.iter().map(evaluate));
                // Only a look-up by place reads a hit's location.
                hits.extend(rows.iter().map(|row| Hit {
                    row: *row,
                    location: Location::Inside,
                }));
            }
            _ => unreachable!("each look-up has its kind of index"),
        }
    }

    fn give_row(&mut self) {
        if !self.joins.filter.holds(&self.inputs, self.environment) {
            return;
        }
        crate::selector::write_key(
            self.key,
            &self.joins.key,
            self.null_mark,
            &self.inputs,
            self.environment,
        );
        self.arguments.clear();
        for argument in &self.joins.arguments {
            self.arguments.push(argument.evaluate(&self.inputs, self.environment));
        }
        (self.take)(self.key, self.arguments);
    }
}
