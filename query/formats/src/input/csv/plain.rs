//! The parser that decides what a row of trips means.

use super::dialect::Dialect;
use super::split::Splitter;
use crate::input::bulk::Shape;
use crate::input::notation::{Flaw, Notation};
use crate::input::trips::field::Draft;
use crate::input::trips::layout::Layout;
use crate::input::trips::lines::{Roles, TripLines};

pub(super) struct PlainParser<'a> {
    dialect: &'a Dialect,
    splitter: Splitter,
}

impl PlainParser<'_> {
    pub fn new(dialect: &Dialect) -> PlainParser<'_> {
        PlainParser {
            dialect,
            splitter: Splitter::new(dialect.separator),
        }
    }
}

impl TripLines for PlainParser<'_> {
    fn layout(&self) -> &Layout {
        &self.dialect.layout
    }

    fn may_have(&self, field: &str) -> bool {
        self.dialect.layout.has_name(field)
    }

    fn shape_of(&mut self, _: &[u8]) -> Option<(Shape, Roles)> {
        Some((self.dialect.shape(), self.dialect.layout.columns().to_vec()))
    }

    /// A blank line, or the header again, is no row.
    fn read(&mut self, line: &[u8], notation: &mut Notation) -> Result<Option<Draft>, Flaw> {
        let Dialect { layout, header, .. } = self.dialect;
        let Some(fields) = self.splitter.split_row(line, layout.width(), header)? else {
            return Ok(None);
        };
        let mut draft = Draft::default();
        for (text, roles) in fields.zip(layout.columns()) {
            notation.read(roles, text, &mut draft)?;
        }
        layout.complete(&mut draft);
        Ok(Some(draft))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::TripGenerator;
    use crate::input::csv::detect::dialect_of;
    use crate::input::trips::lines::tests::check_against_plain;
    use crate::input::{ReadOptions, TripWriter};

    #[test]
    fn the_challenges_layout_reads_in_bulk_as_it_does_plainly() {
        let line_of = |trip| String::from_utf8(TripWriter::default().line(&trip)).unwrap();
        let lines = Vec::from_iter(TripGenerator::new(1).take(500).map(line_of));
        check_against_plain(&mut PlainParser::new(&Dialect::debs(b',')), &lines);
    }

    #[test]
    fn so_do_other_layouts() {
        let files = [
            "VendorID,tpep_pickup_datetime,tpep_dropoff_datetime,trip_distance,pickup_longitude,pickup_latitude,dropoff_longitude,dropoff_latitude,payment_type,fare_amount,tip_amount
2,2015-03-08 01:59:39,2015-03-08 02:23:42,.59,-73.993896484375,40.750110626220703,-73.9747848515,0,1,12,3.25,,
1,,2015-11-01T01:30:00.250Z,,-73.00164794921875,40.7242431640625,-73.994415283203125,40.759109497070313,Crédit,14.505,NA,,",
            r#""medallion";"pickup_datetime";"trip_time_in_secs";"pickup_zone";"dropoff_zone";"fare_amount";"note"
"a; b";"2015-01-15 19:05:39";382;7;"70000";"1,5";"x"
"";01/15/2015 07:05:39 PM;00:10:00;12.0;;$2;"#,
        ];
        for file in files {
            let options = ReadOptions::default();
            let dialect = dialect_of(format!("{file}\n").as_bytes(), options.naming(), &options.dates)
                .ok()
                .unwrap();
            check_against_plain(&mut PlainParser::new(&dialect), &Vec::from_iter(file.lines().skip(1)));
        }
    }
}
