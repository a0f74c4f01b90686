//! Seeded synthetic input.

mod city;
mod districts;
mod fleet;
mod orders;
mod pings;
mod registry;

pub use districts::districts_as_geojson;
pub use fleet::TripGenerator;
pub use orders::OrderGenerator;
pub use pings::PingGenerator;
pub use registry::{RegistryGenerator, RegistryStream};

use crate::input::{Chunk, Chunks, Place, ReadOptions, read_bytes};
use gridtide_model::{EventBatch, wall_micros};
use std::sync::Arc;

const CHUNK_TRIPS: u64 = 4096;
/// The text of this many pings is so short that it is read as one chunk.
const CHUNK_PINGS: u64 = 512;

/// `count` generated trips, as if read from a file. Progress counts a byte for each.
pub fn chunks(seed: u64, count: u64) -> Chunks {
    let mut generator = TripGenerator::new(seed);
    let mut made = 0;
    Chunks::from_fn(move || {
        let lines = made + 1..=count.min(made + CHUNK_TRIPS);
        let places: Vec<Place> = lines.map(|line| Place { input: 0, line }).collect();
        let trips = EventBatch::of_trips(generator.by_ref().take(places.len()));
        let bytes = places.len() as u64;
        made += bytes;
        Ok((bytes > 0).then(|| Chunk {
            events: Arc::new(trips),
            places,
            bytes,
            read_at_micros: wall_micros(),
            ..Chunk::default()
        }))
    })
}

/// `count` generated pings, as if read from a file with the columns of [`PingGenerator::COLUMNS`].
pub fn ping_chunks(seed: u64, vehicles: u32, count: u64) -> Chunks {
    let mut generator = PingGenerator::new(seed, vehicles);
    let mut left = count;
    Chunks::from_fn(move || {
        if left == 0 {
            return Ok(None);
        }
        let lines = left.min(CHUNK_PINGS);
        left -= lines;
        let mut text = PingGenerator::HEADER.as_bytes().to_vec();
        for _ in 0..lines {
            generator.write(&mut text);
        }
        read_bytes(&text, &ReadOptions::default())?.next().transpose()
    })
}
