//! Reads a static graph from its records.

use super::{key_bytes, overlay_key};
use crate::registry::Registry;
use crate::registry::bases::{BATCH, Cursor, base_at, key_in, version_in};
use crate::registry::keys::Table;
use crate::registry::records::Records;
use bytes::Bytes;
use gridtide_model::DecodeError;
use gridtide_proto::internal::{self, GraphBase};
use gridtide_rdf::statics::{
    self, GraphSource, GraphVersion, Piece, PieceKey, Selectable, StaticGraph, Triples, Wanted,
};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The most that a one-off query or an update may read of one graph, compressed.
const MAX_SELECTED_BYTES: usize = 256 << 20;

/// One base of a static graph. Later changes to the catalogue do not show in it, so any thread may read it for any time.
#[derive(Clone)]
pub struct StoredGraph {
    records: Records,
    base: GraphBase,
    triples: u64,
}

impl Registry {
    /// A static graph's base that was the latest at `index`. None if that is not kept, and for a table.
    pub fn stored_graph(&self, graph: &internal::StaticGraph, index: u64) -> Option<StoredGraph> {
        let (version, base) = base_at(graph, index)?;
        (!base.is_table).then(|| StoredGraph {
            records: self.records.clone(),
            base,
            triples: version.triples,
        })
    }
}

impl StoredGraph {
    fn records(&self, table: Table, start: &[u8], first: &[u8]) -> Cursor {
        Cursor::new(&self.records, table, self.base.id, start, first)
    }

    /// About what its records take.
    pub fn bytes(&self) -> u64 {
        self.base.bytes
    }

    /// The predicates that it has, or has had since it was put.
    pub fn predicates(&self) -> impl Iterator<Item = String> + use<> {
        let records = self.records(Table::Predicates, &[], &[]);
        records.map(|(_, predicate)| String::from_utf8_lossy(&predicate).into_owned())
    }

    /// Changes that together add the triples of a predicate whose keys have these pairs, and perhaps others of it. They
    /// come in two parts: those of the pieces, and those of the overlay, which must be applied after all pieces.
    fn stretch(
        &self,
        predicate: String,
        pairs: RangeInclusive<u64>,
    ) -> [Box<dyn Iterator<Item = GraphVersion> + Send>; 2] {
        let hash = PieceKey::of_predicate(predicate.as_bytes()).to_be_bytes();
        let first = pairs.start().to_be_bytes();
        let last = [&hash[..], &pairs.end().to_be_bytes()].concat();
        let overlay = self.records(Table::Overlay, &hash, &first);
        let last_in_overlay = last.clone();
        let mut overlay = overlay.take_while(move |(key, _)| key[..last_in_overlay.len()] <= last_in_overlay[..]);
        let overlay = std::iter::from_fn(move || version_of_overlay(overlay.by_ref().take(8 * BATCH)));
        let mut pieces = Some(self.records(Table::Pieces, &hash, &first));
        let pieces = std::iter::from_fn(move || {
            let (key, table) = pieces.as_mut()?.next()?;
            pieces.take_if(|_| key >= last);
            Some(GraphVersion {
                added: [(predicate.clone(), table)].into(),
                ..GraphVersion::default()
            })
        });
        [Box::new(pieces), Box::new(overlay)]
    }

    /// The changes after the index `after` and up to `until`, with only the predicates that are wanted.
    pub fn changes<W: Fn(&str) -> bool>(
        &self,
        after: u64,
        until: u64,
        is_wanted: W,
    ) -> impl Iterator<Item = GraphVersion> + use<W> {
        let records = self.records(Table::GraphJournal, &[], &after.saturating_add(1).to_be_bytes());
        let changes = records.map(|(_, record)| version_in(record));
        changes
            .take_while(move |change| change.index <= until)
            .map(move |change| change.narrowed(&is_wanted))
    }

    /// Versions that make up the graph as it was at `index`, with only the predicates that are wanted. The first is whole,
    /// and none is large.
    pub fn as_at<W: Fn(&str) -> bool + Clone>(
        &self,
        index: u64,
        is_wanted: W,
    ) -> impl Iterator<Item = GraphVersion> + use<W> {
        let (graph, journal) = (self.clone(), self.clone());
        let is_read = is_wanted.clone();
        let predicates = self.predicates().filter(move |predicate| is_read(predicate));
        let latest = predicates.flat_map(move |predicate| graph.stretch(predicate, 0..=u64::MAX).into_iter().flatten());
        let later = self.records(Table::GraphJournal, &[], &index.saturating_add(1).to_be_bytes());
        let taken_back = Vec::from_iter(later.map(|(key, _)| key))
            .into_iter()
            .rev()
            .map(move |key| {
                let record = journal
                    .records
                    .0
                    .get(&key_in(Table::GraphJournal, journal.base.id).then(&key));
                version_in(record.expect("the key was found"))
                    .narrowed(&is_wanted)
                    .undone()
            });
        std::iter::once(statics::whole(&Triples::new()))
            .chain(latest)
            .chain(taken_back)
    }
}

/// The change that some records of the overlay make. None if there are none.
fn version_of_overlay(records: impl Iterator<Item = (Vec<u8>, Bytes)>) -> Option<GraphVersion> {
    let mut removed_and_added = [Triples::new(), Triples::new()];
    for (_, record) in records {
        for [subject, predicate, object] in gridtide_rdf::triples(&record[1..]) {
            let triple = [predicate, subject, object].map(|term| String::from_utf8_lossy(term).into_owned());
            removed_and_added[usize::from(record[0])].insert(triple);
        }
    }
    let [removed, added] = removed_and_added.each_ref().map(statics::pack);
    let version = GraphVersion {
        added,
        removed,
        ..GraphVersion::default()
    };
    (version.bytes() > 0).then_some(version)
}

impl Selectable for StoredGraph {
    fn select(&self, wanted: &Wanted) -> Result<StaticGraph, DecodeError> {
        let stretches = match &wanted.subjects {
            Some(subjects) => subjects
                .iter()
                .map(|subject| PieceKey::pairs_of(subject.as_bytes()))
                .collect(),
            None => vec![0..=u64::MAX],
        };
        let mut versions = vec![statics::whole(&Triples::new())];
        let mut bytes = 0;
        for predicate in self.predicates().filter(|predicate| (wanted.has_predicate)(predicate)) {
            let parts = stretches
                .iter()
                .map(|pairs| self.stretch(predicate.clone(), pairs.clone()));
            let (pieces, overlays): (Vec<_>, Vec<_>) = parts.map(|[pieces, overlay]| (pieces, overlay)).unzip();
            for version in pieces.into_iter().chain(overlays).flatten() {
                bytes += version.bytes();
                if bytes > MAX_SELECTED_BYTES {
                    return Err(DecodeError(format!(
                        "it would read more than {MAX_SELECTED_BYTES} bytes of one graph, compressed; name its predicates or its subjects"
                    )));
                }
                versions.push(version);
            }
        }
        Ok(StaticGraph { versions })
    }
}

impl GraphSource for StoredGraph {
    fn index(&self) -> u64 {
        self.base.changed_at
    }

    fn triples(&self) -> u64 {
        self.triples
    }

    fn held(&self, triples: &Triples) -> Result<Triples, DecodeError> {
        let mut held = Triples::new();
        // The triples that only the pieces can tell of.
        let mut open: BTreeMap<Vec<u8>, Vec<&[String; 3]>> = BTreeMap::new();
        for triple @ [predicate, subject, object] in triples {
            let terms = [subject, predicate, object].map(|term| term.as_bytes());
            match self.records.0.get(&overlay_key(self.base.id, terms)) {
                Some(record) => held.extend((record[0] == 1).then(|| triple.clone())),
                None => open.entry(key_bytes(PieceKey::of(terms))).or_default().push(triple),
            }
        }
        while let Some((first, _)) = open.first_key_value() {
            let (predicate, pair) = first.split_at(size_of::<u128>());
            let Some((last, table)) = self.records(Table::Pieces, predicate, pair).next() else {
                open.pop_first();
                continue;
            };
            let beyond = open.split_off(&[&last, &[0][..]].concat());
            let within = Vec::from_iter(std::mem::replace(&mut open, beyond).into_values().flatten());
            Piece::read(&table, |[subject, _, object]| {
                let is_it = |[_, own_subject, own_object]: &&&[String; 3]| {
                    own_subject.as_bytes() == subject && own_object.as_bytes() == object
                };
                held.extend(within.iter().find(is_it).map(|triple| (*triple).clone()));
            })?;
        }
        Ok(held)
    }
}
