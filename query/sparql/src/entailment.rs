//! RDFS entailment from a fixed schema. Each triple entails others on its own, so they come and go with it.

use crate::Failure;
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::meter::Meter;
use crate::store::Triple;
use foldhash::{HashMap, HashSet};
use gridtide_rdf::Term;
use gridtide_rdf::term::TYPE;
use serde::{Deserialize, Serialize};

const RDFS: &str = "<http://www.w3.org/2000/01/rdf-schema#";

type Links = HashMap<TermId, Vec<TermId>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Entailment {
    rdf_type: TermId,
    /// Transitive: a class links to all the classes above it.
    superclasses: Links,
    /// Transitive: a property links to all the properties above it.
    superproperties: Links,
    domains: Links,
    ranges: Links,
}

impl Entailment {
    pub fn new(schema: &[Triple], dictionary: &mut Dictionary, meter: &Meter) -> Result<Entailment, Failure> {
        let mut links = |name: &str| {
            let predicate = dictionary.intern(&[RDFS, name].concat());
            let mut links = Links::default();
            for [from, _, to] in schema.iter().filter(|triple| triple[1] == predicate) {
                links.entry(*from).or_default().push(*to);
            }
            links
        };
        Ok(Entailment {
            superclasses: closure(&links("subClassOf"), meter)?,
            superproperties: closure(&links("subPropertyOf"), meter)?,
            domains: links("domain"),
            ranges: links("range"),
            rdf_type: dictionary.intern(TYPE),
        })
    }

    /// Passes on a triple and all the triples that it entails, some perhaps twice.
    pub fn expand(&self, [subject, predicate, object]: Triple, dictionary: &Dictionary, take: &mut impl FnMut(Triple)) {
        let of = |links: &'_ Links, term: TermId| links.get(&term).cloned().unwrap_or_default();
        let mut types = Vec::new();
        for property in [predicate].into_iter().chain(of(&self.superproperties, predicate)) {
            take([subject, property, object]);
            types.extend(of(&self.domains, property).into_iter().map(|class| (subject, class)));
            if !Term::of(dictionary.text(object)).is_literal() {
                types.extend(of(&self.ranges, property).into_iter().map(|class| (object, class)));
            }
            if property == self.rdf_type {
                types.push((subject, object));
            }
        }
        for (member, class) in types {
            take([member, self.rdf_type, class]);
            for superclass in of(&self.superclasses, class) {
                take([member, self.rdf_type, superclass]);
            }
        }
    }

    pub fn mark(&self, marks: &mut Marks) {
        marks.mark([&self.rdf_type]);
        for links in [&self.superclasses, &self.superproperties, &self.domains, &self.ranges] {
            for (from, to) in links {
                marks.mark(to.iter().chain([from]));
            }
        }
    }
}

/// The transitive closure: links each term to all that it reaches in one step or more.
fn closure(links: &Links, meter: &Meter) -> Result<Links, Failure> {
    let mut closed = Links::default();
    let mut size = 0;
    for start in links.keys() {
        let mut reached = HashSet::default();
        let mut frontier = vec![*start];
        while let Some(from) = frontier.pop() {
            meter.step(size / 16)?;
            for to in links.get(&from).into_iter().flatten() {
                if reached.insert(*to) {
                    frontier.push(*to);
                }
            }
        }
        size += reached.len();
        closed.insert(*start, reached.into_iter().collect());
    }
    Ok(closed)
}
