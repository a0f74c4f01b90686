//! What a stream's log tells of its query versions, barriers and resets.

use gridtide_consensus::LogStore;
use gridtide_ingest::stream::{LogReader, StreamMachine};
use gridtide_language::Zone;
use gridtide_model::{BarrierId, EntryIndex, Millis, Position, Settings, VersionId};
use gridtide_plans::StreamFacts;
use gridtide_proto::internal::{InputEnd, QueryVersion, RestartPoint, StreamEntry};
use gridtide_storage::StorageError;
use std::collections::BTreeMap;

/// A stretch of a stream to compute a query over.
pub(crate) struct Stretch {
    /// The restart point to read from.
    pub floor: EntryIndex,
    /// Results are wanted after this position.
    pub after: Position,
    /// Results are wanted up to this position.
    pub end: Position,
}

impl Stretch {
    /// All that follows the restart point `floor`.
    fn from_floor(floor: EntryIndex) -> Stretch {
        Stretch {
            floor,
            after: Position::START,
            end: Position::END,
        }
    }
}

pub(crate) struct Stream {
    pub log: LogStore,
    pub name: String,
    pub zone: Zone,
    pub settings: Settings,
    /// The last end of input, if no event has come since.
    pub input_end: Option<InputEnd>,
    /// The stretches from each reset to the next. There is at least one.
    pub eras: Vec<Stretch>,
    pub query_versions: Vec<QueryVersion>,
    /// The position of each barrier.
    barriers: BTreeMap<BarrierId, Position>,
    /// Where the log begins, if retention has removed events before that.
    pub trimmed_to: Option<RestartPoint>,
    pub has_trips: bool,
}

impl Stream {
    /// Reads the log once, to find its query versions and resets.
    pub fn survey(log: LogStore) -> Result<Stream, StorageError> {
        let base = base_of(&log);
        let last = EntryIndex(log.last_index());
        let mut reader = LogReader::new(&log, base)?;
        let first_point = reader.machine().restart_points().last().copied();
        let trimmed_to = first_point.filter(|point| point.tally.is_some_and(|tally| tally.events > 0));
        let mut survey = Survey::new(base);
        survey.observe(&reader);
        while reader.index() != last {
            if let Some(entry) = reader.read(&log, last)? {
                survey.input_end = entry.ends.then(|| InputEnd {
                    index: entry.index.0,
                    ..InputEnd::default()
                });
            }
            survey.observe(&reader);
        }

        let machine = reader.machine();
        // A query version that needs more of the log than there is can be recomputed only if the stream still vouches
        // for it.
        let is_whole = |version: &QueryVersion| version.floor() >= base || has_version(machine, version.id());
        Ok(Stream {
            name: machine.name().to_owned(),
            zone: Zone::named(&machine.settings().timezone).map_err(|problem| log.damaged(&problem))?,
            settings: machine.settings().clone(),
            input_end: survey.input_end,
            eras: survey.eras,
            query_versions: survey.query_versions.into_values().filter(is_whole).collect(),
            barriers: survey.barriers,
            trimmed_to,
            has_trips: StreamFacts::suggest_trips(machine.name(), machine.tally()),
            log,
        })
    }

    /// The index before the log's first entry.
    pub fn base(&self) -> EntryIndex {
        base_of(&self.log)
    }

    pub fn last_entry(&self) -> EntryIndex {
        EntryIndex(self.log.last_index())
    }

    /// Ends each version of a cell query where it failed. `entry` is the stream as the catalogue has it.
    pub fn end_at_failures(&mut self, entry: &StreamEntry) {
        for version in &mut self.query_versions {
            if let Some(cut) = entry.cut(version.id()) {
                let end = cut.position().min(version.end_position().unwrap_or(Position::END));
                version.end = Some(end.0);
            }
        }
    }

    /// The position of the last event before `time`, of those after the restart point `floor`.
    pub fn position_before(&self, time: Millis, floor: EntryIndex) -> Result<Position, StorageError> {
        let mut reader = LogReader::new(&self.log, floor.max(self.base()))?;
        while reader.index() < self.last_entry() {
            if let Some(entry) = reader.read(&self.log, self.last_entry())?
                && let Some(row) = entry.events.times().iter().position(|own| *own >= time.0)
            {
                return Ok(entry.after.after(row));
            }
        }
        Ok(Position::END)
    }

    /// The position of the first barrier from `barrier` on, or [`Position::END`] if the log has none.
    pub fn position_of(&self, barrier: BarrierId) -> Position {
        match self.barriers.range(barrier..).next() {
            Some((_, position)) => *position,
            None => Position::END,
        }
    }
}

/// What a stream's query versions depend on. Only barriers, retention and ends of input change them.
#[derive(PartialEq)]
struct Basis {
    last_barrier: BarrierId,
    oldest_restart_point: EntryIndex,
    input_end: Option<InputEnd>,
}

/// What has been found in a log so far.
struct Survey {
    /// The index before the log's first entry.
    base: EntryIndex,
    eras: Vec<Stretch>,
    /// Every query version that has been seen, by its id.
    query_versions: BTreeMap<VersionId, QueryVersion>,
    barriers: BTreeMap<BarrierId, Position>,
    input_end: Option<InputEnd>,
    /// The basis on which `query_versions` was last brought up to date.
    basis: Option<Basis>,
}

impl Survey {
    fn new(base: EntryIndex) -> Survey {
        Survey {
            base,
            eras: vec![Stretch::from_floor(base)],
            query_versions: BTreeMap::new(),
            barriers: BTreeMap::new(),
            input_end: None,
            basis: None,
        }
    }

    /// Takes note of the stream's state where `reader` stands.
    fn observe(&mut self, reader: &LogReader) {
        let machine = reader.machine();
        let position = machine.position();
        // A barrier that the log begins with came before all of its events.
        let barrier_position = if reader.index() == self.base {
            Position::START
        } else {
            position
        };
        self.barriers.entry(machine.last_barrier()).or_insert(barrier_position);
        if let Some(era) = self.eras.last_mut()
            && era.floor < machine.last_reset()
        {
            era.end = position;
            self.eras.push(Stretch::from_floor(machine.last_reset()));
        }
        let basis = Some(Basis {
            last_barrier: machine.last_barrier(),
            oldest_restart_point: machine.restart_points()[0].index(),
            input_end: self.input_end,
        });
        if self.basis != basis {
            self.basis = basis;
            self.update_query_versions(reader);
        }
    }

    /// Ends the query versions that the stream has dropped, and copies those that it has.
    fn update_query_versions(&mut self, reader: &LogReader) {
        let machine = reader.machine();
        for version in self.query_versions.values_mut() {
            if !has_version(machine, version.id()) {
                version.end.get_or_insert(machine.position().0);
                version.end_index.get_or_insert(reader.index().0);
            }
        }
        for version in machine.query_versions() {
            self.query_versions.insert(version.id(), version.clone());
        }
    }
}

fn base_of(log: &LogStore) -> EntryIndex {
    EntryIndex(log.first_index()).previous()
}

/// A stream keeps its query versions in order of id.
fn has_version(machine: &StreamMachine, id: VersionId) -> bool {
    machine
        .query_versions()
        .binary_search_by_key(&id, QueryVersion::id)
        .is_ok()
}
