//! `generate`.

use crate::screen::Screen;
use gridtide_ingest::generate;
use gridtide_ingest::input::TripWriter;
use std::io::Write;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TripFormat {
    /// The 17 columns of the DEBS 2015 Grand Challenge, with no header
    Csv,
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
}

impl Generate {
    pub fn run(self) -> anyhow::Result<()> {
        let Generate::Trips { count, seed, format: TripFormat::Csv } = self;
        let screen = Screen::default();
        let (mut out, mut progress) = (screen.stdout(), screen.progress(Some(count)));
        let (mut writer, mut text, mut written) = (TripWriter::default(), Vec::new(), 0);
        for chunk in generate::chunks(seed, count) {
            let trips = chunk?.trips;
            text.clear();
            trips.trips().for_each(|trip| writer.write(&mut text, &trip));
            out.write_all(&text)?;
            written += trips.len() as u64;
            progress.advance(trips.len() as u64, written);
        }
        Ok(out.flush()?)
    }
}
