//! The queries, static graphs and tables of a run with graph queries or SQL, and how an operator meddles with them.

use crate::founding::registration;
use crate::static_graphs;
use crate::world::World;
use gridtide_cells::table::table_key;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Definitions, GraphChanges, Names};
use gridtide_proto::v1::QueryDefinition;
use gridtide_testkit::random::{Pcg64, RngExt, pick};
use gridtide_testkit::{graphs, sql};

pub const STREAMS: [&str; 2] = ["a", "b"];
pub const QUERIES: [(&str, &[&str]); 5] = [
    ("one", &["a"]),
    ("one-too", &["a"]),
    ("both", &STREAMS),
    ("ann/both", &STREAMS),
    ("ann/both-too", &STREAMS),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Sparql,
    /// Over events of own columns, which a query on its own matches whole.
    SparqlOverRows,
    Sql,
}

pub fn new_statics(world: &mut World, language: Language) -> GraphChanges {
    let rng = &mut world.rng;
    let (key, version) = match language {
        Language::Sparql => (
            graphs::STATIC_GRAPH.to_owned(),
            graphs::version(&graphs::triples(rng, 4)),
        ),
        Language::SparqlOverRows => (
            graphs::STATIC_GRAPH.to_owned(),
            graphs::graph_about_rows(rng, STREAMS[0]),
        ),
        Language::Sql => (table_key(sql::TABLE), sql::Table::random(rng).version()),
    };
    GraphChanges {
        changed: [(key, version.into())].into(),
        ..GraphChanges::default()
    }
}

fn sql_text(rng: &mut Pcg64, streams: &[&str]) -> String {
    match (rng.random_range(0..6), streams) {
        (0 | 1, [stream]) => sql::Crossings::random(rng, stream).text,
        (0..=2, _) => sql::query_with_table(rng, streams).text,
        (3, _) => sql::query_with_single_row(rng, streams).text,
        _ => sql::query(rng, streams).text,
    }
}

/// Makes queries that have much in common.
pub struct Texts {
    language: Language,
    /// For one stream and for both: windows, and a query over them.
    examples: [(graphs::Windows, String); 2],
    /// In some runs, every query reads the first stream through one of these windows, and most are like this example.
    nested: Option<(Vec<graphs::Windows>, String)>,
}

impl Texts {
    pub fn new(rng: &mut Pcg64, language: Language) -> Texts {
        let examples = [&STREAMS[..1], &STREAMS].map(|streams| {
            let windows = graphs::windows(rng, streams);
            let text = match language {
                Language::Sparql => graphs::query_over(rng, &windows),
                Language::SparqlOverRows => graphs::query_over_rows(rng, streams),
                Language::Sql => sql_text(rng, streams),
            };
            (windows, text)
        });
        let nested = (language == Language::Sparql && rng.random_bool(0.35)).then(|| {
            let windows = graphs::nested_windows(rng, STREAMS[0]);
            let example = graphs::query_over(rng, &windows[0]);
            (windows, example)
        });
        Texts {
            language,
            examples,
            nested,
        }
    }

    /// Many queries share their template with others, and most graph queries their windows.
    pub fn definition(&self, rng: &mut Pcg64, name: &str, streams: &[&str]) -> QueryDefinition {
        let (windows, template) = &self.examples[streams.len() - 1];
        let text = match rng.random_range(0..8) {
            choice if let Some((nested, example)) = &self.nested => {
                let text = match choice {
                    0 | 1 => graphs::query_over(rng, &nested[0]),
                    _ => graphs::vary(rng, example),
                };
                nested[0].move_query(&text, &nested[rng.random_range(0..nested.len())])
            }
            _ if self.language == Language::SparqlOverRows => graphs::query_over_rows(rng, streams),
            0..3 if self.language == Language::Sql => sql_text(rng, streams),
            3 if self.language == Language::Sql => template.clone(),
            _ if self.language == Language::Sql => sql::vary(rng, template),
            0 if rng.random_bool(0.3) => graphs::query_of_events(rng, streams[0]),
            0 | 1 => graphs::query(rng, streams),
            2 | 3 => graphs::query_over(rng, windows),
            4 => template.clone(),
            _ => graphs::vary(rng, template),
        };
        QueryDefinition {
            name: name.into(),
            text,
        }
    }
}

/// Now and then changes something, and does not wait to hear how that went.
pub fn meddle(world: &mut World, definitions: &[QueryDefinition], texts: &Texts) {
    if !world.rng.random_bool(0.03) {
        return;
    }
    let (name, streams) = pick(&mut world.rng, &QUERIES);
    let names = Names {
        names: vec![name.to_owned()],
    };
    let command = match world.rng.random_range(0..17) {
        0..3 => {
            let definition = pick(&mut world.rng, definitions);
            registration(world, definition)
        }
        3 => Kind::Pause(names),
        4..7 => Kind::Resume(names),
        7 | 8 => Kind::Replace(Definitions {
            queries: vec![texts.definition(&mut world.rng, name, streams)],
        }),
        10 | 11 => Kind::Register(Definitions {
            queries: vec![texts.definition(&mut world.rng, "fleeting", streams)],
        }),
        12 => Kind::Remove(Names {
            names: vec!["fleeting".to_owned()],
        }),
        9 => Kind::ResetStream(pick(&mut world.rng, &STREAMS).into()),
        13 | 14 if texts.language != Language::Sql => static_graphs::update(world),
        15 if texts.language != Language::Sql => static_graphs::upload(world),
        13 | 14 => static_graphs::add_rows(world),
        15 => static_graphs::upload_table(world),
        _ => Kind::ChangeGraphs(new_statics(world, texts.language)),
    };
    tracing::debug!("{} ms: the operator asks for {command:?}", world.now);
    world.ask(|core, reply, now| core.change(command, reply, now));
}
