//! `crossings` by its definition: each position looks back over all the earlier ones of its key.

use super::brute_force::Shown;
use super::events::{Row, Value};
use super::tables::{TABLE, Versions, covers, place_of, version_at};
use crate::random::{Pcg64, pick};
use std::collections::{BTreeMap, BTreeSet};

pub struct Crossings {
    pub text: String,
    dwell: i64,
    forget: i64,
}

#[derive(Default)]
struct Track {
    /// Each position's time, and the regions that covered it.
    positions: Vec<(i64, BTreeSet<String>)>,
    inside: BTreeSet<String>,
}

impl Crossings {
    pub fn random(rng: &mut Pcg64, stream: &str) -> Crossings {
        let dwell = pick(rng, &[0, 0, 1, 500, 1500]);
        let forget = pick(rng, &[500, 5000, 60_000, 1_000_000]);
        let text = format!(
            "crossings(stream={stream}, key=who, lon=n, lat=x, regions={TABLE}, dwell={dwell}ms, forget={forget}ms)"
        );
        Crossings { text, dwell, forget }
    }

    pub fn results(&self, rows: &[Row], versions: &Versions) -> Vec<Shown> {
        let mut tracks: BTreeMap<&String, Track> = BTreeMap::new();
        let mut results = Vec::new();
        for (index, Row { time, values }) in rows.iter().enumerate() {
            let (Value::Text(key), Some(point)) = (&values[0], place_of(values)) else {
                continue;
            };
            let table = version_at(versions, index).expect("there is a table");
            let name = |row: &[Value; 6]| match &row[0] {
                Value::Text(name) if covers(row, point) => Some(name.clone()),
                _ => None,
            };
            let track = tracks.entry(key).or_default();
            if track
                .positions
                .last()
                .is_some_and(|(last, _)| time.0 - last >= self.forget)
            {
                *track = Track::default();
            }
            track
                .positions
                .push((time.0, table.0.iter().filter_map(name).collect()));
            let row =
                |(event, region): (&str, String)| [key.clone(), region, event.to_owned()].map(Value::Text).to_vec();
            let events = self.events(track);
            if !events.is_empty() {
                results.push((*time, events.into_iter().map(row).collect()));
            }
        }
        results
    }

    /// What the last position of a track causes.
    fn events(&self, track: &mut Track) -> Vec<(&'static str, String)> {
        let (time, here) = track.positions.last().expect("it was just added");
        if track.positions.len() == 1 {
            track.inside = here.clone();
            return here.iter().map(|region| ("inside", region.clone())).collect();
        }
        let has_stayed = |region: &&String| {
            let is_same_side =
                |(_, there): &&(i64, BTreeSet<String>)| there.contains(*region) == here.contains(*region);
            let first = track.positions.iter().rev().take_while(is_same_side).last();
            first.is_some_and(|(since, _)| time - since >= self.dwell)
        };
        let exits = track
            .inside
            .difference(here)
            .filter(has_stayed)
            .map(|region| ("exit", region.clone()));
        let entries = here
            .difference(&track.inside)
            .filter(has_stayed)
            .map(|region| ("enter", region.clone()));
        let events: Vec<_> = exits.chain(entries).collect();
        for (_, region) in &events {
            if !track.inside.remove(region) {
                track.inside.insert(region.clone());
            }
        }
        events
    }
}
