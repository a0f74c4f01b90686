//! Seeded synthetic input.

mod city;
mod fleet;

pub use fleet::TripGenerator;
