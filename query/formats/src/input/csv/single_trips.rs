//! Reads trips in the challenge's columns one line at a time, by the fast parser.

use super::fast::{FastParser, WINDOW};
use super::scan::{self, Scan};
use crate::input::notation::Notation;
use gridtide_model::{EventBatch, Trip};

pub(crate) struct SingleTrips {
    parser: FastParser,
    trips: EventBatch,
}

impl SingleTrips {
    pub fn new(notation: Notation, capacity: usize) -> SingleTrips {
        SingleTrips {
            parser: FastParser::new(notation),
            trips: EventBatch::with_capacity(Trip::schema(), capacity),
        }
    }

    /// Adds the trip in a line that has no newline. False if the line is anything unusual.
    pub fn read(&mut self, line: &[u8]) -> bool {
        if line.len() >= WINDOW {
            return false;
        }
        let mut window = [0; WINDOW];
        window[..line.len()].copy_from_slice(line);
        window[line.len()] = b'\n';
        scan::with_best(Parse {
            reader: self,
            window: &window,
        })
    }

    pub fn take_events(&mut self) -> EventBatch {
        std::mem::replace(&mut self.trips, EventBatch::with_capacity(Trip::schema(), 0))
    }
}

struct Parse<'a> {
    reader: &'a mut SingleTrips,
    window: &'a [u8; WINDOW],
}

impl scan::Task for Parse<'_> {
    type Output = bool;

    #[inline(always)]
    fn run(self, scan: impl Scan) -> bool {
        let SingleTrips { parser, trips } = self.reader;
        parser.parse(self.window, scan, trips).is_some()
    }
}
