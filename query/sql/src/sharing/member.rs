//! What one member of an SQL template does with the events that it wants.

use super::parameters::Argument;
use super::template::{FIRST_PARAMETER, SqlTemplate};
use crate::board::Board;
use crate::emitter::Emitter;
use crate::groups::Groups;
use crate::ranking::Ranking;
use gridtide_cells::expression::{Environment, Inputs, Value};
use gridtide_cells::regions::{Coord, Location};
use gridtide_instants::Failure;
use gridtide_language::graph::Emission;
use gridtide_model::{Decimal, GraphResult};
use std::sync::Arc;

/// What a state takes besides its own size, its groups and its rows.
const STATE_BYTES: usize = 1024;

/// The inputs of a member's scan.
pub(super) struct EventOfMember<'a> {
    pub values: &'a [Value],
    pub arguments: &'a [Argument],
}

impl Inputs for EventOfMember<'_> {
    #[inline]
    fn get(&self, input: usize) -> Value {
        match input.checked_sub(FIRST_PARAMETER) {
            Some(parameter) => self.arguments[parameter].value(),
            None => self.values[input].clone(),
        }
    }

    fn number(&self, input: usize) -> Option<Decimal> {
        match self.get(input) {
            Value::Number(number) => Some(number),
            _ => None,
        }
    }

    fn locate(&self, input: usize, point: Coord) -> Option<Location> {
        self.arguments[input - FIRST_PARAMETER].locate(point)
    }

    fn list(&self, input: usize) -> &[Value] {
        self.arguments[input - FIRST_PARAMETER].list()
    }
}

/// A member's own groups and rows. It has them only while it has events, unless it has rows even without.
pub(super) struct State {
    pub groups: Groups,
    ranking: Ranking,
    pub emitter: Emitter,
    /// How many events the groups have.
    events: i64,
}

impl State {
    /// The state of a member with no events. With `has_past`, what it has then is no news.
    pub fn new(
        template: &SqlTemplate,
        arguments: &Arc<[Argument]>,
        has_past: bool,
        environment: &mut Environment,
    ) -> Result<State, Failure> {
        let query = &template.own;
        let limit = template.limit.and_then(|limit| arguments[limit].value().to_f64());
        let board = Board::new(limit.map(|limit| limit as usize), query.emission == Emission::Whole);
        let mut state = State {
            groups: Groups::with_arguments(query, arguments.clone()),
            ranking: Ranking::new(query, board),
            emitter: Emitter::new(query),
            events: 0,
        };
        if has_past {
            state.emit(false, environment)?;
        }
        Ok(state)
    }

    /// Adds copies of an event to the group with this key, or takes some away.
    pub fn change(&mut self, scan: usize, key: &[u8], arguments: &[Value], copies: i64) {
        self.events += copies;
        let slot = self.groups.slot_for(key);
        for _ in 0..copies {
            self.groups.insert(slot, scan, arguments.iter());
        }
        for _ in copies..0 {
            self.groups.remove(slot, scan, arguments.iter());
        }
    }

    pub fn emit(&mut self, is_wanted: bool, environment: &mut Environment) -> Result<Option<GraphResult>, Failure> {
        self.ranking.renew(&mut self.groups, environment, u64::MAX);
        self.emitter.emit(&mut self.ranking.board, is_wanted)
    }

    pub fn has_events(&self) -> bool {
        self.events > 0
    }

    pub fn bytes(&self) -> usize {
        size_of::<State>() + STATE_BYTES + self.groups.bytes() + self.emitter.bytes()
    }
}
