//! A subgroup's members, indexed by their constants, so that a row finds the members that want it.

use super::Member;
use super::index::{Filter, Index, key_of};
use crate::dataflow::Context;
use crate::dictionary::TermId;
use crate::expression::{Expression, Function, Scope};
use crate::plan::Test;
use crate::{Failure, QueryGroupPlan};
use foldhash::{HashMap, HashSet};
use gridtide_instants::{Archive, Kept};
use std::sync::Arc;

/// The members of one template.
#[derive(Default)]
struct OfTemplate {
    /// Indexed by all the terms that must be the same, and by the first other test.
    whole: Index,
    /// An index for each test alone. Empty if the template has only one test, since `whole` then serves.
    parts: Vec<Index>,
    /// The members that have yet to get the rows that the tables already hold.
    newcomers: HashSet<u32>,
}

pub(crate) struct PredicateIndex {
    query_group: Arc<QueryGroupPlan>,
    members: HashMap<u32, Member>,
    templates: Vec<OfTemplate>,
}

/// The key and the filter under which a member with these constants is filed, or a row with these terms is looked up.
fn key_and_filter<'a>(tests: &'a [Test], terms: impl Iterator<Item = &'a str> + Clone) -> (u64, Option<Filter<'a>>) {
    let is_same = |(test, _): &(&Test, &str)| matches!(test, Test::Same);
    let mut tested = tests.iter().zip(terms);
    let key = key_of(tested.clone().filter(is_same).map(|(_, term)| term));
    let filter = tested.find(|pair| !is_same(pair));
    (key, filter)
}

impl PredicateIndex {
    pub(super) fn new(query_group: &Arc<QueryGroupPlan>) -> PredicateIndex {
        let templates = query_group.templates.iter().map(|_| OfTemplate::default()).collect();
        PredicateIndex {
            query_group: query_group.clone(),
            members: HashMap::default(),
            templates,
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub(super) fn has(&self, id: u32) -> bool {
        self.members.contains_key(&id)
    }

    pub(super) fn get(&self, id: u32) -> &Member {
        &self.members[&id]
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = u32> {
        self.members.keys().copied()
    }

    pub(super) fn into_members(self) -> Vec<Member> {
        self.members.into_values().collect()
    }

    /// Adds a member to its template's indexes and newcomers, or removes it from them.
    fn file(&mut self, member: &Member, is_added: bool) {
        let tests = &self.query_group.templates[member.template].lifted.tests;
        let indexes = &mut self.templates[member.template];
        let (key, filter) = key_and_filter(tests, member.constants.iter().map(AsRef::as_ref));
        indexes.whole.change(key, filter, member.id, is_added);
        let parts = if tests.len() > 1 { tests.len() } else { 0 };
        indexes.parts.resize_with(parts, Index::default);
        for (parameter, index) in indexes.parts.iter_mut().enumerate() {
            let (key, filter) = key_and_filter(&tests[parameter..], [&*member.constants[parameter]].into_iter());
            index.change(key, filter, member.id, is_added);
        }
        if is_added {
            indexes.newcomers.insert(member.id);
        } else {
            indexes.newcomers.remove(&member.id);
        }
    }

    pub(super) fn add(&mut self, member: Member) {
        self.file(&member, true);
        self.members.insert(member.id, member);
    }

    pub(super) fn remove(&mut self, id: u32) {
        if let Some(member) = self.members.remove(&id) {
            self.file(&member, false);
        }
    }

    pub(super) fn archive(&mut self, archive: &mut Archive) -> Kept {
        let mut members = std::mem::take(&mut self.members);
        let outcome = archive.keep_each(&mut members);
        if archive.is_loading() {
            for member in members.values() {
                self.file(member, true);
            }
        }
        self.members = members;
        outcome?;
        for template in &mut self.templates {
            archive.keep_each(&mut template.newcomers)?;
        }
        Ok(())
    }

    pub fn has_newcomers(&self, template: usize) -> bool {
        !self.templates[template].newcomers.is_empty()
    }

    pub(super) fn newcomers(&self, template: usize) -> &HashSet<u32> {
        &self.templates[template].newcomers
    }

    pub(super) fn forget_newcomers(&mut self) {
        for template in &mut self.templates {
            template.newcomers = HashSet::default();
        }
    }

    /// All the terms that newcomers want for a parameter, or None if its test lets other terms pass too.
    pub fn newcomers_terms(&self, template: usize, parameter: usize) -> Option<impl Iterator<Item = &str>> {
        let terms = self
            .newcomers(template)
            .iter()
            .map(move |id| &*self.members[id].constants[parameter]);
        matches!(self.query_group.templates[template].lifted.tests[parameter], Test::Same).then_some(terms)
    }

    /// Whether any member may want a row that has this term for a parameter.
    pub fn may_want(&self, template: usize, parameter: usize, term: &str) -> bool {
        let tests = &self.query_group.templates[template].lifted.tests;
        let (key, filter) = key_and_filter(&tests[parameter..], [term].into_iter());
        let indexes = &self.templates[template];
        let index = indexes.parts.get(parameter).unwrap_or(&indexes.whole);
        index.candidates(key, filter).next().is_some()
    }

    /// The members that want the rows with these terms in their hidden columns.
    pub(super) fn wanting(
        &self,
        template: usize,
        terms: &[TermId],
        context: &mut Context,
    ) -> Result<Vec<u32>, Failure> {
        let tests = &self.query_group.templates[template].lifted.tests;
        let (key, filter) = key_and_filter(tests, terms.iter().map(|term| context.dictionary.text(*term)));
        let candidates: Vec<u32> = self.templates[template].whole.candidates(key, filter).collect();
        let mut wanting = Vec::new();
        'candidates: for id in candidates {
            context.meter.step(0)?;
            for ((test, term), constant) in tests.iter().zip(terms).zip(&self.members[&id].constants) {
                if !passes(test, *term, constant, context)? {
                    continue 'candidates;
                }
            }
            wanting.push(id);
        }
        Ok(wanting)
    }
}

/// Whether a row's `term` passes `test` with a member's `constant`.
fn passes(test: &Test, term: TermId, constant: &str, context: &mut Context) -> Result<bool, Failure> {
    let Test::Call { function, of_text } = test else {
        return Ok(context.dictionary.text(term) == constant);
    };
    let subject = if *of_text {
        Expression::Call(Function::Str, vec![Expression::Constant(term)])
    } else {
        Expression::Constant(term)
    };
    let constant = Expression::Constant(context.intern(constant)?);
    let condition = Expression::Call(function.clone(), vec![subject, constant]);
    Scope::new(context, &[], 0).holds(&condition)
}
