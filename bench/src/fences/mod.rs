//! `crossings` against real regions, against 100,000 squares, and the loading of a million squares.

mod tile38;

use crate::days::Day;
use crate::machine::{largest, median, peak_mb, readings};
use crate::throughput::DAYS;
use crate::turns::processor_seconds;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};
use gridtide_testkit::{Cluster, Gridtide, Process, memory_mb, read_data};
use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// The box around New York's five boroughs.
const LONGITUDES: Range<f64> = -74.26..-73.70;
const LATITUDES: Range<f64> = 40.49..40.92;
/// 200 m there, in degrees.
const WIDTH: f64 = 0.002_37;
const HEIGHT: f64 = 0.001_8;
const SQUARES: usize = 100_000;

#[derive(clap::Args)]
pub struct Flags {
    /// A table of regions in New York [default: generated districts]
    #[arg(long, value_name = "FILE")]
    regions: Option<PathBuf>,
    /// The table's column that names a region
    #[arg(long, default_value = "name")]
    name: String,
    /// How often gridtide runs; the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

struct Square {
    west: f64,
    south: f64,
    east: f64,
    north: f64,
}

struct Position<'a> {
    time: &'a str,
    key: &'a str,
    lon: &'a str,
    lat: &'a str,
}

#[derive(Debug, Default, PartialEq)]
struct Counts {
    /// With the regions of a key's first position.
    entries: u64,
    exits: u64,
}

/// Times are processor time, of all threads together.
struct Measured {
    load_seconds: f64,
    /// For the positions, once the fences are loaded.
    seconds: f64,
    peak_mb: f64,
    counts: Counts,
}

struct Bench<'a> {
    rounds: u16,
    gridtide: &'a Gridtide,
    folder: &'a Path,
}

pub fn run(flags: &Flags, gridtide: &Gridtide, day: &Day) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let bench = Bench {
        rounds: flags.rounds,
        gridtide,
        folder: folder.path(),
    };
    let days = read_data(day.repeat(DAYS * day.trips, usize::MAX).path().as_ref());
    let all = dropoffs(&days);
    let of_one_day = &all[..all.len() / DAYS];
    bench.regions(flags, &all);
    print_header(&format!("{} dropoffs, squares", of_one_day.len()));
    let measured = bench.squares(&random_squares(SQUARES), of_one_day);
    measured.print("gridtide run", of_one_day.len());
    bench.million(&of_one_day[..1000]);
}

/// The processor time of gridtide and of Tile38 for the day's dropoffs against the squares, with their loading.
pub fn beside_tile38(program: &Path, gridtide: &Gridtide, day: &Day, rounds: u16) -> [f64; 2] {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let bench = Bench {
        rounds,
        gridtide,
        folder: folder.path(),
    };
    let trips = read_data(day.repeat(day.trips, usize::MAX).path().as_ref());
    let positions = dropoffs(&trips);
    let squares = random_squares(SQUARES);
    let own = bench.squares(&squares, &positions);
    let peer = tile38::measure(program, &squares, &positions);
    assert_eq!(own.counts, peer.counts, "Tile38 finds other crossings");
    [own, peer].map(|measured| measured.load_seconds + measured.seconds)
}

/// Each trip that has a dropoff's place is a position of its taxi.
fn dropoffs<'a>(trips: &'a str) -> Vec<Position<'a>> {
    let of_trip = |line: &'a str| {
        let fields: Vec<&str> = line.split(',').collect();
        let position = Position {
            time: fields[3],
            key: fields[0],
            lon: fields[8],
            lat: fields[9],
        };
        let is_placed = position.lon.parse().is_ok_and(|degrees| LONGITUDES.contains(&degrees))
            && position.lat.parse().is_ok_and(|degrees| LATITUDES.contains(&degrees));
        is_placed.then_some(position)
    };
    trips.lines().filter_map(of_trip).collect()
}

/// The squares' edges have a seventh decimal, so no position lies on one, where programs may differ.
fn random_squares(count: usize) -> Vec<Square> {
    let rng = &mut Pcg64::seed_from_u64(1);
    let off_positions = |degrees: f64| ((degrees * 1e6).round() * 10.0 + 5.0) / 1e7;
    let square = |_| {
        let west = rng.random_range(LONGITUDES);
        let south = rng.random_range(LATITUDES);
        Square {
            west: off_positions(west),
            south: off_positions(south),
            east: off_positions(west + WIDTH),
            north: off_positions(south + HEIGHT),
        }
    };
    (0..count).map(square).collect()
}

fn as_geojson(squares: &[Square]) -> String {
    let feature = |(number, square): (usize, &Square)| {
        let Square {
            west,
            south,
            east,
            north,
        } = square;
        let ring = format!("[{west},{south}],[{east},{south}],[{east},{north}],[{west},{north}],[{west},{south}]");
        let geometry = format!(r#"{{"type":"Polygon","coordinates":[[{ring}]]}}"#);
        format!(r#"{{"type":"Feature","properties":{{"name":"f{number}"}},"geometry":{geometry}}}"#)
    };
    let features: Vec<String> = squares.iter().enumerate().map(feature).collect();
    format!(
        r#"{{"type":"FeatureCollection","features":[{}]}}"#,
        features.join(",\n")
    )
}

fn as_csv(positions: &[Position]) -> String {
    let mut text = "at,vehicle,lon,lat\n".to_owned();
    for Position { time, key, lon, lat } in positions {
        writeln!(text, "{time},{key},{lon},{lat}").expect("a string takes any text");
    }
    text
}

fn query_of(name: &str) -> String {
    format!("crossings(stream=pings, key=vehicle, regions=regions, name={name})")
}

impl Bench<'_> {
    fn file(&self, name: &str, content: &str) -> String {
        let path = self.folder.join(name);
        std::fs::write(&path, content).expect("the disk has room");
        path.to_string_lossy().into_owned()
    }

    /// `gridtide run` over `positions`, which are CSV. Loading is timed as a run over the first of them alone.
    fn measure(&self, table: &str, name: &str, positions: &str) -> Measured {
        let first: String = positions.split_inclusive('\n').take(2).collect();
        let files = [self.file("first.csv", &first), self.file("positions.csv", positions)];
        let table = format!("--table=regions={table}");
        let out = self.folder.to_string_lossy();
        let query = query_of(name);
        let command = |file: &str| {
            self.gridtide
                .command(&["run", file, &table, "--query", &query, "--out", &out])
        };
        let mut seconds = [Vec::new(), Vec::new()];
        for _ in 0..self.rounds {
            for (file, seconds) in files.iter().zip(&mut seconds) {
                seconds.push(processor_seconds(command(file)));
            }
        }
        let mut process = Process::spawn(command(&files[1]));
        let peak_mb = peak_mb(&mut process);
        process.succeed();
        let results = read_data(&self.folder.join("1.jsonl"));
        let count = |event: &str| results.matches(&format!(r#""event":"{event}""#)).count() as u64;
        let [load_seconds, all_seconds] = seconds.map(median);
        Measured {
            load_seconds,
            seconds: all_seconds - load_seconds,
            peak_mb,
            counts: Counts {
                entries: count("inside") + count("enter"),
                exits: count("exit"),
            },
        }
    }

    fn regions(&self, flags: &Flags, dropoffs: &[Position]) {
        let table = match &flags.regions {
            Some(path) => path.to_string_lossy().into_owned(),
            None => self.file("districts.geojson", &self.gridtide.ok(&["generate", "districts"])),
        };
        let count = dropoffs.len();
        let pings = self.gridtide.ok(&["generate", "pings", "--count", &count.to_string()]);
        print_header(&format!("{count} positions, regions"));
        for (name, positions) in [("generated pings", pings), ("dropoffs", as_csv(dropoffs))] {
            self.measure(&table, &flags.name, &positions).print(name, count);
        }
    }

    fn squares(&self, squares: &[Square], positions: &[Position]) -> Measured {
        let table = self.file("squares.geojson", &as_geojson(squares));
        self.measure(&table, "name", &as_csv(positions))
    }

    /// The wall time from a file of a million squares to the results of the first few positions.
    fn million(&self, positions: &[Position]) {
        let table = self.file("million.geojson", &as_geojson(&random_squares(1_000_000)));
        let positions = self.file("few.csv", &as_csv(positions));
        let query = query_of("name");

        let began = Instant::now();
        let table_flag = format!("--table=regions={table}");
        let arguments = ["run", &positions, &table_flag, "--query", &query, "--name", "crossings"];
        let mut process = self.gridtide.spawn(&arguments);
        let run_mb = peak_mb(&mut process);
        let expected = process.succeed();
        println!("\na million squares, from their file to the last result");
        println!("gridtide run: {:.1} s, {run_mb:.0} MB", began.elapsed().as_secs_f64());

        let cluster = Cluster::start(self.gridtide, &[]);
        let began = Instant::now();
        cluster.cli.ok(&["table", "put", "regions", &table]);
        cluster.cli.ok(&["query", "add", "crossings", &query]);
        cluster
            .cli
            .ok(&["send", &format!("--stream=pings={positions}"), "--end"]);
        assert!(cluster.results("crossings", "jsonl") == expected, "the results differ");
        let seconds = began.elapsed().as_secs_f64();
        let most_mb = |role: &str| {
            largest(readings(&cluster, role, |pid| {
                memory_mb(pid, "VmHWM").expect("it runs")
            }))
        };
        println!(
            "cluster, 2 workers: {seconds:.1} s, coordinator {:.0} MB, a worker {:.0} MB",
            most_mb("coordinator"),
            most_mb("worker")
        );
    }
}

fn print_header(title: &str) {
    println!(
        "\n{title:30} {:>8} {:>22} {:>10} {:>8}",
        "load s", "positions/processor-s", "crossings", "peak MB"
    );
}

impl Measured {
    fn print(&self, name: &str, positions: usize) {
        println!(
            "{name:30} {:8.2} {:22.0} {:10} {:8.0}",
            self.load_seconds,
            positions as f64 / self.seconds,
            self.counts.entries + self.counts.exits,
            self.peak_mb
        );
    }
}
