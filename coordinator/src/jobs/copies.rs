//! Copies of the result logs that other coordinators own.
//!
//! A coordinator that has readers for another's entry asks that owner once for all of them. It says where its copy stands,
//! and the owner answers when its own log has more. So at most one piece is under way, a slow copy holds nothing up, and a
//! lost message only needs the request again.
//!
//! Results are the same on any coordinator, so a copy goes on from where it stands when its entry gets another owner.

use super::{Context, Reminder};
use gridtide_model::{BarrierId, QueryId};
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::copy_piece::Contents;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Catalogue, CopyKey, CopyPiece, CopyPlace, CopyRequest};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A copy is dropped when no reader has come for this long.
const KEPT_FOR: Duration = Duration::from_secs(10);
/// A request is repeated several times a second, so one that is this old is no longer meant.
const REQUEST_LAPSES_AFTER: Duration = Duration::from_secs(2);

/// The part of a [`Context`] that asking an owner takes. A reader has borrowed the rest by then.
pub(crate) struct Asker<'a> {
    pub catalogue: &'a Catalogue,
    pub index: BarrierId,
    pub post: &'a mut Post,
    pub now: Now,
}

impl Context<'_> {
    fn asker(&mut self) -> Asker<'_> {
        Asker {
            catalogue: self.catalogue,
            index: self.index,
            post: self.post,
            now: self.now,
        }
    }
}

struct Wanted<C> {
    /// The name of the catalogue's entry.
    name: String,
    /// None until the owner has answered.
    copy: Option<C>,
    place: Option<CopyPlace>,
    last_needed: Duration,
    reminder: Reminder<(NodeId, Option<CopyPlace>)>,
}

impl<C> Wanted<C> {
    fn ask_if_due(&mut self, key: CopyKey, asker: &mut Asker) {
        let Some(owner) = asker.catalogue.owner_of(QueryId(key.query)) else {
            return;
        };
        if self.reminder.is_due((owner, self.place), asker.now) {
            let request = CopyRequest {
                key: Some(key),
                name: self.name.clone(),
                place: self.place,
            };
            asker.post.send_as_of(owner, Body::CopyRequest(request), asker.index.0);
        }
    }
}

/// The copies of one kind of query that this coordinator's readers want.
pub(crate) struct Copies<C>(BTreeMap<CopyKey, Wanted<C>>);

impl<C> Default for Copies<C> {
    fn default() -> Copies<C> {
        Copies(BTreeMap::new())
    }
}

impl<C> Copies<C> {
    /// A copy and its place. None until the owner has answered.
    pub fn get(&self, key: CopyKey) -> Option<(&C, CopyPlace)> {
        let wanted = self.0.get(&key)?;
        wanted.copy.as_ref().zip(wanted.place)
    }

    pub fn is_wanted(&self, key: CopyKey) -> bool {
        self.0.contains_key(&key)
    }

    /// Keeps a copy for a while, and begins it if there is none.
    pub fn want(&mut self, key: CopyKey, name: &str, asker: &mut Asker) {
        let wanted = self.0.entry(key).or_insert_with(|| Wanted {
            name: name.to_owned(),
            copy: None,
            place: None,
            last_needed: Duration::ZERO,
            reminder: Reminder::default(),
        });
        wanted.last_needed = asker.now.steady;
        wanted.ask_if_due(key, asker);
    }

    /// One copy's share of a budget that all have together.
    pub fn share_of(&self, budget: usize) -> usize {
        budget / self.0.len().max(1)
    }

    /// Takes a piece if it is the next of its copy, and asks for the one after. `apply` gives the copy with the piece's
    /// contents, or None if they make no sense. Returns the name of the entry, whose readers may now have something to read.
    pub fn take(
        &mut self,
        piece: CopyPiece,
        context: &mut Context,
        apply: impl FnOnce(Option<C>, Contents, CopyPlace) -> Option<C>,
    ) -> Option<String> {
        let key = piece.key?;
        let wanted = self.0.get_mut(&key).filter(|wanted| wanted.place == piece.after)?;
        let Some((contents, place)) = piece.contents.zip(piece.place) else {
            return self.0.remove(&key).map(|gone| gone.name);
        };
        wanted.copy = apply(wanted.copy.take(), contents, place);
        if wanted.copy.is_none() {
            tracing::warn!("a piece of the results of query {} is unreadable", wanted.name);
        }
        wanted.place = wanted.copy.as_ref().map(|_| place);
        wanted.ask_if_due(key, &mut context.asker());
        Some(wanted.name.clone())
    }

    /// Drops the copies that are no longer needed, and repeats the requests of the others.
    pub fn supervise(&mut self, context: &mut Context) {
        self.0.retain(|key, wanted| {
            context.now.since(wanted.last_needed) < KEPT_FOR && !context.owns(QueryId(key.query))
        });
        for (key, wanted) in &mut self.0 {
            wanted.ask_if_due(*key, &mut context.asker());
        }
    }
}

/// What an owner has for a request.
pub(crate) enum Answer {
    /// The copy has all that there is for now.
    NotYet,
    /// The owner has no such log, and will have none.
    Gone,
    /// The contents take the copy to this place.
    Piece(Box<Contents>, CopyPlace),
}

struct Waiting {
    request: CopyRequest,
    since: Duration,
}

/// The requests of other coordinators that wait for this one's logs of one kind.
#[derive(Default)]
pub(crate) struct Requests {
    /// By the id of the catalogue's entry.
    waiting: BTreeMap<QueryId, BTreeMap<(CopyKey, NodeId), Waiting>>,
    /// The entries whose logs may have something new.
    woken: BTreeSet<QueryId>,
}

impl Requests {
    pub fn add(&mut self, from: NodeId, request: CopyRequest, now: Now) {
        let Some(key) = request.key else { return };
        let entry = QueryId(key.query);
        let waiting = Waiting {
            request,
            since: now.steady,
        };
        self.waiting.entry(entry).or_default().insert((key, from), waiting);
        self.woken.insert(entry);
    }

    pub fn wake(&mut self, entry: QueryId) {
        if self.waiting.contains_key(&entry) {
            self.woken.insert(entry);
        }
    }

    pub fn wake_all(&mut self) {
        self.woken.extend(self.waiting.keys());
    }

    /// Sends each woken request's answer, if there is one yet.
    pub fn serve(&mut self, context: &mut Context, answer: impl Fn(CopyKey, &CopyRequest, &Context) -> Answer) {
        for entry in std::mem::take(&mut self.woken) {
            let mut of_entry = self.waiting.remove(&entry).unwrap_or_default();
            if !context.owns(entry) {
                continue;
            }
            of_entry.retain(|&(key, from), Waiting { request, since }| {
                let (contents, place) = match answer(key, request, context) {
                    Answer::NotYet => return context.now.since(*since) < REQUEST_LAPSES_AFTER,
                    Answer::Gone => (None, None),
                    Answer::Piece(contents, place) => (Some(*contents), Some(place)),
                };
                let piece = CopyPiece {
                    key: Some(key),
                    after: request.place,
                    place,
                    contents,
                };
                context.post.send_as_of(from, Body::CopyPiece(piece), context.index.0);
                false
            });
            if !of_entry.is_empty() {
                self.waiting.insert(entry, of_entry);
            }
        }
    }
}
