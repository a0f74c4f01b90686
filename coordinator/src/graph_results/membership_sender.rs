//! Tells one worker of a query group which members have come and gone.
//!
//! The registry keeps a journal of each group's changed bindings. A sender goes through it a page at a time, and sends the
//! next page only once the worker has the last.

use super::execution_mode::{Reached, text_of_binding};
use crate::registry::{Binding, JournalPlace, Registry};
use gridtide_model::{BarrierId, BindingId, QueryId, TemplateId};
use gridtide_node::Now;
use gridtide_plans::{Likeness, Recogniser};
use gridtide_proto::internal::{JobId, MemberChange, MembershipUpdate};
use std::collections::BTreeMap;
use std::time::Duration;

const PAGE_BINDINGS: usize = 8192;
const PAGE_BYTES: usize = 1 << 20;
/// Finding constants anew may take a parse, so such a binding counts as this much of a page.
const OUTDATED_BINDING_BYTES: usize = 1024;
const RESEND_AFTER: Duration = Duration::from_secs(1);

/// The members of the query group that a job computes.
pub(super) struct Members<'a> {
    pub job: JobId,
    pub group_id: QueryId,
    /// The ids of the job's templates, in the order of its examples.
    pub templates: &'a [TemplateId],
    pub reached: Reached,
    pub registry: &'a Registry,
    /// The catalogue's index that the registry is as of.
    pub index: BarrierId,
    /// Over how many workers the bindings are split.
    pub shares: u32,
}

/// Finds the constants of the bindings of a template that an earlier release has stored, from their queries' texts.
struct Outdated {
    recogniser: Recogniser,
    /// The key that the template's example has now.
    key: Option<String>,
}

impl Outdated {
    fn new(example: &str) -> Outdated {
        let mut recogniser = Recogniser::default();
        let example = recogniser.recognise(example).ok();
        let key = example.and_then(|(example, _)| Some(example.likeness.as_ref()?.template.clone()));
        Outdated { recogniser, key }
    }

    /// None if the text no longer has the template of the example.
    fn constants_of(&mut self, text: &str) -> Option<Vec<String>> {
        let (example, constants) = self.recogniser.recognise(text).ok()?;
        (Some(&example.likeness.as_ref()?.template) == self.key.as_ref()).then_some(constants)
    }
}

/// A page that was sent, and when it last was.
struct SentPage {
    page: MembershipUpdate,
    at: Duration,
}

#[derive(Default)]
pub(super) struct MembershipSender {
    /// The last entry of the journal that has been sent.
    place: JournalPlace,
    /// With the last page, the worker has every change up to this index of the catalogue.
    as_of: Option<BarrierId>,
    pages_sent: u64,
    /// The last page, until the worker has it.
    unacknowledged: Option<SentPage>,
    /// The barrier that the worker cannot pass until it knows the members as of then.
    needed: BarrierId,
    outdated: BTreeMap<TemplateId, Outdated>,
}

impl MembershipSender {
    /// Takes the worker's word on how many pages it has, and which barrier it waits at.
    pub fn hear(&mut self, pages: u64, needed: Option<BarrierId>) {
        if pages >= self.pages_sent {
            self.unacknowledged = None;
        }
        self.needed = self.needed.max(needed.unwrap_or(BarrierId::START));
    }

    /// The page to send now, if any, to the worker that has this share of the bindings.
    pub fn next(&mut self, members: &Members, share: u32, now: Now) -> Option<MembershipUpdate> {
        if let Some(sent) = &mut self.unacknowledged {
            if now.since(sent.at) < RESEND_AFTER {
                return None;
            }
            sent.at = now.steady;
            return Some(sent.page.clone());
        }
        let has_changes = members.registry.changes(members.group_id, self.place).next().is_some();
        let is_up_to_date = self.as_of.is_some_and(|as_of| as_of >= self.needed);
        if !has_changes && is_up_to_date {
            return None;
        }
        let page = self.new_page(members, share);
        self.as_of = page.as_of.map(BarrierId);
        self.pages_sent += 1;
        self.unacknowledged = Some(SentPage {
            page: page.clone(),
            at: now.steady,
        });
        Some(page)
    }

    /// A binding as the worker is to have it. None if the job does not run its template.
    fn change_for(&mut self, id: BindingId, binding: &Binding, members: &Members) -> Option<MemberChange> {
        let number = members
            .templates
            .iter()
            .position(|template| *template == binding.template)?;
        let template = members
            .registry
            .query_group(members.group_id)?
            .template(binding.template);
        let constants = if Likeness::is_outdated(&template.key) {
            let outdated = self
                .outdated
                .entry(template.id)
                .or_insert_with(|| Outdated::new(&template.example));
            let text = text_of_binding(members.group_id, id, members.registry)?;
            // An empty constant fits no template, so the worker fails that member alone.
            outdated.constants_of(&text).unwrap_or_else(|| vec![String::new()])
        } else {
            binding.texts()
        };
        Some(MemberChange {
            member: id.0,
            template: Some(number as u32),
            constants,
            leaves_at: (binding.open == 0).then_some(binding.changed_at.0),
            opens_at: binding.opening().map(|barrier| barrier.0),
        })
    }

    fn new_page(&mut self, members: &Members, share: u32) -> MembershipUpdate {
        let mut changes = members.registry.changes(members.group_id, self.place).peekable();
        let mut entries = Vec::new();
        let mut bytes = 0;
        for _ in 0..PAGE_BINDINGS {
            if bytes >= PAGE_BYTES {
                break;
            }
            let Some(place) = changes.next() else { break };
            self.place = place;
            let id = place.binding;
            let binding = members
                .registry
                .binding(members.group_id, id)
                .filter(|binding| members.reached.needs(binding));
            if id.0 % members.shares != share {
                continue;
            }
            let gone = MemberChange {
                member: id.0,
                ..MemberChange::default()
            };
            entries.push(
                binding
                    .and_then(|binding| self.change_for(id, binding, members))
                    .unwrap_or(gone),
            );
            if let Some(binding) = binding {
                let is_outdated = self.outdated.contains_key(&binding.template);
                bytes += binding.constants.len() + if is_outdated { OUTDATED_BINDING_BYTES } else { 0 };
            }
        }
        let is_last = changes.peek().is_none();
        MembershipUpdate {
            job: Some(members.job),
            number: self.pages_sent,
            entries,
            as_of: is_last.then_some(members.index.0),
        }
    }
}
