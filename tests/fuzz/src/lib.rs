//! Each target takes any bytes, and panics if a parser does or if what it gives is not sound.

mod logs;
mod queries;
mod sql;
mod tables;
mod text;

pub struct Target {
    pub name: &'static str,
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Tells whether anything could be read.
    pub check: fn(&[u8]) -> bool,
}

pub static TARGETS: [Target; 7] = [
    Target {
        name: "trips",
        seeds: text::trip_seeds,
        check: text::check_file,
    },
    Target {
        name: "rdf",
        seeds: text::rdf_seeds,
        check: text::check_rdf,
    },
    Target {
        name: "queries",
        seeds: queries::seeds,
        check: queries::check,
    },
    Target {
        name: "rows",
        seeds: text::row_seeds,
        check: text::check_file,
    },
    Target {
        name: "sql",
        seeds: sql::seeds,
        check: sql::check,
    },
    Target {
        name: "tables",
        seeds: tables::seeds,
        check: tables::check,
    },
    Target {
        name: "logs",
        seeds: logs::seeds,
        check: logs::check,
    },
];

#[test]
fn every_seed_can_be_read() {
    for target in &TARGETS {
        for seed in (target.seeds)() {
            assert!(
                (target.check)(&seed),
                "{}: {}",
                target.name,
                String::from_utf8_lossy(&seed)
            );
        }
    }
}
