//! A company registry's two streams of changes. A few organisations change far more often than the rest.

use gridtide_language::format_rfc3339;
use gridtide_model::Millis;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use std::fmt::Write;

const ORGANISATIONS: u64 = 200_000;
const MEMBERS: u64 = 300_000;
/// Registry codes run from the first; the busiest is the one that the example query follows.
const FIRST_CODE: u64 = 11_100_000;
const BUSIEST_CODE: u64 = 11_215_399;
const SEATS: u64 = 8;
/// 2016-01-01.
const START: Millis = Millis(1_451_606_400_000);

const TYPE: &str = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>";
const ORG: &str = "http://www.w3.org/ns/org#";
const FOAF: &str = "http://xmlns.com/foaf/0.1/";
const SCHEMA: &str = "http://schema.org/";
const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
const ROLES: [&str; 4] = ["board member", "shareholder", "auditor", "procurator"];
const TOWNS: [&str; 5] = ["Tallinn", "Tartu", "Narva", "Pärnu", "Viljandi"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistryStream {
    /// 96 triples an event: an observation, and 19 memberships of five.
    Memberships,
    /// 57 triples an event: an observation, and 8 organisations of seven.
    Organisations,
}

pub struct RegistryGenerator {
    stream: RegistryStream,
    rng: Pcg64,
    events_per_second: f64,
    made: u64,
}

/// A fixed fact about `subject`, below `bound`.
fn fact(subject: u64, aspect: u64, bound: u64) -> u64 {
    Pcg64::seed_from_u64(subject << 8 | aspect).random_range(0..bound)
}

impl RegistryGenerator {
    pub fn new(stream: RegistryStream, seed: u64, events_per_second: f64) -> RegistryGenerator {
        RegistryGenerator {
            stream,
            rng: Pcg64::seed_from_u64(seed << 1 | stream as u64),
            events_per_second,
            made: 0,
        }
    }

    /// The code of an organisation by its rank, where 0 is the busiest.
    pub fn code(rank: u64) -> u64 {
        FIRST_CODE + (BUSIEST_CODE - FIRST_CODE + rank * 7919) % ORGANISATIONS
    }

    /// Appends the next event as N-Quads.
    pub fn write(&mut self, out: &mut String) {
        let (name, entries) = match self.stream {
            RegistryStream::Memberships => ("memberships", 19),
            RegistryStream::Organisations => ("organisations", 8),
        };
        let time = START + Millis((self.made as f64 * 1000.0 / self.events_per_second) as i64);
        self.made += 1;
        let graph = format!("<urn:gridtide:event/{name}/{}>", self.made);
        let mut quad = |subject: &str, predicate: &str, object: &str| {
            out.extend([subject, " ", predicate, " ", object, " ", &graph, " .\n"])
        };
        quad(
            &format!("<http://ex.org/test#{name}-{}>", self.made),
            TYPE,
            "<http://purl.oclc.org/NET/ssnx/ssn#Observation>",
        );
        for _ in 0..entries {
            let rank = (self.rng.random::<f64>().powi(3) * ORGANISATIONS as f64) as u64;
            let code = RegistryGenerator::code(rank);
            let organisation = format!("<https://graph.ir.ee/organizations/ee-{code}>");
            quad(&organisation, TYPE, &format!("<{ORG}Organization>"));
            if self.stream == RegistryStream::Memberships {
                let member = fact(code, self.rng.random_range(0..SEATS), MEMBERS);
                let person = format!("<https://graph.ir.ee/persons/{member}>");
                quad(&organisation, &format!("<{ORG}hasMember>"), &person);
                quad(&person, TYPE, &format!("<{FOAF}Person>"));
                quad(&person, &format!("<{FOAF}name>"), &format!("\"Member {member}\""));
                quad(
                    &person,
                    &format!("<{SCHEMA}jobTitle>"),
                    &format!("\"{}\"@en", ROLES[self.rng.random_range(0..ROLES.len())]),
                );
            } else {
                // One in ten is in real estate, whose codes begin with 68.
                let category = if fact(code, 10, 10) == 0 {
                    68_000 + fact(code, 11, 1000)
                } else {
                    10_000 + fact(code, 11, 58_000)
                };
                quad(
                    &organisation,
                    "<http://purl.org/goodrelations/v1#category>",
                    &format!("\"{category}\""),
                );
                quad(
                    &organisation,
                    &format!("<{SCHEMA}legalName>"),
                    &format!("\"Company {code} OÜ\""),
                );
                quad(&organisation, &format!("<{ORG}identifier>"), &format!("\"{code}\""));
                quad(
                    &organisation,
                    &format!("<{SCHEMA}addressLocality>"),
                    &format!("\"{}\"", TOWNS[fact(code, 12, TOWNS.len() as u64) as usize]),
                );
                quad(
                    &organisation,
                    &format!("<{SCHEMA}foundingDate>"),
                    &format!("\"{}\"^^<{XSD}gYear>", 1991 + fact(code, 13, 25)),
                );
                quad(
                    &organisation,
                    &format!("<{SCHEMA}numberOfEmployees>"),
                    &format!("\"{}\"^^<{XSD}integer>", self.rng.random_range(1..200)),
                );
            }
        }
        writeln!(
            out,
            "{graph} <http://www.w3.org/ns/prov#generatedAtTime> \"{}\"^^<{XSD}dateTime> .",
            format_rfc3339(time)
        )
        .expect("a string takes any text");
    }
}
