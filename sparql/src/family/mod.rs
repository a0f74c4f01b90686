//! The members of a family, evaluated together. An instant costs nothing for a member that it does not touch.
//!
//! They begin in one [`Lane`], which has one budget. A lane that passes it is split in two, and those are built anew from
//! the tables. So a member fails only when it is alone in its lane, as it would have with no family.

mod audience;
mod index;
mod lane;

pub(crate) use audience::Audience;

use crate::budget::guarded;
use crate::dataflow::Dataflow;
use crate::dictionary::Marks;
use crate::{Failure, Family};
use gridtide_proto::internal::graph_result::Kind;
use gridtide_proto::internal::{GraphCursor, GraphResult, MemberResult};
use lane::Lane;
use std::sync::Arc;

/// Each split may take a whole budget of time. Past this many in one instant, a lane fails with all its members.
const MAX_SPLITS_PER_INSTANT: usize = 64;

/// One template with one set of constants. It may stand for many equal queries.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: u32,
    /// An index into the family's examples.
    pub shape: usize,
    pub constants: Box<[Box<str>]>,
}

pub(crate) struct Members {
    family: Arc<Family>,
    lanes: Vec<Lane>,
    /// How many of them have taken in the present changes to the tables.
    stepped: usize,
    /// There was an instant before this one.
    has_past: bool,
    splits: usize,
    failures: Vec<MemberResult>,
    /// For each shape, what a member gets that no row has reached.
    blanks: Vec<lane::Tail>,
}

impl Members {
    pub fn new(family: &Arc<Family>) -> Members {
        let blanks = family.shapes.iter().map(lane::Tail::new).collect();
        Members {
            family: family.clone(),
            lanes: Vec::new(),
            stepped: 0,
            has_past: false,
            splits: 0,
            failures: Vec::new(),
            blanks,
        }
    }

    /// It takes part from the next instant on, as if it had always been there.
    pub fn add(&mut self, member: Member) -> Result<(), Failure> {
        if self.family.shapes.get(member.shape).is_none_or(|shape| shape.lifted.tests.len() != member.constants.len()) {
            return Err(Failure("a member does not fit its family".to_owned()));
        }
        let fitting = self.lanes.iter_mut().skip(self.stepped).filter(|lane| lane.takes(member.shape));
        match fitting.max_by_key(|lane| lane.audience.len()) {
            Some(lane) => lane.add(member),
            None => self.lanes.push(Lane::new(&self.family, vec![member])),
        }
        Ok(())
    }

    pub fn remove(&mut self, id: u32) {
        self.lanes.iter_mut().for_each(|lane| lane.remove(id));
    }

    pub fn is_stepping(&self) -> bool {
        self.stepped > 0 || self.splits > 0
    }

    /// Passes the tables' changes on, and tells whether that is done. It is not after a lane has failed.
    pub fn step(&mut self, flow: &mut Dataflow, cursor: GraphCursor) -> bool {
        while let Some(lane) = self.lanes.get_mut(self.stepped) {
            flow.meter.begin_instant();
            let Err(failure) = guarded(|| lane.step(flow, cursor, self.has_past)) else {
                self.stepped += 1;
                continue;
            };
            let mut members = self.lanes.swap_remove(self.stepped).audience.into_members();
            self.splits += 1;
            if members.len() < 2 || self.splits > MAX_SPLITS_PER_INSTANT {
                self.failures.extend(members.iter().map(|member| failed(member.id, &failure)));
            } else {
                members.sort_unstable_by_key(|member| (member.shape, member.id));
                let (first, last) = (members[0].shape, members[members.len() - 1].shape);
                let half = if first == last {
                    members.len() / 2
                } else {
                    members.partition_point(|member| member.shape <= first.midpoint(last))
                };
                self.lanes.extend([members.split_off(half), members].map(|members| Lane::new(&self.family, members)));
            }
            return false;
        }
        flow.store.forget_changes();
        (self.stepped, self.splits) = (0, 0);
        true
    }

    /// What its members give for all that was stepped since the last instant.
    pub fn emit(&mut self, flow: &mut Dataflow, cursor: GraphCursor, is_wanted: bool) -> Result<GraphResult, Failure> {
        let mut result = GraphResult { members: std::mem::take(&mut self.failures), ..GraphResult::default() };
        result.set_kind(if is_wanted { Kind::Quiet } else { Kind::Baseline });
        flow.meter.begin_instant();
        for (blank, shape) in self.blanks.iter_mut().zip(0..) {
            blank.take(Vec::new(), &mut flow.context(cursor), 0)?;
            result.blanks.push(blank.emit(shape, is_wanted, &flow.dictionary));
        }
        self.lanes.iter_mut().for_each(|lane| lane.emit(is_wanted, &flow.dictionary, &mut result));
        self.lanes.retain(|lane| lane.audience.len() > 0);
        result.members.sort_unstable_by_key(|own| own.member);
        self.has_past = true;
        Ok(result)
    }

    pub fn rows(&self) -> usize {
        self.lanes.iter().map(Lane::rows).sum()
    }

    pub fn mark(&self, marks: &mut Marks) {
        self.lanes.iter().for_each(|lane| lane.mark(marks));
        self.blanks.iter().for_each(|blank| blank.mark(marks));
    }
}

fn failed(member: u32, failure: &Failure) -> MemberResult {
    MemberResult { member, failure: failure.0.clone(), ..MemberResult::default() }
}
