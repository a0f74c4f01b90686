//! Tells one worker of a query group which members have come and gone.
//!
//! The registry keeps a journal of each group's changed bindings. A sender goes through it a page at a time, and sends the
//! next page only once the worker has the last.

use super::execution_mode::{Reached, nested_member, text_of_binding};
use crate::registry::{Binding, JournalPlace, Registry, Template};
use gridtide_model::{BarrierId, BindingId, QueryId, TemplateId};
use gridtide_node::Now;
use gridtide_plans::{Constants, Likeness, MemberChange, Recogniser};
use gridtide_proto::internal::{JobId, MembershipUpdate};
use std::collections::BTreeMap;
use std::time::Duration;

/// Hundreds of groups may each make a page in one round of supervision, on the core's thread.
const PAGE_BINDINGS: usize = 2048;
const PAGE_BYTES: usize = 1 << 20;
/// Finding constants anew may take a parse, so such a binding counts as this much of a page.
const OUTDATED_BINDING_BYTES: usize = 1024;
const RESEND_AFTER: Duration = Duration::from_secs(1);

/// One of the query groups that a job computes.
pub(super) struct GroupMembers<'a> {
    pub group_id: QueryId,
    pub place_in_nest: Option<usize>,
    /// The ids of the group's templates, in the order of the job's examples.
    pub templates: &'a [TemplateId],
    /// How many of those examples come before the group's.
    pub first_template: usize,
    pub reached: Reached,
}

impl GroupMembers<'_> {
    /// The number by which workers know a binding. If it has none, the group no longer takes the nest's results.
    fn member(&self, id: BindingId) -> Option<u32> {
        self.place_in_nest.map_or(Some(id.0), |place| nested_member(place, id))
    }

    /// The job's templates for this query group, but for any that the registry has dropped since the job began.
    fn job_templates<'a>(&self, registry: &'a Registry) -> Vec<JobTemplate<'a>> {
        let Some(group) = registry.query_group(self.group_id) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for (place, id) in self.templates.iter().enumerate() {
            if let Some(template) = group.find_template(*id) {
                found.push(JobTemplate {
                    template,
                    number: (self.first_template + place) as u32,
                    is_outdated: Likeness::is_outdated(&template.key),
                });
            }
        }
        found
    }
}

/// A template as a job has it.
struct JobTemplate<'a> {
    template: &'a Template,
    /// An index into the job's examples.
    number: u32,
    /// An earlier release has stored the template, so its bindings' constants must be found anew.
    is_outdated: bool,
}

/// The members of the query group or the nest that a job computes.
pub(super) struct Members<'a> {
    pub job: JobId,
    pub groups: Vec<GroupMembers<'a>>,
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
    /// The last entry of each group's journal that has been sent.
    places: BTreeMap<QueryId, JournalPlace>,
    /// With the last page, the worker has every change up to this index of the catalogue.
    as_of: Option<BarrierId>,
    /// The journals have been found to have nothing after `places`, as of this index of the catalogue.
    read_through: Option<BarrierId>,
    pages_sent: u64,
    /// The last page, until the worker has it.
    unacknowledged: Option<SentPage>,
    /// The barrier that the worker cannot pass until it knows the members as of then.
    needed: BarrierId,
    outdated: BTreeMap<(QueryId, TemplateId), Outdated>,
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
        let has_changes = self.has_changes(members);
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

    fn place(&self, group: &GroupMembers) -> JournalPlace {
        self.places.get(&group.group_id).copied().unwrap_or_default()
    }

    fn has_changes(&mut self, members: &Members) -> bool {
        let has_change = |group: &GroupMembers| {
            let registered = members.registry.query_group(group.group_id);
            let may_have_one = registered.is_some_and(|known| Some(known.journal_changed_at) > self.read_through);
            may_have_one
                && members
                    .registry
                    .changes(group.group_id, self.place(group))
                    .next()
                    .is_some()
        };
        let has_changes = members.groups.iter().any(has_change);
        if !has_changes {
            self.read_through = Some(members.index);
        }
        has_changes
    }

    /// A binding as the worker is to have it, but for its number, and what that counts as on a page. None if the job is
    /// not to compute it.
    fn change_for(
        &mut self,
        id: BindingId,
        binding: Option<Binding>,
        group: &GroupMembers,
        templates: &[JobTemplate],
        registry: &Registry,
    ) -> Option<(MemberChange, usize)> {
        let binding = binding.filter(|binding| group.reached.needs(binding))?;
        let of_job = templates.iter().find(|of_job| of_job.template.id == binding.template)?;
        let template = of_job.template;
        let opens_at = binding.opening().map(|barrier| barrier.0);
        let mut bytes = binding.constants.len();
        let constants = if of_job.is_outdated {
            bytes += OUTDATED_BINDING_BYTES;
            let outdated = self
                .outdated
                .entry((group.group_id, template.id))
                .or_insert_with(|| Outdated::new(&template.example));
            let text = text_of_binding(group.group_id, id, registry)?;
            // An empty constant fits no template, so the worker fails that member alone.
            Constants::pack(&outdated.constants_of(&text).unwrap_or_else(|| vec![String::new()]))
        } else {
            Constants(binding.constants)
        };
        let change = MemberChange {
            template: Some(of_job.number),
            constants,
            leaves_at: (binding.open == 0).then_some(binding.changed_at.0),
            opens_at,
            ..MemberChange::default()
        };
        Some((change, bytes))
    }

    fn new_page(&mut self, members: &Members, share: u32) -> MembershipUpdate {
        let mut changes = Vec::new();
        let mut bindings = 0;
        let mut bytes = 0;
        for group in &members.groups {
            let templates = group.job_templates(members.registry);
            let mut last_place = self.place(group);
            for (place, binding) in members.registry.changes(group.group_id, last_place) {
                if bindings >= PAGE_BINDINGS || bytes >= PAGE_BYTES {
                    break;
                }
                bindings += 1;
                last_place = place;
                let id = place.binding;
                if id.0 % members.shares == share
                    && let Some(member) = group.member(id)
                {
                    // A change with no template says that the member is gone.
                    let (change, size) = self
                        .change_for(id, binding, group, &templates, members.registry)
                        .unwrap_or_default();
                    MemberChange { member, ..change }.pack(&mut changes);
                    bytes += size;
                }
            }
            self.places.insert(group.group_id, last_place);
        }
        MembershipUpdate {
            job: Some(members.job),
            number: self.pages_sent,
            changes: changes.into(),
            as_of: (!self.has_changes(members)).then_some(members.index.0),
        }
    }
}
