//! The indexes by which a join finds the rows of its table that may match an event, other than by their shapes.

use foldhash::HashMap;
use foldhash::fast::FixedState;
use gridtide_cells::expression::{Value, point_of};
use gridtide_cells::regions::{Shapes, box_around};
use gridtide_model::Decimal;
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hasher};

/// Rows by a hash of some values. The join's condition sorts out those that only share the hash.
#[derive(Default)]
pub(crate) struct EqualityIndex(HashMap<u64, SmallVec<[u32; 2]>>);

impl EqualityIndex {
    pub fn insert(&mut self, hash: u64, row: u32) {
        self.0.entry(hash).or_default().push(row);
    }

    #[inline]
    pub fn find(&self, hash: u64) -> &[u32] {
        self.0.get(&hash).map_or(&[], |rows| rows)
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<(u64, SmallVec<[u32; 2]>)>()
    }
}

/// Values that compare as equal have the same hash: a number is equal to a double, and to a text that spells it. None if
/// any is NULL, which equals nothing.
#[inline]
pub(crate) fn hash_of(values: impl Iterator<Item = Value>) -> Option<u64> {
    let mut hasher = FixedState::default().build_hasher();
    for value in values {
        match &value {
            Value::Null => return None,
            Value::Boolean(truth) => hasher.write_u8(u8::from(*truth)),
            Value::Timestamp(time) => hasher.write_i64(time.0),
            Value::Number(_) | Value::Double(_) => hasher.write_u64(value.to_f64()?.to_bits()),
            Value::Text(text) => hash_text(text, &mut hasher),
            Value::Cell(_) | Value::Hexagon(_) => hash_text(&value.to_string(), &mut hasher),
        }
    }
    Some(hasher.finish())
}

fn hash_text(text: &str, hasher: &mut impl Hasher) {
    match Decimal::parse(text.trim().as_bytes()) {
        Some(number) => hasher.write_u64(number.to_f64().to_bits()),
        None => hasher.write(text.as_bytes()),
    }
}

/// The box around each row's circle, which is a longitude, a latitude and a radius in metres.
pub(crate) fn boxes_around(circles: impl Iterator<Item = [Value; 3]>) -> Shapes {
    let mut shapes = Shapes::default();
    for [longitude, latitude, metres] in circles {
        let circle = point_of(&longitude, &latitude).zip(metres.to_f64().filter(|metres| *metres >= 0.0));
        let around = circle.map(|(centre, metres)| box_around(centre, metres).into());
        shapes.push(around.as_ref());
    }
    shapes
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_cells::regions::{Coord, Cover, metres_between, on_earth};
    use rand::{RngExt, SeedableRng};

    #[test]
    fn the_cover_of_circles_misses_no_point_within_one() {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(1);
        let mut hits = Vec::new();
        for _ in 0..5000 {
            let centre = Coord::from((rng.random_range(-200.0..200.0), rng.random_range(-95.0..95.0)));
            let reach = 10f64.powi(rng.random_range(-5..3));
            let point = centre + Coord::from((rng.random_range(-reach..reach), rng.random_range(-reach..reach)));
            let circle = [centre.x, centre.y, metres_between(centre, point)];
            Cover::new(boxes_around([circle.map(Value::Double)].into_iter())).find(on_earth(point), &mut hits);
            assert_eq!(hits.len(), 1, "{centre:?} {point:?}");
        }
    }
}
