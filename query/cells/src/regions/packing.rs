//! Shapes as bytes, which tables store. Every number is a varint.
//!
//! A row is its count of parts. A part is its kind and its count of rings. A ring is its count of points, without the last
//! unless it is a line's. A coordinate is the difference between its bits and those of the one before on its axis, which
//! is short for points that lie close together, and loses nothing.

use super::check_degrees;
use super::shapes::{PartKind, Shapes};
use geo::Coord;
use integer_encoding::VarInt;

const KINDS: [PartKind; 3] = [PartKind::Point, PartKind::Line, PartKind::Polygon];

fn put(out: &mut Vec<u8>, number: impl VarInt) {
    let mut buffer = [0; 10];
    let len = number.encode_var(&mut buffer);
    out.extend_from_slice(&buffer[..len]);
}

fn take<T: VarInt>(bytes: &mut &[u8]) -> Option<T> {
    let (number, len) = T::decode_var(bytes)?;
    *bytes = &bytes[len..];
    Some(number)
}

impl Shapes {
    pub(crate) fn pack(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut previous = [0i64; 2];
        for row in 0..self.rows() {
            put(&mut out, self.parts_of(row).len());
            for part in self.parts_of(row) {
                put(&mut out, part.kind as u8);
                put(&mut out, part.rings.len());
                for ring in self.rings_of(part) {
                    let stored = &ring[..ring.len() - usize::from(part.kind != PartKind::Line)];
                    put(&mut out, stored.len());
                    for point in stored {
                        let bits = [point.x, point.y].map(|degrees| degrees.to_bits() as i64);
                        put(&mut out, bits[0].wrapping_sub(previous[0]));
                        put(&mut out, bits[1].wrapping_sub(previous[1]));
                        previous = bits;
                    }
                }
            }
        }
        out
    }

    /// None if the bytes are damaged.
    pub(crate) fn unpack(mut bytes: &[u8], rows: usize) -> Option<Shapes> {
        let bytes = &mut bytes;
        let mut shapes = Shapes::default();
        let mut previous = [0i64; 2];
        // The rings of one part end to end, and where each begins.
        let mut points = Vec::new();
        let mut starts = Vec::new();
        for _ in 0..rows {
            for _ in 0..take::<usize>(bytes)? {
                let kind = *KINDS.get(take::<usize>(bytes)?)?;
                points.clear();
                starts.clear();
                for _ in 0..take::<usize>(bytes)? {
                    let start = points.len();
                    let count = take::<usize>(bytes).filter(|count| (1..Shapes::MAX_POINTS).contains(count))?;
                    if shapes.points.len() + start + count > Shapes::MAX_POINTS {
                        return None;
                    }
                    for _ in 0..count {
                        points.push(take_point(bytes, &mut previous)?);
                    }
                    if kind != PartKind::Line {
                        points.push(points[start]);
                    }
                    starts.push(start);
                }
                starts.push(points.len());
                shapes.add_part(kind, starts.windows(2).map(|ring| &points[ring[0]..ring[1]]));
            }
            shapes.end_row();
        }
        (bytes.is_empty() && check_degrees(&shapes).is_ok()).then_some(shapes)
    }
}

fn take_point(bytes: &mut &[u8], previous: &mut [i64; 2]) -> Option<Coord> {
    for bits in previous.iter_mut() {
        *bits = bits.wrapping_add(take(bytes)?);
    }
    Some(previous.map(|bits| f64::from_bits(bits as u64)).into())
}
