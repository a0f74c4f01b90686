//! Static graphs and tables that arrive in parts. Their pieces go into a base that no query sees, until the last part makes it a version.

use super::graphs::{damaged, new_base};
use super::tables::with_pieces;
use super::{Edit, Outcome};
use gridtide_cells::table::TableSchema;
use gridtide_proto::internal::{Catalogue, GraphBase, GraphChanges, GraphPart, GraphUpload, GraphVersion};
use std::collections::BTreeSet;
use tonic::Status;

/// A client may never send its last part. So past this many uploads, the one that has been silent longest is dropped.
const MAX_UPLOADS: usize = 8;
/// An upload is also dropped after this much silence.
const PATIENCE_MICROS: i64 = 3_600_000_000;
/// The most that a graph or a table may take, compressed.
const MAX_BYTES: u64 = 64 << 30;

/// Refuses to add to a base that is full.
pub(super) fn check_bytes(base: &GraphBase) -> Result<(), Status> {
    if base.bytes > MAX_BYTES {
        return Err(Status::invalid_argument(format!(
            "a static graph or a table takes at most {MAX_BYTES} bytes, compressed"
        )));
    }
    Ok(())
}

/// A base whose records are to be removed: one that is spent, or that of an upload which has been given up.
pub(crate) fn base_to_clear(state: &Catalogue, now_micros: i64) -> Option<u64> {
    let abandoned = state
        .uploads
        .values()
        .filter(|upload| now_micros - upload.heard_at > PATIENCE_MICROS);
    state
        .spent_bases
        .iter()
        .copied()
        .chain(abandoned.filter_map(|upload| Some(upload.base?.id)))
        .next()
}

impl Edit<'_> {
    /// If this base is that of an upload, ends the upload and counts the base as spent.
    pub(super) fn give_up_upload_of(&mut self, base: u64) {
        let uploads_before = self.state.uploads.len();
        self.state
            .uploads
            .retain(|_, upload| upload.base.is_none_or(|own| own.id != base));
        if self.state.uploads.len() < uploads_before {
            self.state.spent_bases.push(base);
        }
    }

    pub(super) fn put_graph_part(&mut self, part: GraphPart) -> Outcome {
        let is_its = |base: &GraphBase| base.upload == Some(part.upload);
        let mut versions = self
            .state
            .graphs
            .get(&part.iri)
            .into_iter()
            .flat_map(|graph| &graph.versions);
        if versions.any(|version| version.base.as_ref().is_some_and(is_its)) {
            return Ok(BTreeSet::new());
        }
        let known = self
            .state
            .uploads
            .get(&part.iri)
            .filter(|upload| upload.base.as_ref().is_some_and(is_its));
        let mut upload = match known {
            Some(upload) if part.number <= upload.parts => upload.clone(),
            None if part.number == 0 => GraphUpload {
                base: Some(GraphBase {
                    upload: Some(part.upload),
                    ..new_base(&part.iri, self.index.0)
                }),
                ..GraphUpload::default()
            },
            _ => {
                return Err(Status::aborted(
                    "one of its parts is missing, or another upload of it has begun; put it again",
                ));
            }
        };
        if part.number == upload.parts {
            self.add_part(&mut upload, &part)?;
            self.keep_upload(&part.iri, upload.clone());
        }
        if !part.is_last || part.number + 1 != upload.parts {
            return Ok(BTreeSet::new());
        }
        let version = GraphVersion {
            is_whole: true,
            added: upload.columns,
            triples: upload.triples,
            base: upload.base,
            ..GraphVersion::default()
        };
        let streams = self.change_graphs(GraphChanges {
            changed: [(part.iri.clone(), version)].into(),
            ..GraphChanges::default()
        })?;
        self.state.uploads.remove(&part.iri);
        Ok(streams)
    }

    fn add_part(&mut self, upload: &mut GraphUpload, part: &GraphPart) -> Result<(), Status> {
        for piece in &part.pieces {
            if piece.first_key <= upload.last_key {
                return Err(Status::invalid_argument("the pieces of the graph are out of order"));
            }
            upload.last_key = piece.last_key.clone();
            upload.triples += u64::from(piece.triples);
        }
        let base = upload.base.get_or_insert_default();
        check_bytes(base)?;
        if base.is_table {
            let before = TableSchema::of_packed(upload.triples, &upload.columns).map_err(damaged)?;
            upload.columns = with_pieces(&part.iri, before, &part.rows)?.pack();
            for piece in &part.rows {
                self.registry
                    .add_rows(base, &mut upload.triples, 0, piece.clone().into());
            }
        } else {
            self.registry.add_pieces(base, &part.pieces);
        }
        upload.parts += 1;
        upload.heard_at = part.heard_at;
        Ok(())
    }

    /// Records an upload after one of its parts. A new one takes the place of any other of its graph, and if there are
    /// then too many, of the one that has been silent longest.
    fn keep_upload(&mut self, iri: &str, upload: GraphUpload) {
        let is_new = upload.parts == 1;
        let replaced = self.state.uploads.insert(iri.to_owned(), upload);
        if is_new {
            self.spend_bases(replaced.and_then(|other| other.base));
        }
        if self.state.uploads.len() > MAX_UPLOADS {
            let most_silent = self.state.uploads.values().min_by_key(|upload| upload.heard_at);
            if let Some(base) = most_silent.and_then(|upload| upload.base) {
                self.clear_base(base.id);
            }
        }
    }
}
