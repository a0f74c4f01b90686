//! Long input, made by repeating one day.

use gridtide_language::{format_decimal, format_rfc3339, local_midnight, parse_decimal};
use gridtide_model::Millis;
use gridtide_testkit::{Gridtide, read_data, test_data};
use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use tempfile::NamedTempFile;

pub struct Day {
    text: String,
    pub trips: usize,
}

pub struct Input {
    file: NamedTempFile,
    pub trips: usize,
}

impl Input {
    pub fn path(&self) -> &str {
        self.file
            .path()
            .to_str()
            .expect("the temporary folder has a plain name")
    }

    /// The same trips as the Taxi and Limousine Commission published those of 2015. Its coordinates are single-precision
    /// numbers, written with 17 digits.
    pub fn in_layout_of_2015(&self) -> Input {
        let mut text = "VendorID,tpep_pickup_datetime,tpep_dropoff_datetime,passenger_count,trip_distance,pickup_longitude,\
            pickup_latitude,RateCodeID,store_and_fwd_flag,dropoff_longitude,dropoff_latitude,payment_type,fare_amount,extra,\
            mta_tax,tip_amount,tolls_amount,improvement_surcharge,total_amount\r\n"
            .to_owned();
        for line in read_data(self.file.path()).lines() {
            let fields = Vec::from_iter(line.split(','));
            let degrees = |column: usize| format!("{:.15}", fields[column].parse::<f32>().expect("it is a number"));
            let payment = if fields[10] == "CRD" { "1" } else { "2" };
            let start = [
                "2",
                fields[2],
                fields[3],
                "1",
                fields[5],
                &degrees(6),
                &degrees(7),
                "1",
                "N",
            ]
            .join(",");
            let end = [
                &degrees(8),
                &degrees(9),
                payment,
                &fields[11..16].join(","),
                "0.3",
                fields[16],
            ]
            .join(",");
            text.extend([&start, ",", &end, "\r\n"]);
        }
        let mut file = NamedTempFile::new().expect("there is a temporary folder");
        file.write_all(text.as_bytes()).expect("the disk has room");
        file.as_file().sync_all().expect("the disk has room");
        Input {
            file,
            trips: self.trips,
        }
    }
}

impl Day {
    pub fn load(given: Option<&Path>, gridtide: &Gridtide) -> Day {
        let real = std::env::var_os("GRIDTIDE_TEST_DATA").map(|_| test_data("trips/2015-12-01.csv.xz"));
        let (day, source) = match given.or(real.as_deref()) {
            Some(path) => (
                Day::new(read_data(path)),
                path.file_name().unwrap_or_default().to_string_lossy(),
            ),
            None => (Day::generated(gridtide), "generated".into()),
        };
        println!("day: {} trips ({source})\n", day.trips);
        day
    }

    pub fn generated(gridtide: &Gridtide) -> Day {
        let trips = gridtide.ok(&["generate", "trips", "--count", "400000"]);
        Day::new(
            trips
                .split_inclusive('\n')
                .take_while(|row| !row.contains(",2013-01-02 "))
                .collect(),
        )
    }

    fn new(text: String) -> Day {
        Day {
            trips: text.lines().count(),
            text,
        }
    }

    /// The day again and again with later dates, up to `trips` trips.
    /// From day `moved_from` on, counted from 0, the whole city lies 3.7 km further east and 1.3 km further north.
    pub fn repeat(&self, trips: usize, moved_from: usize) -> Input {
        let file = NamedTempFile::new().expect("there is a temporary folder");
        let (mut out, mut dates, mut row) = (BufWriter::new(file.as_file()), HashMap::new(), Vec::new());
        for (day, line) in (0..)
            .flat_map(|day| self.text.lines().map(move |line| (day, line)))
            .take(trips)
        {
            row.clear();
            for (column, field) in line.split(',').enumerate() {
                let degrees = || parse_decimal(field.as_bytes(), 6).filter(|degrees| *degrees != 0);
                if column == 2 || column == 3 {
                    let (date, time) = field.split_at(10);
                    row.extend(
                        dates
                            .entry((date, day))
                            .or_insert_with(|| later(date, day))
                            .bytes()
                            .chain(time.bytes()),
                    );
                } else if let Some(degrees) = ((6..10).contains(&column) && day >= moved_from).then(degrees).flatten() {
                    format_decimal(&mut row, degrees + [44_000, 12_000][column % 2], 6, 6);
                } else {
                    row.extend(field.bytes());
                }
                row.push(if column == 16 { b'\n' } else { b',' });
            }
            out.write_all(&row).expect("the disk has room");
        }
        // Writing it back later would slow whatever is being measured then.
        out.into_inner()
            .expect("the disk has room")
            .sync_all()
            .expect("the disk has room");
        Input { file, trips }
    }
}

fn later(date: &str, days: usize) -> String {
    let part = |range: std::ops::Range<usize>| date[range].parse().expect("dates are as in 2015-12-01");
    let midnight = local_midnight(part(0..4), part(5..7), part(8..10)).expect("the date exists");
    format_rfc3339(midnight + Millis::days(days as i64))[..10].to_owned()
}
