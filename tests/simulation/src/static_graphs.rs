//! Changes to the static graph and the table, as the API would make them of users' requests.

use crate::world::World;
use gridtide_cells::table::table_key;
use gridtide_coordinator::registry::stored_piece;
use gridtide_language::graph::parse_update;
use gridtide_model::Millis;
use gridtide_plans::{Budget, apply_update};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{AddedRows, GraphChanges, GraphPart};
use gridtide_proto::v1::TablePiece;
use gridtide_rdf::statics::{self, StaticGraph};
use gridtide_testkit::graphs::{self, STATIC_GRAPH};
use gridtide_testkit::random::RngExt;
use gridtide_testkit::sql;

/// Removes some triples and adds others, on condition that no other change gets in first.
pub fn update(world: &mut World) -> Kind {
    let [deleted, inserted] = [12, 3].map(|count| {
        let triples = graphs::triples(&mut world.rng, count);
        String::from_iter(triples.iter().map(|triple| format!("{triple} . ")))
    });
    let text = format!("DELETE DATA {{ {deleted} }}; INSERT DATA {{ GRAPH <{STATIC_GRAPH}> {{ {inserted} }} }}");
    let update = parse_update(&text).expect("the update is valid");
    let stored = world.look(|overview| overview.static_graphs()).unwrap_or_default();
    let updated = apply_update(&update, &stored, Millis(0), 0, Budget::default()).expect("the update is small");
    Kind::ChangeGraphs(GraphChanges {
        changed: updated
            .changed
            .into_iter()
            .map(|(iri, version)| (iri, version.into()))
            .collect(),
        removed: updated.removed,
        is_conditional: true,
        basis: updated.basis,
    })
}

/// Puts the graph anew, or begins an upload that never ends.
pub fn upload(world: &mut World) -> Kind {
    let versions = vec![graphs::version(&graphs::triples(&mut world.rng, 6))];
    let triples = statics::unpack(&StaticGraph { versions }).expect("it was just packed");
    Kind::PutGraphPart(GraphPart {
        iri: STATIC_GRAPH.to_owned(),
        upload: world.rng.random(),
        number: 0,
        // Long ago, so that an upload which does not end is soon dropped.
        heard_at: i64::MIN / 2,
        pieces: statics::cut_into_pieces(&triples)
            .into_iter()
            .map(stored_piece)
            .collect(),
        rows: Vec::new(),
        is_last: world.rng.random_bool(0.7),
    })
}

fn table_pieces(world: &mut World) -> Vec<TablePiece> {
    let piece = |version: statics::GraphVersion| TablePiece {
        rows: version.triples,
        columns: version.added,
    };
    (0..2)
        .map(|_| piece(sql::Table::random(&mut world.rng).version()))
        .collect()
}

pub fn add_rows(world: &mut World) -> Kind {
    Kind::AddRows(AddedRows {
        table: sql::TABLE.to_owned(),
        pieces: table_pieces(world),
    })
}

/// As [`upload`], for the table.
pub fn upload_table(world: &mut World) -> Kind {
    Kind::PutGraphPart(GraphPart {
        iri: table_key(sql::TABLE),
        upload: world.rng.random(),
        heard_at: i64::MIN / 2,
        rows: table_pieces(world),
        is_last: world.rng.random_bool(0.7),
        ..GraphPart::default()
    })
}
