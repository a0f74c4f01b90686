//! One subscription to all queries with a prefix.
//!
//! It reads each *group* once: a query group, or a query with an entry of its own. A message has the results of one
//! group, and that group's cursor. This file decides whose turn it is, and the groups' followers fill the messages.
//!
//! | Modules | Hold |
//! |---|---|
//! | `group` | What a group's follower must do, and how one is made |
//! | `cell_group`, `graph_group`, `lone_query` | The three kinds of follower |
//! | `filling`, `order` | When the follower of a query group must stop for room, or for another query group |
//! | `cursor`, `cursor_map` | Where the subscriber stands in one group, and in all |

mod cell_group;
mod cursor;
mod cursor_map;
mod filling;
mod graph_group;
mod group;
mod lone_query;
mod order;
#[cfg(test)]
mod tests;

use super::{AnyPage, Message, Need, PageRequest, Plans, Subscription};
use crate::registry::Registry;
use crate::{Group, ReaderId};
use cursor_map::CursorMap;
use gridtide_model::{BarrierId, QueryId};
use gridtide_proto::internal::ObserveRequest;
use gridtide_proto::v1::{Start, SubscribeAllRequest, SubscribeResponse};
use group::{GroupFollower, Options};
use order::{Point, Progress};
use std::collections::{BTreeMap, VecDeque};
use tonic::{Code, Status};

/// A group that the subscription reads.
struct Followed {
    follower: Box<dyn GroupFollower>,
    group: Group,
    reader: ReaderId,
    /// The group's cursor as the subscriber has it.
    cursor: String,
    /// Set if the group's last request was refused, so that the next must wait a while.
    was_refused: bool,
}

/// Each followed group is in one of `asking`, `ready` and `waiting`, or else has a request under way.
pub struct PrefixSubscription {
    options: Options,
    /// By group, the last cursor, if the subscription is to end.
    ends: Option<BTreeMap<String, String>>,
    /// By group, the cursor to begin after. An entry goes when its group is followed.
    first_cursors: BTreeMap<String, String>,
    /// The cursors that the subscriber gave, if it may have some for groups that were not known here yet.
    given_cursors: CursorMap,
    /// The index of the catalogue that the subscriber has been told.
    announced_index: BarrierId,
    /// The id that was last given to a group's reader.
    last_reader: ReaderId,
    /// The followed groups, by name.
    groups: BTreeMap<String, Followed>,
    progress: Progress,
    /// The groups that need a page.
    asking: Vec<String>,
    /// The groups that can fill a message, in the order of their turns.
    ready: VecDeque<String>,
    /// By the id of a query group, the groups that wait for it to move on.
    waiting: BTreeMap<QueryId, Vec<String>>,
    /// The cursors that go out in a message of their own: at first all, and later those of groups that are gone.
    announcement: Option<CursorMap>,
    /// The readers of the groups that have ended or are gone, until the caller takes them.
    finished_readers: Vec<ReaderId>,
    /// Set if the subscription goes on when retention has taken results. It has the notices of that which are still to
    /// be sent, with the next announcement.
    losses: Option<Vec<SubscribeResponse>>,
}

impl PrefixSubscription {
    /// `now` has the cursors of `groups` when the call began, if the request needs those. Readers' ids are counted from
    /// `first_reader`. `index` is that of the catalogue from which `groups` were listed.
    pub fn new(
        request: &SubscribeAllRequest,
        groups: &[Group],
        index: BarrierId,
        now: BTreeMap<String, String>,
        first_reader: ReaderId,
        plans: Plans,
    ) -> PrefixSubscription {
        let first_cursors = cursor_map::first_cursors(request, groups, &now);
        let announcement = cursor_map::first_announcement(request, &first_cursors, index);
        PrefixSubscription {
            options: Options {
                prefix: request.prefix.as_str().into(),
                only_observed: false,
                include_empty: request.include_empty,
                is_live: cursor_map::is_live(request),
                plans,
            },
            ends: request.until_caught_up.then_some(now),
            first_cursors,
            given_cursors: if cursor_map::is_ahead_of(request, index) {
                request.after.clone()
            } else {
                CursorMap::new()
            },
            announced_index: cursor_map::first_index(request, index),
            last_reader: first_reader,
            groups: BTreeMap::new(),
            progress: Progress::new(),
            asking: Vec::new(),
            ready: VecDeque::new(),
            waiting: BTreeMap::new(),
            announcement: Some(announcement),
            finished_readers: Vec::new(),
            losses: None,
        }
    }

    /// A subscription for all observers of prefixes, or for the backlog of one.
    pub fn for_observers(
        request: ObserveRequest,
        groups: &[Group],
        index: BarrierId,
        first_reader: ReaderId,
        plans: Plans,
    ) -> Result<PrefixSubscription, Status> {
        let is_backlog = request.backlog.is_some();
        let backlog = request.backlog.unwrap_or_default();
        let until = backlog.until.unwrap_or_default().by_group;
        let mut ends = BTreeMap::new();
        for group in groups {
            if let Some(cursor) = cursor_map::find(&until, &group.name) {
                let end = cursor::last_begun(&cursor, group)?;
                ends.extend(end.map(|end| (group.name.clone(), end)));
            }
        }
        let history = SubscribeAllRequest {
            prefix: backlog.prefix,
            start: Start::Oldest.into(),
            after: request.after.unwrap_or_default().by_group,
            until_caught_up: is_backlog,
            ..SubscribeAllRequest::default()
        };
        let mut subscription = PrefixSubscription::new(&history, groups, index, ends, first_reader, plans);
        subscription.options.only_observed = !is_backlog;
        subscription.losses = Some(Vec::new());
        Ok(subscription)
    }

    pub fn prefix(&self) -> &str {
        &self.options.prefix
    }

    pub fn is_to_end(&self) -> bool {
        self.ends.is_some()
    }

    /// Reads a group anew from its oldest results, since retention has taken those after its cursor.
    fn skip_lost_results(&mut self, name: &str) -> Result<(), Status> {
        let followed = self.groups.remove(name).expect("a group that was refused is followed");
        self.finished_readers.push(followed.reader);
        cursor_map::announce(self.announcement.get_or_insert_default(), name, &followed.cursor, "");
        self.losses.get_or_insert_default().push(SubscribeResponse {
            query: name.to_owned(),
            gap: format!(
                "retention took results of queries that read {}; it went on with the oldest that are kept",
                followed.group.streams.join(", ")
            ),
            ..SubscribeResponse::default()
        });
        // With no members to go by, the follower begins where the group did.
        self.add_group(&followed.group, &Registry::default())
    }

    /// Whether [`PrefixSubscription::follow`] would have anything to do.
    pub fn finds_news_in(&self, groups: &[Group]) -> bool {
        let has_new_group = groups.iter().any(|group| !self.groups.contains_key(&group.name));
        has_new_group || !self.waiting.is_empty()
    }

    /// Begins to follow the groups that are new to the subscription. With those that it has been given before, `groups` must be
    /// all that the catalogue has at `index`.
    pub fn follow(&mut self, groups: &[Group], registry: &Registry, index: BarrierId) -> Result<(), Status> {
        for group in groups {
            let is_gone_by_end = self.ends.as_ref().is_some_and(|ends| !ends.contains_key(&group.name));
            if !self.groups.contains_key(&group.name) && !is_gone_by_end {
                if let Some(given) = cursor_map::find(&self.given_cursors, &group.name) {
                    self.first_cursors.entry(group.name.clone()).or_insert(given);
                    self.given_cursors
                        .retain(|key, _| key.split(' ').next() != Some(&group.name));
                }
                self.add_group(group, registry)?;
                if index > self.announced_index {
                    cursor_map::announce_index(self.announcement.get_or_insert_default(), index);
                    self.announced_index = index;
                }
            }
        }
        // A query group that is waited for and still not followed has lost the queries that waited.
        let awaited: Vec<QueryId> = self.waiting.keys().copied().collect();
        for query_group in awaited {
            self.end_unless_followed(query_group);
        }
        Ok(())
    }

    fn add_group(&mut self, group: &Group, registry: &Registry) -> Result<(), Status> {
        self.last_reader = self.last_reader.next();
        let reader = self.last_reader;
        let cursor = self.first_cursors.remove(&group.name).unwrap_or_default();
        let end = self.ends.as_ref().and_then(|ends| ends.get(&group.name));
        let until = end.map_or("", String::as_str);
        let followed = Followed {
            follower: group::follower(group, reader, &cursor, until, &self.options, registry)?,
            group: group.clone(),
            reader,
            cursor,
            was_refused: false,
        };
        self.groups.insert(group.name.clone(), followed);
        if let Some(query_group) = group.query_group {
            self.progress.insert(query_group, Point::Start);
        }
        self.asking.push(group.name.clone());
        Ok(())
    }

    /// Gives a group its turn at a message, and adds the group's cursor if that has moved.
    fn fill(&mut self, group: &str, message: &mut Message) -> Result<Need, Status> {
        let followed = self.groups.get_mut(group).expect("a group that is ready is followed");
        let need = followed.follower.fill(message, &self.progress)?;
        let cursor = followed.follower.cursor();
        cursor_map::announce(&mut message.cursors, group, &followed.cursor, &cursor);
        followed.cursor = cursor;
        if let Some(query_group) = followed.group.query_group {
            let point = followed.follower.point();
            self.note_progress(query_group, point);
        }
        Ok(need)
    }

    /// Queues a group for what it needs after its turn.
    fn schedule(&mut self, group: String, need: Need) {
        match need {
            Need::Page => self.asking.push(group),
            Need::Room => self.ready.push_back(group),
            Need::Nothing => self.finish(&group),
            Need::QueryGroup(query_group) => {
                self.waiting.entry(query_group).or_default().push(group);
                // A subscription that is to end looks for no new query groups, so it must not wait for one.
                if self.ends.is_some() {
                    self.end_unless_followed(query_group);
                }
            }
        }
    }

    /// Stops waiting for a query group that the subscription has never read.
    fn end_unless_followed(&mut self, query_group: QueryId) {
        if !self.progress.contains_key(&query_group) {
            self.note_progress(query_group, Point::End);
        }
    }

    /// Records how far a query group has come. If it has moved, the groups that wait for it get another turn.
    fn note_progress(&mut self, query_group: QueryId, point: Point) {
        let before = self.progress.insert(query_group, point);
        if before == Some(point) {
            return;
        }
        if let Some(groups) = self.waiting.remove(&query_group) {
            self.ready.extend(groups);
        }
    }

    /// Stops following a group.
    fn finish(&mut self, group: &str) {
        let Some(followed) = self.groups.remove(group) else {
            return;
        };
        self.finished_readers.push(followed.reader);
        if let Some(query_group) = followed.group.query_group {
            self.note_progress(query_group, Point::End);
        }
    }
}

impl Subscription for PrefixSubscription {
    fn take_requests(&mut self) -> Vec<PageRequest> {
        let mut requests = Vec::new();
        for name in self.asking.drain(..) {
            let followed = &self.groups[&name];
            requests.push(PageRequest {
                name,
                read: followed.follower.request(),
                should_wait: followed.was_refused,
            });
        }
        requests
    }

    fn take(&mut self, group: String, answer: Result<AnyPage, Status>) -> Result<(), Status> {
        let followed = self
            .groups
            .get_mut(&group)
            .expect("a group stays until its request is answered");
        followed.was_refused = answer.is_err();
        match followed.follower.take(answer) {
            Ok(()) => self.ready.push_back(group),
            // Only so many query groups can be read from the log at one time.
            Err(status) if status.code() == Code::ResourceExhausted => self.asking.push(group),
            Err(status) if status.code() == Code::NotFound => {
                let announcement = self.announcement.get_or_insert_default();
                cursor_map::announce(announcement, &group, &followed.cursor, "");
                self.finish(&group);
            }
            Err(status)
                if status.code() == Code::OutOfRange && self.losses.is_some() && !followed.cursor.is_empty() =>
            {
                self.skip_lost_results(&group)?;
            }
            Err(status) => return Err(status),
        }
        Ok(())
    }

    fn next_message(&mut self, mut message: Message) -> Result<Option<Message>, Status> {
        if let Some(cursors) = self.announcement.take() {
            message.cursors = cursors;
            for notice in self.losses.iter_mut().flat_map(std::mem::take) {
                message.begin_part(notice);
            }
            return Ok(Some(message));
        }
        let Some(group) = self.ready.pop_front() else {
            return Ok(None);
        };
        let need = self.fill(&group, &mut message)?;
        self.schedule(group, need);
        Ok(Some(message))
    }

    fn takes_long(&self) -> bool {
        let next = self.ready.front();
        next.is_some_and(|group| self.groups[group].follower.takes_long())
    }

    fn has_ended(&self) -> bool {
        self.ends.is_some() && self.groups.is_empty() && self.announcement.is_none()
    }

    fn take_finished_readers(&mut self) -> Vec<ReaderId> {
        std::mem::take(&mut self.finished_readers)
    }

    fn readers(&self) -> Vec<ReaderId> {
        let mut readers: Vec<ReaderId> = self.groups.values().map(|followed| followed.reader).collect();
        readers.extend(&self.finished_readers);
        readers
    }
}
