//! What a triple entails on its own under a fixed schema, by RDFS and perhaps OWL. All of that comes and goes with it.

use crate::Failure;
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::meter::Meter;
use crate::store::Triple;
use gridtide_instants::hashing::{HashMap, HashSet};
use gridtide_rdf::Term;
use gridtide_rdf::term::TYPE;
use serde::{Deserialize, Serialize};

const RDFS: &str = "<http://www.w3.org/2000/01/rdf-schema#";
const OWL: &str = "<http://www.w3.org/2002/07/owl#";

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
    /// None if the query names no ontology.
    owl: Option<Owl>,
}

/// The axioms of OWL that RDFS cannot put in its own words.
#[derive(Serialize, Deserialize)]
struct Owl {
    /// In both directions. A symmetric property is its own inverse.
    inverses: Links,
    /// Each term links to all its other names.
    synonyms: Links,
    transitive: HashSet<TermId>,
}

/// The pairs that some triples link by a predicate.
fn pairs(triples: &[Triple], predicate: TermId) -> Vec<(TermId, TermId)> {
    let linked = triples.iter().filter(|triple| triple[1] == predicate);
    linked.map(|[from, _, to]| (*from, *to)).collect()
}

fn links(pairs: impl IntoIterator<Item = (TermId, TermId)>) -> Links {
    let mut links = Links::default();
    for (from, to) in pairs {
        links.entry(from).or_default().push(to);
    }
    links
}

fn linked(links: &Links, term: TermId) -> impl Iterator<Item = TermId> {
    links.get(&term).into_iter().flatten().copied()
}

impl Entailment {
    /// `schema` has the triples of all schemas and ontologies, and `ontology` those of the latter, if there is one.
    pub fn new(
        schema: &[Triple],
        ontology: Option<&[Triple]>,
        dictionary: &mut Dictionary,
        meter: &Meter,
    ) -> Result<Entailment, Failure> {
        let rdf_type = dictionary.intern(TYPE);
        let [subclasses, subproperties, domains, ranges] = ["subClassOf", "subPropertyOf", "domain", "range"]
            .map(|name| pairs(schema, dictionary.intern(&[RDFS, name].concat())));
        let axioms = ontology.unwrap_or_default();
        let [equal_classes, equal_properties, inverses, synonyms] =
            ["equivalentClass", "equivalentProperty", "inverseOf", "sameAs"].map(|name| {
                let pairs = pairs(axioms, dictionary.intern(&[OWL, name].concat()));
                Vec::from_iter(pairs.into_iter().flat_map(|(one, other)| [(one, other), (other, one)]))
            });
        let [symmetric, transitive] = ["SymmetricProperty", "TransitiveProperty"].map(|name| {
            let class = dictionary.intern(&[OWL, name].concat());
            let members = pairs(axioms, rdf_type)
                .into_iter()
                .filter(move |(_, own)| *own == class);
            members.map(|(property, _)| property)
        });
        let owl = Owl {
            inverses: links(
                inverses
                    .into_iter()
                    .chain(symmetric.map(|property| (property, property))),
            ),
            synonyms: closure(&links(synonyms), meter)?,
            transitive: transitive.collect(),
        };
        Ok(Entailment {
            rdf_type,
            superclasses: closure(&links([subclasses, equal_classes].concat()), meter)?,
            superproperties: closure(&links([subproperties, equal_properties].concat()), meter)?,
            domains: links(domains),
            ranges: links(ranges),
            owl: ontology.map(|_| owl),
        })
    }

    pub fn is_transitive(&self, property: TermId) -> bool {
        self.owl.as_ref().is_some_and(|owl| owl.transitive.contains(&property))
    }

    /// A triple and all the triples that it entails, some perhaps twice. They are the same each time.
    pub fn expand(&self, triple: Triple, dictionary: &Dictionary, meter: &Meter) -> Result<Vec<Triple>, Failure> {
        let mut all = Vec::new();
        let Some(owl) = &self.owl else {
            self.expand_by_rdfs(triple, dictionary, &mut |triple| all.push(triple));
            meter.steps(all.len() / 4, all.len())?;
            return Ok(all);
        };
        // The rules feed each other, so each new triple goes through all of them.
        let mut seen = HashSet::default();
        let mut pending = vec![triple];
        while let Some(triple) = pending.pop() {
            meter.step(all.len() + pending.len() / 8)?;
            if !seen.insert(triple) {
                continue;
            }
            all.push(triple);
            let mut take = |entailed: Triple| pending.extend(Some(entailed).filter(|own| !seen.contains(own)));
            self.expand_by_rdfs(triple, dictionary, &mut take);
            owl.expand(triple, dictionary, &mut take);
        }
        Ok(all)
    }

    /// Passes on a triple and what RDFS makes of it.
    fn expand_by_rdfs(
        &self,
        [subject, predicate, object]: Triple,
        dictionary: &Dictionary,
        take: &mut impl FnMut(Triple),
    ) {
        let mut types = Vec::new();
        for property in [predicate].into_iter().chain(linked(&self.superproperties, predicate)) {
            take([subject, property, object]);
            types.extend(linked(&self.domains, property).map(|class| (subject, class)));
            if !Term::of(dictionary.text(object)).is_literal() {
                types.extend(linked(&self.ranges, property).map(|class| (object, class)));
            }
            if property == self.rdf_type {
                types.push((subject, object));
            }
        }
        for (member, class) in types {
            take([member, self.rdf_type, class]);
            for superclass in linked(&self.superclasses, class) {
                take([member, self.rdf_type, superclass]);
            }
        }
    }

    pub fn mark(&self, marks: &mut Marks) {
        marks.mark([&self.rdf_type]);
        marks.mark(self.owl.iter().flat_map(|owl| &owl.transitive));
        let of_owl = self.owl.iter().flat_map(|owl| [&owl.inverses, &owl.synonyms]);
        for links in of_owl.chain([&self.superclasses, &self.superproperties, &self.domains, &self.ranges]) {
            for (from, to) in links {
                marks.mark(to.iter().chain([from]));
            }
        }
    }
}

impl Owl {
    /// Passes on what follows from a triple in one step.
    fn expand(&self, triple: Triple, dictionary: &Dictionary, take: &mut impl FnMut(Triple)) {
        let [subject, predicate, object] = triple;
        let may_be_subject = |term: TermId| !Term::of(dictionary.text(term)).is_literal();
        for inverse in linked(&self.inverses, predicate) {
            if may_be_subject(object) {
                take([object, inverse, subject]);
            }
        }
        for (place, term) in triple.into_iter().enumerate() {
            for synonym in linked(&self.synonyms, term).filter(|synonym| may_be_subject(*synonym)) {
                let mut renamed = triple;
                renamed[place] = synonym;
                take(renamed);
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
