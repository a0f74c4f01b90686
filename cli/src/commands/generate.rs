//! `generate`.

use crate::flags::positive;
use crate::screen::Screen;
use gridtide_formats::generate::{self, RegistryGenerator, RegistryStream};
use gridtide_formats::input::TripWriter;
use gridtide_model::{Position, Trips};
use gridtide_rdf::write_trip_quads;
use std::io::Write;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TripFormat {
    /// The 17 columns of the DEBS 2015 Grand Challenge, with no header
    Csv,
    /// A named graph of 18 triples for each trip
    Nquads,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Changes {
    /// Who sits on which board: 96 triples an event
    Memberships,
    /// Names, towns and lines of business: 57 triples an event
    Organisations,
}

#[derive(clap::Subcommand)]
pub enum Generate {
    /// New York taxi trips from 2013-01-01 on, about 375,000 a day, in order of dropoff
    Trips {
        #[arg(long, value_name = "N", default_value_t = 1_000_000)]
        count: u64,
        /// The same seed gives the same trips
        #[arg(long, value_name = "S", default_value_t = 1)]
        seed: u64,
        #[arg(long, default_value = "csv")]
        format: TripFormat,
    },
    /// Changes to a registry of 200,000 organisations and 300,000 members, from 2016-01-01 on, as N-Quads
    Registry {
        /// Which of its two streams
        #[arg(long, default_value = "memberships")]
        stream: Changes,
        /// How many events
        #[arg(long, value_name = "N", default_value_t = 10_000)]
        count: u64,
        /// The same seed gives the same events
        #[arg(long, value_name = "S", default_value_t = 1)]
        seed: u64,
        /// How many events there are in a second of their own time
        #[arg(long, value_name = "EVENTS_PER_S", default_value_t = 1.0, value_parser = positive)]
        rate: f64,
    },
}

impl Generate {
    pub fn run(self) -> anyhow::Result<()> {
        let (Generate::Trips { count, seed, .. } | Generate::Registry { count, seed, .. }) = self;
        let screen = Screen::default();
        let mut out = screen.stdout();
        let mut progress = screen.progress(Some(count));
        let mut written = 0;
        let mut write = |text: &[u8], events: u64| {
            written += events;
            progress.advance(events, written);
            out.write_all(text)
        };
        let mut text = Vec::new();
        let mut quads = String::new();
        match self {
            Generate::Trips { format, .. } => {
                let mut writer = TripWriter::default();
                let mut position = Position(0);
                for chunk in generate::chunks(seed, count) {
                    let trips = chunk?.events;
                    match format {
                        TripFormat::Csv => {
                            for trip in Trips::of(&trips).iter() {
                                writer.write(&mut text, &trip);
                            }
                        }
                        TripFormat::Nquads => write_trip_quads(&mut quads, &trips, 0..trips.len(), position),
                    }
                    text.extend_from_slice(quads.as_bytes());
                    write(&text, trips.len() as u64)?;
                    position = position.after(trips.len());
                    text.clear();
                    quads.clear();
                }
            }
            Generate::Registry { stream, rate, .. } => {
                let stream = if let Changes::Memberships = stream {
                    RegistryStream::Memberships
                } else {
                    RegistryStream::Organisations
                };
                let mut generator = RegistryGenerator::new(stream, seed, rate);
                for _ in 0..count {
                    quads.clear();
                    generator.write(&mut quads);
                    write(quads.as_bytes(), 1)?;
                }
            }
        }
        Ok(out.flush()?)
    }
}
