//! The map of cursors that the subscriber to a prefix keeps.
//!
//! Each message has only the entries that have changed, and an empty value removes one. A group has up to two entries:
//! its own cursor under its name, and under a second key the steps that are under way there. The subscriber gives the
//! whole map back to resume, so these keys must stay readable from release to release.
//!
//! Here a [`Group`] is any entry of the catalogue: a query group, or a query with an entry of its own. [`cursor`] has
//! the form of a group's cursor and says what its steps are.

use super::cursor;
use crate::Group;
use gridtide_model::BarrierId;
use gridtide_proto::v1::{Start, SubscribeAllRequest};
use std::collections::BTreeMap;

pub(super) type CursorMap = BTreeMap<String, String>;

/// The key by which a subscription that resumes is known to be live, and so still gets a current result when a query is
/// replaced or resumed. No group has such a name.
const LIVE_KEY: &str = "*live";
/// The key of an index of the catalogue by which all groups that the subscriber has cursors for had been made.
const INDEX_KEY: &str = "*index";
/// What follows a group's name in the key of its steps.
const STEPS_SUFFIX: &str = " steps";
/// Two for each group that a cluster can have. Of the keys that a subscriber gives, this many are checked for being
/// gone.
const MAX_CURSORS: usize = 10_000;

fn begins_now(request: &SubscribeAllRequest) -> bool {
    request.start() != Start::Oldest
}

/// Whether a subscription began from now, on this call or on the call that it resumes.
pub(super) fn is_live(request: &SubscribeAllRequest) -> bool {
    begins_now(request) || request.after.contains_key(LIVE_KEY)
}

/// By group, the cursor after which a call begins. A group that has none is read from its oldest results on. `now` has
/// each group's latest cursor.
pub(super) fn first_cursors(
    request: &SubscribeAllRequest,
    groups: &[Group],
    now: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let opens_with_current = request.start() == Start::Current;
    let mut cursors = BTreeMap::new();
    for group in groups {
        if let Some(given) = find(&request.after, &group.name) {
            cursors.insert(group.name.clone(), given);
        } else if let Some(now) = now.get(&group.name)
            && begins_now(request)
        {
            cursors.insert(group.name.clone(), cursor::from_now(now, group, opens_with_current));
        }
    }
    cursors
}

/// Whether the subscriber has been served from a newer catalogue than that at `index`. A group that this coordinator does
/// not know may then be newer than its catalogue, and not gone.
pub(super) fn is_ahead_of(request: &SubscribeAllRequest, index: BarrierId) -> bool {
    first_index(request, index) > index
}

/// Records that the groups which are followed were listed at this index of the catalogue.
pub(super) fn announce_index(cursors: &mut CursorMap, index: BarrierId) {
    cursors.insert(INDEX_KEY.to_owned(), index.to_string());
}

/// The cursors of a call's first message: where each group begins, and the removal of every other key that was given.
/// The groups were listed at `index`.
pub(super) fn first_announcement(
    request: &SubscribeAllRequest,
    first_cursors: &BTreeMap<String, String>,
    index: BarrierId,
) -> CursorMap {
    let mut cursors = CursorMap::new();
    if !is_ahead_of(request, index) {
        for key in request.after.keys().take(MAX_CURSORS) {
            cursors.insert(key.clone(), String::new());
        }
        announce_index(&mut cursors, index);
    }
    for (group, cursor) in first_cursors {
        announce(&mut cursors, group, "", cursor);
    }
    if is_live(request) {
        cursors.insert(LIVE_KEY.to_owned(), "yes".to_owned());
    }
    cursors
}

/// The index of the catalogue that the subscriber's cursors are good for, once it has had the first announcement.
pub(super) fn first_index(request: &SubscribeAllRequest, index: BarrierId) -> BarrierId {
    let given = request.after.get(INDEX_KEY).and_then(|index| index.parse().ok());
    index.max(BarrierId(given.unwrap_or(0)))
}

/// A group's cursor, with its steps, among those that a subscriber has given.
pub(super) fn find(cursors: &CursorMap, group: &str) -> Option<String> {
    let own = cursors.get(group).cloned();
    match cursors.get(&steps_key(group)) {
        Some(steps) if !steps.is_empty() => Some(format!("{} {steps}", own.unwrap_or_default())),
        _ => own,
    }
}

/// Adds the entries that take a subscriber from a group's `old` cursor to its `new` one. If `new` is empty, the group
/// is gone.
pub(super) fn announce(cursors: &mut CursorMap, group: &str, old: &str, new: &str) {
    let (old_own, old_steps) = old.split_once(' ').unwrap_or((old, ""));
    let (new_own, new_steps) = new.split_once(' ').unwrap_or((new, ""));
    if new_own != old_own {
        cursors.insert(group.to_owned(), new_own.to_owned());
    }
    if new_steps != old_steps {
        cursors.insert(steps_key(group), new_steps.to_owned());
    }
}

fn steps_key(group: &str) -> String {
    format!("{group}{STEPS_SUFFIX}")
}
