//! The readers that wait for their next page of results.

use crate::Reply;
use crate::catalogue::{Found, find_query};
use crate::registry::Registry;
use gridtide_model::QueryId;
use gridtide_node::Now;
use gridtide_proto::internal::Catalogue;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tonic::Status;

/// A page that only moves the cursor is held back for this long, in case results follow.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// Where a reader waits until it is known which entry of the catalogue has its results. No entry has this name.
const UNSORTED: &str = "";

/// Tells a reader, and its replay, from all others. A subscription draws its first at random.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReaderId(pub u64);

impl ReaderId {
    /// The least id, with which a range of keys begins.
    pub(crate) const MIN: ReaderId = ReaderId(0);

    /// The id after this one. Ids wrap around.
    pub(crate) fn next(self) -> ReaderId {
        ReaderId(self.0.wrapping_add(1))
    }
}

struct Waiting<R, P> {
    read: R,
    since: Duration,
    reply: Reply<P>,
}

/// One attempt to make a reader's next page.
pub(crate) struct Attempt {
    /// The reader has waited long enough to be given a page that only moves its cursor.
    pub has_waited: bool,
    /// The name of the catalogue's entry whose results the reader waits for. The attempt may correct it.
    pub awaited: String,
}

/// `R` says where a reader stands, and `P` is its page.
pub(crate) struct Readers<R, P> {
    /// By the name of the catalogue's entry whose results they wait for.
    waiting: BTreeMap<String, Vec<Waiting<R, P>>>,
    /// The entries whose readers may have something to read. Only those readers are tried.
    woken: BTreeSet<String>,
}

impl<R, P> Default for Readers<R, P> {
    fn default() -> Self {
        Readers {
            waiting: BTreeMap::new(),
            woken: BTreeSet::new(),
        }
    }
}

impl<R, P> Readers<R, P> {
    pub fn add(&mut self, read: R, reply: Reply<P>, now: Now) {
        let waiting = Waiting {
            read,
            since: now.steady,
            reply,
        };
        self.waiting.entry(UNSORTED.to_owned()).or_default().push(waiting);
        self.woken.insert(UNSORTED.to_owned());
    }

    /// Has the readers of one entry tried at the next [`Readers::serve`].
    pub fn wake(&mut self, name: &str) {
        if self.waiting.contains_key(name) {
            self.woken.insert(name.to_owned());
        }
    }

    pub fn wake_all(&mut self) {
        self.woken.extend(self.waiting.keys().cloned());
    }

    /// Answers each woken reader for which `next_page` has a page or an error. The others go on waiting.
    pub fn serve(&mut self, now: Now, mut next_page: impl FnMut(&R, &mut Attempt) -> Result<Option<P>, Status>) {
        for name in std::mem::take(&mut self.woken) {
            for waiting in self.waiting.remove(&name).unwrap_or_default() {
                if waiting.reply.is_closed() {
                    continue;
                }
                let has_waited = now.since(waiting.since) >= PROGRESS_INTERVAL;
                let mut attempt = Attempt {
                    has_waited,
                    awaited: name.clone(),
                };
                match next_page(&waiting.read, &mut attempt).transpose() {
                    // A reader that has gone meanwhile keeps its cursor, so it loses nothing with the page.
                    Some(answer) => drop(waiting.reply.send(answer)),
                    None => self.waiting.entry(attempt.awaited).or_default().push(waiting),
                }
            }
        }
    }
}

/// Finds the query that a reader names. `known_id` is that of the query that the reader has been reading, so that it is
/// not given the results of a later query of the same name.
pub(crate) fn readable_query<'a>(
    catalogue: &'a Catalogue,
    registry: &Registry,
    name: &str,
    may_be_query_group: bool,
    known_id: Option<QueryId>,
) -> Result<Found<'a>, Status> {
    let found = match catalogue.queries.get(name) {
        Some(entry) if may_be_query_group => Ok(Found::Own(entry)),
        _ => find_query(catalogue, registry, name),
    };
    let id = match &found {
        Ok(Found::Member(registered, _)) => Some(registered.id),
        Ok(Found::Own(entry)) => Some(entry.id()),
        Err(_) => None,
    };
    if known_id.is_some() && known_id != id {
        return Err(removed(name));
    }
    found
}

pub(crate) fn removed(query: &str) -> Status {
    Status::not_found(format!("query {query} has been removed"))
}

pub(crate) fn too_old(query: &str, cursor: impl std::fmt::Display) -> Status {
    Status::out_of_range(format!(
        "the results of query {query} after cursor {cursor} are no longer kept. Subscribe from the start or from now, \
         and raise the stream's retention to keep more"
    ))
}

/// The error for a reader that has had all results before its query's failure.
pub(crate) fn has_failed(query: &str, reason: &str) -> Status {
    Status::failed_precondition(format!("query {query} has failed: {reason}"))
}

/// The error for a reader whose replay has failed, although the live computation did not.
pub(crate) fn cannot_recompute(query: &str, cursor: impl std::fmt::Display, reason: &str) -> Status {
    Status::failed_precondition(format!(
        "the results of query {query} after cursor {cursor} cannot be recomputed: {reason}"
    ))
}

/// The notice for a reader that passes a failure after which its query was started again.
pub(crate) fn gap_notice(query: &str, cursor: impl std::fmt::Display, reason: &str) -> String {
    format!("query {query} failed after cursor {cursor}, so results are missing there: {reason}")
}
