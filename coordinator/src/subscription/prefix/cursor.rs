//! Where a subscription to a prefix stands in one group.
//!
//! One result of a query group may be for a million queries, and so take many messages. The cursor of each message says
//! which query comes next. As text it is the group's own cursor, and then a word for each *step* that is under way:
//!
//! ```text
//! CURSOR split:CURSOR:BINDING:NAME revision:BARRIER:NAME failure:BARRIER:NAME opening:BARRIER:NAME
//! ```

use crate::Group;
use crate::registry::Name;
use crate::subscription::bounds::{Cursor, not_a_cursor, text_or_empty};
use gridtide_model::{BarrierId, BindingId, GraphCursor, Position};
use std::fmt;
use tonic::Status;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct GroupCursor<C> {
    /// The subscriber has every result up to here. None before the oldest.
    pub after: Option<C>,
    pub split: Option<Split<C>>,
    /// The subscriber has the current results of the revisions before this mark.
    pub next_revision: Option<Mark>,
    /// The subscriber has been told of the failures before this mark.
    pub next_failure: Option<Mark>,
    /// The queries that ran at this mark's barrier are due their current results, from its name on.
    pub opening: Option<Mark>,
}

/// A result after the cursor that only some queries have had.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Split<C> {
    pub result: C,
    /// The first query that is still due the result.
    pub next: Turn,
}

/// A query's place among those that get one result. They take turns by binding, and then by name. The default is before
/// all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Turn {
    /// Always [`BindingId::MIN`] for cell queries, which go by name alone.
    pub binding: BindingId,
    pub name: Name,
}

/// A place among the changes to a query group's members, which are in order of barrier and then of the query's name.
/// The default is before all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    pub barrier: BarrierId,
    pub name: Name,
}

impl Mark {
    pub fn at(barrier: BarrierId, name: &Name) -> Mark {
        Mark {
            barrier,
            name: name.clone(),
        }
    }

    /// The mark after all changes at `barrier`.
    pub fn past(barrier: BarrierId) -> Mark {
        Mark {
            barrier: barrier.next(),
            name: Name::default(),
        }
    }

    /// The mark as the registry's indexes take it.
    pub fn into_key(self) -> (BarrierId, Name) {
        (self.barrier, self.name)
    }

    fn parse(text: &str) -> Option<Mark> {
        let (barrier, name) = text.split_once(':')?;
        Some(Mark {
            barrier: BarrierId(barrier.parse().ok()?),
            name: name.into(),
        })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.barrier, self.name)
    }
}

impl<C: Cursor> Split<C> {
    fn parse(text: &str) -> Option<Split<C>> {
        let (result, rest) = text.split_once(':')?;
        let (binding, name) = rest.split_once(':')?;
        Some(Split {
            result: C::from_text(result)?,
            next: Turn {
                binding: BindingId(binding.parse().ok()?),
                name: name.into(),
            },
        })
    }
}

impl<C: Cursor> GroupCursor<C> {
    /// A cursor with no step under way.
    pub fn at(after: Option<C>) -> GroupCursor<C> {
        GroupCursor {
            after,
            split: None,
            next_revision: None,
            next_failure: None,
            opening: None,
        }
    }

    pub fn parse(text: &str) -> Result<GroupCursor<C>, Status> {
        let mut words = text.split(' ');
        let after = C::given(words.next().unwrap_or_default())?;
        let mut cursor = GroupCursor::at(after);
        for word in words {
            cursor.read_step(word).ok_or_else(|| not_a_cursor(text))?;
        }
        Ok(cursor)
    }

    /// None if `word` is no step.
    fn read_step(&mut self, word: &str) -> Option<()> {
        let (step, rest) = word.split_once(':')?;
        match step {
            "split" => self.split = Some(Split::parse(rest)?),
            "revision" => self.next_revision = Some(Mark::parse(rest)?),
            "failure" => self.next_failure = Some(Mark::parse(rest)?),
            "opening" => self.opening = Some(Mark::parse(rest)?),
            _ => return None,
        }
        Some(())
    }

    /// The first query that is still to get a result. None if all have had it.
    pub fn first_due(&self, result: C) -> Option<Turn> {
        match &self.split {
            Some(split) if result < split.result => None,
            Some(split) if result == split.result => Some(split.next.clone()),
            _ => Some(Turn::default()),
        }
    }

    /// Records that a message has ended within a result, before the query with this binding and name.
    pub fn split_at(&mut self, result: C, binding: BindingId, name: &Name) {
        let next = Turn {
            binding,
            name: name.clone(),
        };
        self.split = Some(Split { result, next });
    }

    /// Records that all queries have every result up to `cursor`.
    pub fn move_to(&mut self, cursor: C) {
        self.after = self.after.max(Some(cursor));
        if self.split.as_ref().is_some_and(|split| split.result <= cursor) {
            self.split = None;
        }
    }
}

impl<C: Cursor> fmt::Display for GroupCursor<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text_or_empty(self.after))?;
        if let Some(Split { result, next }) = &self.split {
            write!(f, " split:{}:{}:{}", result.to_text(), next.binding, next.name)?;
        }
        if let Some(mark) = &self.next_revision {
            write!(f, " revision:{mark}")?;
        }
        if let Some(mark) = &self.next_failure {
            write!(f, " failure:{mark}")?;
        }
        if let Some(mark) = &self.opening {
            write!(f, " opening:{mark}")?;
        }
        Ok(())
    }
}

/// The cursor of the last result that any query has had at a group's cursor. None before the oldest.
pub(super) fn last_begun(cursor: &str, group: &Group) -> Result<Option<String>, Status> {
    fn of<C: Cursor>(text: &str) -> Result<Option<String>, Status> {
        let GroupCursor { after, split, .. } = GroupCursor::<C>::parse(text)?;
        let last = after.max(split.map(|split| split.result));
        Ok(last.map(|cursor| cursor.to_text()))
    }
    if group.is_graph {
        of::<GraphCursor>(cursor)
    } else {
        of::<Position>(cursor)
    }
}

/// The cursor from which a live subscription begins in a group that has come to `now`. It is past the revisions and the
/// failures that there have been.
pub(super) fn from_now(now: &str, group: &Group, opens_with_current: bool) -> String {
    let mut cursor = now.to_owned();
    if group.has_revisions {
        cursor += &format!(" revision:{}", Mark::past(group.barrier));
    }
    if group.has_failures {
        cursor += &format!(" failure:{}", Mark::past(group.barrier));
    }
    if opens_with_current {
        cursor += &format!(" opening:{}", Mark::at(group.barrier, &Name::default()));
    }
    cursor
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subscription::prefix::cursor_map::{CursorMap, announce, find};
    use tonic::Code;

    #[test]
    fn a_cursor_is_read_as_it_was_written() {
        let mut whole = GroupCursor {
            next_revision: Some(Mark::past(BarrierId(11))),
            next_failure: Some(Mark::at(BarrierId(4), &"x".into())),
            opening: Some(Mark::at(BarrierId(9), &"a:b".into())),
            ..GroupCursor::at(Some(Position(7)))
        };
        whole.split_at(Position(8), BindingId(3), &"user:é/1".into());
        assert_eq!(
            whole.to_string(),
            "0000000000000007 split:0000000000000008:3:user:é/1 revision:12: failure:4:x opening:9:a:b"
        );
        assert_eq!(GroupCursor::at(Some(Position(1))).to_string(), "0000000000000001");

        let only_steps = GroupCursor {
            after: None,
            ..whole.clone()
        };
        for cursor in [only_steps, whole, GroupCursor::at(Some(Position(1)))] {
            let mut given = CursorMap::new();
            announce(&mut given, "g", "0000000000000000 opening:1:", &cursor.to_string());
            assert_eq!(GroupCursor::parse(&find(&given, "g").unwrap()).unwrap(), cursor);
            assert_eq!(given["g"], text_or_empty(cursor.after));
        }
    }

    #[test]
    fn a_malformed_step_is_refused() {
        for step in ["split:8", "revision:x:", "opening:1", "other:1:a", ""] {
            let refusal = GroupCursor::<Position>::parse(&format!("0000000000000001 {step}")).unwrap_err();
            assert_eq!(refusal.code(), Code::InvalidArgument, "{step}");
        }
    }
}
