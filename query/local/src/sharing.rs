//! Sorts the graph queries of one process into query groups, and fans a query group's results out to its queries.

use gridtide_model::{GraphResult, MemberResult, ResultKind};
use gridtide_plans::{Constants, Failure, MemberChange, MembershipUpdate, Plan};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// One template with one set of constants.
struct Member {
    template: usize,
    /// The numbers of the equal queries that the member stands for. None are left once it has failed.
    numbers: Vec<usize>,
}

/// Queries over the same windows, each known by its number.
#[derive(Default)]
pub(crate) struct QueryGroup {
    /// One query of each template.
    examples: Vec<Arc<Plan>>,
    /// Each template's index in `examples`.
    templates: HashMap<String, usize>,
    /// Each member's index in `members`, by its template and constants. The membership update empties this.
    member_ids: HashMap<(usize, Vec<String>), u32>,
    members: Vec<Member>,
    query_count: usize,
}

/// The query groups of more than one query.
pub(crate) fn query_groups<'a>(plans: impl Iterator<Item = (usize, &'a Arc<Plan>)>) -> Vec<QueryGroup> {
    let mut all: BTreeMap<String, QueryGroup> = BTreeMap::new();
    for (number, plan) in plans {
        if let Some(likeness) = plan.likeness() {
            let group = all.entry(likeness.query_group).or_default();
            group.add(number, plan, likeness.template, likeness.constants);
        }
    }
    all.into_values().filter(|group| group.query_count > 1).collect()
}

impl QueryGroup {
    fn add(&mut self, number: usize, plan: &Arc<Plan>, template: String, constants: Vec<String>) {
        let new_template = self.examples.len();
        let template = *self.templates.entry(template).or_insert(new_template);
        if template == new_template {
            self.examples.push(plan.clone());
        }
        let new_id = self.members.len() as u32;
        let id = *self.member_ids.entry((template, constants)).or_insert(new_id);
        if id == new_id {
            self.members.push(Member {
                template,
                numbers: Vec::new(),
            });
        }
        self.members[id as usize].numbers.push(number);
        self.query_count += 1;
    }

    pub fn plan(&self) -> Arc<Plan> {
        Plan::of_group(&self.examples)
    }

    /// The update that names every member. It can be taken only once.
    pub fn take_membership_update(&mut self) -> MembershipUpdate {
        let entry = |((template, constants), member): ((usize, Vec<String>), u32)| MemberChange {
            member,
            template: Some(template as u32),
            constants: Constants::pack(&constants),
            leaves_at: None,
            opens_at: None,
        };
        MembershipUpdate {
            entries: self.member_ids.drain().map(entry).collect(),
            as_of: Some(u64::MAX),
        }
    }

    /// The queries that have not failed.
    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        self.members.iter().flat_map(|member| &member.numbers).copied()
    }

    /// Gives `take` each query's part of `result` that `is_shown`, or its failure.
    pub fn fan_out(
        &mut self,
        result: &GraphResult,
        is_shown: impl Fn(ResultKind) -> bool,
        mut take: impl FnMut(usize, Result<GraphResult, Failure>),
    ) {
        let mut give = |member: &mut Member, part: &MemberResult| {
            if !part.failure.is_empty() {
                for number in member.numbers.drain(..) {
                    take(number, Err(Failure(part.failure.clone())));
                }
            } else if is_shown(part.kind) {
                let own = GraphResult {
                    cursor: result.cursor,
                    kind: part.kind,
                    table: part.table.clone(),
                    read_at_micros: result.read_at_micros,
                    ..GraphResult::default()
                };
                for number in &member.numbers {
                    take(*number, Ok(own.clone()));
                }
            }
        };
        for part in &result.members {
            give(&mut self.members[part.member as usize], part);
        }
        // A member with no part of its own gets the blank of its template.
        let is_news = |blank: &MemberResult| is_shown(blank.kind) || !blank.failure.is_empty();
        if result.blanks.iter().any(is_news) {
            for (member, id) in self.members.iter_mut().zip(0..) {
                if result.members.binary_search_by_key(&id, |part| part.member).is_err() {
                    let blank = &result.blanks[member.template];
                    give(member, blank);
                }
            }
        }
    }
}
