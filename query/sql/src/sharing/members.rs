//! The members of an SQL template on one worker: who wants an event, and what each gives at an instant.

use super::member::{EventOfMember, State};
use super::parameters::Argument;
use super::template::{SCAN, SqlTemplate, ZONE};
use crate::board::consolidated;
use crate::emitter::Emitter;
use crate::groups::KeyAlone;
use crate::row::{Copies, RowWriter};
use crate::selector::write_key;
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use gridtide_cells::expression::{Environment, Value};
use gridtide_instants::{Budget, Constants, Failure, MemberIndex};
use gridtide_language::graph::Emission;
use gridtide_model::{GraphResult, MemberResult, ResultKind};
use std::collections::BTreeMap;
use std::sync::Arc;

struct Member {
    arguments: Arc<[Argument]>,
    state: Option<Box<State>>,
}

impl Member {
    fn bytes(&self) -> usize {
        let arguments: usize = self.arguments.iter().map(Argument::bytes).sum();
        2 * size_of::<Member>() + arguments + self.state.as_ref().map_or(0, |state| state.bytes())
    }
}

/// The environment of each time zone that events have come in, and the present one.
pub(super) struct Environments<'a> {
    pub present: &'a mut Environment,
    pub by_zone: &'a mut HashMap<String, Environment>,
}

impl Environments<'_> {
    fn of_zone(&mut self, zone: &Value) -> &mut Environment {
        let Value::Text(name) = zone else { return self.present };
        if !self.by_zone.contains_key(name.as_str()) {
            self.by_zone.insert(name.to_string(), self.present.in_zone(name));
        }
        self.by_zone.get_mut(name.as_str()).expect("it was just inserted")
    }
}

/// What becomes of the rows that a new member has from the events that came before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FirstRows {
    AreOld,
    AreNews,
}

#[derive(Default)]
struct Buffers {
    values: Vec<Value>,
    found: Vec<u32>,
    key: Vec<u8>,
    arguments: Vec<Value>,
    rows: RowWriter,
}

pub(super) struct Members {
    template: Arc<SqlTemplate>,
    budget: Budget,
    by_id: HashMap<u32, Member>,
    /// One for each scan.
    indexes: Vec<MemberIndex>,
    /// The members whose states emit at the next instant.
    due: HashSet<u32>,
    /// In a stateless template: how the members' rows have changed since the last instant.
    changes: HashMap<u32, Vec<Copies>>,
    /// The members whose rows the coordinator has yet to hear. See [`GraphResult::is_sparse`].
    unannounced: HashSet<u32>,
    /// The state that stands for every member that has none. None if such members have no rows.
    blank: Option<State>,
    /// The members that have failed since the last instant.
    failures: Vec<MemberResult>,
    /// Whether there was an instant before this one.
    has_past: bool,
    member_bytes: usize,
    buffers: Buffers,
}

/// Adds a member to the index of each scan, or removes it.
fn file(
    template: &SqlTemplate,
    indexes: &mut [MemberIndex],
    id: u32,
    member: &Member,
    is_added: bool,
    environment: &mut Environment,
) {
    for (scan, index) in template.scans.iter().zip(indexes) {
        scan.lookup.file(index, id, &member.arguments, is_added, environment);
    }
}

fn part_of(member: u32, result: GraphResult) -> MemberResult {
    MemberResult {
        member,
        kind: result.kind,
        table: result.table,
        failure: String::new(),
    }
}

/// A part that is no result, and only says what a member's rows are.
fn unshown(member: u32, table: Bytes) -> MemberResult {
    MemberResult {
        member,
        kind: ResultKind::Baseline,
        table,
        failure: String::new(),
    }
}

impl Members {
    pub fn new(template: &Arc<SqlTemplate>, budget: Budget) -> Members {
        let has_blank = template.has_rows_of_nothing() && !template.has_parameters_in_rows();
        let blank = has_blank.then(|| State::new(template, &Arc::default(), false, &mut Environment::default()));
        Members {
            template: template.clone(),
            budget,
            by_id: HashMap::default(),
            indexes: template.scans.iter().map(|_| MemberIndex::default()).collect(),
            due: HashSet::default(),
            changes: HashMap::default(),
            unannounced: HashSet::default(),
            blank: blank.and_then(Result::ok),
            failures: Vec::new(),
            has_past: false,
            member_bytes: 0,
            buffers: Buffers::default(),
        }
    }

    pub fn has(&self, id: u32) -> bool {
        self.by_id.contains_key(&id)
    }

    /// Whether a member needs a state even with no events, since its rows are then its own.
    fn keeps_states(&self) -> bool {
        self.template.has_rows_of_nothing() && self.blank.is_none()
    }

    fn is_sparse(&self) -> bool {
        self.template.follows_events() && self.template.own.emission == Emission::Whole
    }

    fn indexes_of(&self, ids: impl Iterator<Item = u32>, environment: &mut Environment) -> Vec<MemberIndex> {
        let mut indexes: Vec<MemberIndex> = self.indexes.iter().map(|_| MemberIndex::default()).collect();
        for id in ids {
            file(&self.template, &mut indexes, id, &self.by_id[&id], true, environment);
        }
        indexes
    }

    /// Adds members. `events` are those that the others have had, each with its copies.
    pub fn admit<'a>(
        &mut self,
        arrivals: BTreeMap<u32, Constants>,
        first_rows: FirstRows,
        events: impl Iterator<Item = (&'a [u8], i64)>,
        environments: &mut Environments,
    ) {
        let mut ids = Vec::with_capacity(arrivals.len());
        for (id, constants) in arrivals {
            let Some(arguments) = constants.texts().and_then(|texts| self.template.arguments_of(&texts)) else {
                self.failures.push(Failure::misfit().of_member(id));
                continue;
            };
            let member = Member { arguments, state: None };
            self.member_bytes += member.bytes();
            self.by_id.insert(id, member);
            ids.push(id);
        }
        let are_news = first_rows == FirstRows::AreNews;
        if are_news && !self.template.is_stateless() {
            for id in &ids {
                self.begin_without_past(*id, environments.present);
            }
        }
        let mut events = events.peekable();
        if (are_news || !self.template.is_stateless()) && events.peek().is_some() {
            // Meanwhile only the newcomers can be found.
            let of_newcomers = self.indexes_of(ids.iter().copied(), environments.present);
            let of_others = std::mem::replace(&mut self.indexes, of_newcomers);
            for (event, copies) in events {
                self.take(event, copies, true, environments);
            }
            self.indexes = of_others;
        }
        for id in ids {
            let Some(member) = self.by_id.get(&id) else { continue };
            file(
                &self.template,
                &mut self.indexes,
                id,
                member,
                true,
                environments.present,
            );
            if !are_news {
                self.settle(id, environments.present);
            }
        }
    }

    /// Gives a newcomer a state that has emitted nothing, so that all its rows are changes.
    fn begin_without_past(&mut self, id: u32, environment: &mut Environment) {
        let has_past = std::mem::replace(&mut self.has_past, false);
        self.with_state(id, environment, |_, _| Ok(()));
        self.has_past = has_past;
    }

    /// Counts a newcomer's rows as part of the instant before, so that they are not emitted as changes.
    fn settle(&mut self, id: u32, environment: &mut Environment) {
        if self.is_sparse() {
            self.unannounced.insert(id);
        }
        if self.keeps_states() || self.by_id[&id].state.is_some() {
            let has_past = self.has_past;
            self.with_state(id, environment, |state, environment| {
                if has_past {
                    state.emit(false, environment)
                } else {
                    Ok(None)
                }
            });
        }
    }

    /// Lets `change` work on a member's state, which is made if there is none, and is due afterwards. None if the member fails.
    fn with_state<T>(
        &mut self,
        id: u32,
        environment: &mut Environment,
        change: impl FnOnce(&mut State, &mut Environment) -> Result<T, Failure>,
    ) -> Option<T> {
        let member = self.by_id.get_mut(&id)?;
        self.member_bytes -= member.state.as_ref().map_or(0, |state| state.bytes());
        let state = match member.state.take() {
            Some(state) => Ok(state),
            None => State::new(&self.template, &member.arguments, self.has_past, environment).map(Box::new),
        };
        let outcome = state.and_then(|mut state| {
            let outcome = change(&mut state, environment)?;
            crate::check_memory(state.bytes(), self.budget.bytes)?;
            self.member_bytes += state.bytes();
            member.state = Some(state);
            Ok(outcome)
        });
        self.due.insert(id);
        outcome.inspect_err(|failure| self.fail(id, failure, environment)).ok()
    }

    fn fail(&mut self, id: u32, failure: &Failure, environment: &mut Environment) {
        self.failures.push(failure.of_member(id));
        self.remove(id, environment);
    }

    pub fn remove(&mut self, id: u32, environment: &mut Environment) {
        let Some(member) = self.by_id.remove(&id) else { return };
        file(&self.template, &mut self.indexes, id, &member, false, environment);
        self.member_bytes -= member.bytes();
        self.due.remove(&id);
        self.changes.remove(&id);
        self.unannounced.remove(&id);
    }

    /// Brings all that depends on the stream's settings in line with new ones.
    pub fn follow_settings(&mut self, environment: &mut Environment) {
        self.indexes = self.indexes_of(self.by_id.keys().copied(), environment);
        for (id, member) in &mut self.by_id {
            if let Some(state) = &mut member.state {
                state.groups.note_all_changed();
                self.due.insert(*id);
            }
        }
    }

    /// Gives copies of an event to the members that want it, or takes some back. Returns how many members were asked.
    pub fn take(&mut self, mut event: &[u8], copies: i64, is_wanted: bool, environments: &mut Environments) -> usize {
        let is_stateless = self.template.is_stateless();
        if is_stateless && !is_wanted {
            return 0;
        }
        let template = self.template.clone();
        let mut buffers = std::mem::take(&mut self.buffers);
        let Buffers {
            values,
            found,
            key,
            arguments,
            rows,
        } = &mut buffers;
        values.clear();
        values.extend(Value::decode(&mut event));
        let number = values[SCAN]
            .to_f64()
            .expect("an event begins with the number of its scan") as usize;
        let scan = &template.scans[number];
        values.extend((1..scan.width).map(|_| Value::decode(&mut event).unwrap_or_default()));
        scan.lookup.find(&self.indexes[number], values, found);

        let null_mark = (template.scans.len() > 1).then_some(number as u8);
        for id in found.iter() {
            let Some(member) = self.by_id.get(id) else { continue };
            let inputs = EventOfMember {
                values,
                arguments: &member.arguments,
            };
            let environment = environments.of_zone(&values[ZONE]);
            if !scan.filter.holds(&inputs, environment) {
                continue;
            }
            write_key(key, &scan.key, null_mark, &inputs, environment);
            if is_stateless {
                let figures = KeyAlone {
                    key,
                    figures: &template.own.figures,
                };
                let row = rows.whole_row(&template.own, &figures, environments.present);
                self.changes.entry(*id).or_default().push(Copies { row, count: copies });
                continue;
            }
            arguments.clear();
            arguments.extend(
                scan.arguments
                    .iter()
                    .map(|argument| argument.evaluate(&inputs, environment)),
            );
            self.with_state(*id, environments.present, |state, _| {
                state.change(number, key, arguments, copies);
                Ok(())
            });
        }
        let asked = found.len();
        self.buffers = buffers;
        asked
    }

    /// The members' results for all that they have taken since the last instant. None if the instant is no one's.
    pub fn emit(&mut self, is_wanted: bool, environment: &mut Environment) -> Result<Option<GraphResult>, Failure> {
        let is_for_changes_only = is_wanted && self.template.follows_events();
        let mut emitter = Emitter::new(&self.template.own);
        let blank = match &mut self.blank {
            Some(blank) => blank.emit(is_wanted, environment)?,
            None => emitter.emit_changes(&[], is_wanted)?,
        };
        let mut parts = Vec::new();
        for (id, changes) in std::mem::take(&mut self.changes) {
            match emitter.emit_changes(&consolidated(changes), is_wanted) {
                Ok(result) => parts.extend(result.map(|result| part_of(id, result))),
                Err(failure) => self.fail(id, &failure, environment),
            }
        }
        if self.is_sparse() && !is_wanted {
            self.due.extend(
                self.by_id
                    .iter()
                    .filter(|(_, member)| member.state.is_some())
                    .map(|(id, _)| *id),
            );
        }
        let mut blanks = Vec::new();
        if is_for_changes_only {
            // Only the very first instant changes the rows of a member that has no events.
            if let Some(blank) = &blank {
                let without_events = self.by_id.iter().filter(|(_, member)| member.state.is_none());
                parts.extend(without_events.map(|(id, _)| part_of(*id, blank.clone())));
            }
            self.emit_due(true, None, &mut parts, environment);
            self.announce(&mut parts);
            blanks.extend((!self.is_sparse()).then(|| unshown(0, Bytes::new())));
        } else {
            let blank = part_of(0, blank.unwrap_or_default());
            self.emit_due(is_wanted, Some(&blank.table), &mut parts, environment);
            parts.retain(|own| own.kind != blank.kind || own.table != blank.table);
            blanks.push(blank);
        }
        self.has_past = true;
        parts.append(&mut self.failures);
        if is_for_changes_only && parts.is_empty() {
            return Ok(None);
        }
        parts.sort_unstable_by_key(|part| part.member);
        Ok(Some(GraphResult {
            kind: if is_wanted {
                ResultKind::Quiet
            } else {
                ResultKind::Baseline
            },
            members: parts,
            blanks,
            is_sparse: is_for_changes_only && self.is_sparse(),
            ..GraphResult::default()
        }))
    }

    /// Adds the results of the states that are due, and drops those that have no events left.
    fn emit_due(
        &mut self,
        is_wanted: bool,
        blank: Option<&Bytes>,
        parts: &mut Vec<MemberResult>,
        environment: &mut Environment,
    ) {
        let repeats_rows = self.template.own.emission == Emission::Whole && !self.template.follows_events();
        let keeps_states = self.keeps_states();
        for id in std::mem::take(&mut self.due) {
            let Some(result) =
                self.with_state(id, environment, |state, environment| state.emit(is_wanted, environment))
            else {
                continue;
            };
            if !repeats_rows || result.as_ref().map(|result| &result.table) == blank {
                self.due.remove(&id);
            }
            parts.extend(result.map(|result| part_of(id, result)));
            let member = self.by_id.get_mut(&id).expect("it has just emitted");
            if let Some(state) = member.state.take_if(|state| !keeps_states && !state.has_events()) {
                self.member_bytes -= state.bytes();
            }
        }
    }

    /// Adds the rows of each newcomer that has no result of its own among `parts`.
    fn announce(&mut self, parts: &mut Vec<MemberResult>) {
        if self.unannounced.is_empty() {
            return;
        }
        let mut unannounced = std::mem::take(&mut self.unannounced);
        for part in parts.iter() {
            unannounced.remove(&part.member);
        }
        for id in unannounced {
            let state = self.by_id[&id].state.as_deref().or(self.blank.as_ref());
            parts.push(unshown(id, state.map(|state| state.emitter.rows()).unwrap_or_default()));
        }
    }

    pub fn bytes(&self) -> usize {
        self.member_bytes + self.indexes.iter().map(MemberIndex::bytes).sum::<usize>()
    }
}
