//! Joins the events of one scan with its tables, and gives each joined row's key and arguments.

use crate::index::{EqualityIndex, boxes_around, hash_of};
use crate::new_rows::{NewRows, Probe};
use crate::tables::LoadedTable;
use gridtide_cells::expression::{Environment, Expression, Inputs, Value, point_of};
use gridtide_cells::regions::{Coord, Cover, Hit, Location, on_earth};
use gridtide_instants::Failure;
use gridtide_language::sql::{Joins, Lookup, SqlQuery, TableJoin};
use gridtide_model::Decimal;

/// The most rows that the joins of one event may look at. Tables that each match many rows multiply.
const MAX_ROWS_PER_EVENT: usize = 1_000_000;

/// What joining reads besides an event.
pub(crate) struct JoinContext<'a> {
    /// One for each of the query's tables.
    pub tables: &'a [LoadedTable],
    pub environment: &'a mut Environment,
}

/// How the rows of a joiner's tables differ from those that it has joined events with.
pub(crate) enum TableChange {
    None,
    /// One for each join.
    Added(Vec<NewRows>),
    /// Every event must be joined again.
    Unknown,
}

/// Finds the rows of one join's table. A join by place needs neither part, since the table's own cover serves.
#[derive(Default)]
struct Index {
    /// Which of the table's puts it is of, and how many rows it has.
    put: u64,
    rows: usize,
    equal: EqualityIndex,
    circles: Cover,
}

/// Where the inputs of one scan's expressions are in the query's tables.
struct Sources {
    /// For each join, the index of its table.
    tables: Vec<usize>,
    /// For each input that is a table's column: its join, and its index in that table if it has values there.
    columns: Vec<(usize, Option<usize>)>,
    /// How many inputs come before those.
    first_input: usize,
}

/// One event, and the rows that it has been joined with so far.
struct JoinedRow<'a> {
    sources: &'a Sources,
    tables: &'a [LoadedTable],
    values: &'a [Value],
    /// One for each join. None stands for a row of NULLs.
    rows: Vec<Option<u32>>,
}

impl<'a> JoinedRow<'a> {
    #[inline]
    fn table_of(&self, join: usize) -> &'a LoadedTable {
        &self.tables[self.sources.tables[join]]
    }
}

impl Inputs for JoinedRow<'_> {
    #[inline]
    fn get(&self, input: usize) -> Value {
        let Some(number) = input.checked_sub(self.sources.first_input) else {
            return self.values[input].clone();
        };
        let (join, column) = self.sources.columns[number];
        match column.zip(self.rows[join]) {
            Some((column, row)) => self.table_of(join).values.columns[column].values[row as usize].clone(),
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
        let (join, _) = self.sources.columns[input - self.sources.first_input];
        let cover = self.table_of(join).cover.as_ref()?;
        let row = self.rows[join].filter(|row| cover.shapes().has_shape(*row as usize))?;
        Some(cover.locate(point, row))
    }
}

pub(crate) struct Joiner {
    joins: Joins,
    /// What ends a key that has a NULL, if the query has several scans. [`crate::selector::write_key`] says why.
    null_mark: Option<u8>,
    sources: Sources,
    /// One for each join. Empty until the tables have been supplied, and an event has no rows till then.
    indexes: Vec<Index>,
    /// Set once rows have been added to a table. Until then, no event pays for remembering its probes.
    notes_probes: bool,
    /// The probes of the event that was joined last.
    pub probes: Vec<Probe>,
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
        let joins = query.scans[scan].joins.clone()?;
        let number_of = |join: &TableJoin| {
            let number = query.tables.iter().position(|read| read.name == join.table);
            number.expect("a query lists the tables of its scans")
        };
        Some(Joiner {
            sources: Sources {
                tables: joins.tables.iter().map(number_of).collect(),
                columns: Vec::new(),
                first_input: query.scans[scan].values.len(),
            },
            joins,
            null_mark: (query.scans.len() > 1).then_some(scan as u8),
            indexes: Vec::new(),
            notes_probes: false,
            probes: Vec::new(),
            failure: None,
            buffers: Buffers::default(),
        })
    }

    /// Has the next [`Joiner::follow_tables`] index all rows anew.
    pub fn forget_indexes(&mut self) {
        self.indexes.clear();
    }

    /// Brings the indexes up to date.
    pub fn follow_tables(&mut self, context: &mut JoinContext) -> TableChange {
        let tables = Vec::from_iter(self.sources.tables.iter().map(|number| &context.tables[*number]));
        let in_table = |(join, name): &(usize, String)| (*join, tables[*join].values.position(name));
        self.sources.columns = self.joins.columns.iter().map(in_table).collect();
        self.buffers.hits.resize_with(tables.len(), Vec::new);

        let mut is_replaced = self.indexes.is_empty();
        let mut has_new_rows = false;
        self.indexes.resize_with(tables.len(), Index::default);
        for (index, table) in self.indexes.iter_mut().zip(&tables) {
            if index.put != table.puts {
                is_replaced = true;
                *index = Index {
                    put: table.puts,
                    ..Index::default()
                };
            }
            has_new_rows |= index.rows < table.values.rows;
        }
        let is_narrow = !is_replaced && self.notes_probes;
        let mut new_rows = Vec::from_iter(tables.iter().map(|_| NewRows::default()));
        for (join, of_join) in new_rows.iter_mut().enumerate() {
            self.index_new_rows(join, is_narrow.then_some(of_join), context);
        }
        if is_replaced {
            return TableChange::Unknown;
        }
        if !has_new_rows {
            return TableChange::None;
        }
        self.notes_probes = true;
        if is_narrow {
            TableChange::Added(new_rows)
        } else {
            TableChange::Unknown
        }
    }

    /// Adds to a join's index the rows that it lacks, and describes them in `new_rows` if there is one.
    fn index_new_rows(&mut self, join: usize, mut new_rows: Option<&mut NewRows>, context: &mut JoinContext) {
        let mut inputs = JoinedRow {
            sources: &self.sources,
            tables: context.tables,
            values: &[],
            rows: vec![None; self.joins.tables.len()],
        };
        let table = inputs.table_of(join);
        let index = &mut self.indexes[join];
        let rows = index.rows..table.values.rows;
        index.rows = rows.end;
        let mut evaluate = |row: usize, expression: &Expression| {
            inputs.rows[join] = Some(row as u32);
            expression.evaluate(&inputs, context.environment)
        };
        match &self.joins.tables[join].lookup {
            Lookup::Place { .. } => {
                if let Some((new_rows, cover)) = new_rows.zip(table.cover.as_ref()) {
                    let shapes = cover.shapes();
                    new_rows.cover = Cover::new(shapes.slice(rows.start..shapes.rows()));
                }
            }
            Lookup::Near { of_row, .. } => {
                let circles = rows
                    .clone()
                    .map(|row| of_row.each_ref().map(|part| evaluate(row, part)));
                let boxes = boxes_around(circles);
                index.circles.add_rows(rows.start, &boxes);
                index.circles.cover_new_rows();
                if let Some(new_rows) = new_rows {
                    new_rows.cover = Cover::new(boxes);
                }
            }
            Lookup::Equal { of_row, .. } => {
                for row in rows {
                    let Some(hash) = hash_of(of_row.iter().map(|part| evaluate(row, part))) else {
                        continue;
                    };
                    index.equal.insert(hash, row as u32);
                    if let Some(new_rows) = &mut new_rows {
                        new_rows.hashes.insert(hash);
                    }
                }
            }
        }
    }

    /// Gives `take` the key and the arguments of each row that an event makes. `values` are the event's, encoded.
    pub fn join(&mut self, mut values: &[u8], context: &mut JoinContext, take: &mut dyn FnMut(&[u8], &[Value])) {
        self.probes.clear();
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
                sources: &self.sources,
                tables: context.tables,
                values: &buffers.values,
                rows: std::mem::take(&mut buffers.rows),
            },
            environment: context.environment,
            probes: self.notes_probes.then_some(&mut self.probes),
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
        let bytes = |index: &Index| index.equal.bytes() + index.circles.bytes();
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
    probes: Option<&'a mut Vec<Probe>>,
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
        let probe = self.find_rows(join, hits);
        if let Some(probes) = &mut self.probes {
            probes.extend(probe);
        }
    }

    /// Returns what it has looked for, unless the event has a NULL for that.
    #[inline]
    fn find_rows(&mut self, join: usize, hits: &mut Vec<Hit>) -> Option<Probe> {
        let mut evaluate = |expression: &Expression| expression.evaluate(&self.inputs, self.environment);
        let mut point = |[longitude, latitude]: &[Expression; 2]| point_of(&evaluate(longitude), &evaluate(latitude));
        let probe_of = |point: Coord| Probe::Point {
            join: join as u8,
            point: point.into(),
        };
        match &self.joins.tables[join].lookup {
            Lookup::Place { of_event, boundary } => {
                let point = point(of_event)?;
                if let Some(cover) = &self.inputs.table_of(join).cover {
                    cover.find(point, hits);
                    hits.retain(|hit| boundary.admits(hit.location));
                }
                Some(probe_of(point))
            }
            Lookup::Near { of_event, .. } => {
                let point = on_earth(point(of_event)?);
                self.indexes[join].circles.find(point, hits);
                Some(probe_of(point))
            }
            Lookup::Equal { of_event, .. } => {
                let hash = hash_of(of_event.iter().map(evaluate))?;
                // Only a look-up by place reads a hit's location.
                hits.extend(self.indexes[join].equal.find(hash).iter().map(|row| Hit {
                    row: *row,
                    location: Location::Inside,
                }));
                Some(Probe::Hash { join: join as u8, hash })
            }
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
