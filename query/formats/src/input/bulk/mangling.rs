//! Lines with slips in them, on which reading a column at a time is compared with the plain readers.

use crate::input::notation::Notation;
use gridtide_model::Zone;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const SLIPS: [&[u8]; 32] = [
    b"0",
    b"1",
    b"5",
    b"9",
    b".",
    b",",
    b",",
    b";",
    b"-",
    b"+",
    b":",
    b"/",
    b" ",
    b"\"",
    b"\"\"",
    b"\r",
    b"\n",
    b"e",
    b"T",
    b"Z",
    b"\0\x1e",
    b"\xff",
    b"\\",
    b"}",
    b"{",
    b"[",
    b"\t",
    b"null",
    b"NULL",
    b"\xef\xbb\xbf",
    b"\xc3\xa9",
    b"0000",
];

/// Lines that are drawn from `lines`, some of which are changed in a few bytes. The seed also decides how often, and whether
/// they end with returns.
pub fn mangled(seed: u64, lines: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let rng = &mut rand_pcg::Pcg64::seed_from_u64(seed);
    let chance = [0.05, 0.3, 0.5][seed as usize % 3];
    let mut text = Vec::new();
    for _ in 0..1500 {
        let mut line = lines.choose(rng).unwrap().as_ref().to_vec();
        while rng.random_bool(chance) && !line.is_empty() {
            let place = rng.random_range(0..=line.len());
            let end = line.len().min(place + [0, 0, 1, 1, 2, 8][rng.random_range(0..6)]);
            let times = [0, 1, 1, 1, 1, 1, 1, 90][rng.random_range(0..8)];
            line.splice(place..end, SLIPS.choose(rng).unwrap().repeat(times));
        }
        text.extend(line);
        text.extend(if seed % 4 == 3 { &b"\r\n"[..] } else { b"\n" });
    }
    text
}

pub fn notation(seed: u64) -> Notation {
    Notation {
        zone: Zone::named(["UTC", "America/New_York"][seed as usize % 2]).unwrap(),
        dates: "mdy".parse().unwrap(),
        decimal_comma: seed % 5 == 4,
        ..Notation::default()
    }
}
