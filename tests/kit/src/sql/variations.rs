//! A random query again, with other constants.

use crate::random::{Pcg64, RngExt, pick};
use rand::seq::SliceRandom;

/// What the random queries have for constants, and some that they do not. Each may stand for any other of its list.
const ALIKE: [&[&str]; 3] = [
    &["0", "1", "2", "3", "2.5", "-1", "-2", "0.75", "40"],
    &["'p0'", "'p1'", "'p2'", "'p5'", "'nobody'"],
    &["'%or_h'", "'%st'", "'e%'", "'north'", "'%'", "'_st'"],
];
const AREAS: &str = "('north', 'east', '')";

/// Constants that were equal stay so. Windows, joins and the numbers of columns are left as they are.
pub fn vary(rng: &mut Pcg64, text: &str) -> String {
    let before = ALIKE.concat();
    let shuffled = |constants: &[&'static str]| {
        let mut constants = constants.to_vec();
        constants.shuffle(rng);
        constants
    };
    let after = ALIKE.map(shuffled).concat();

    let mut clause = "SELECT";
    let mut words = Vec::new();
    for word in text.split(' ') {
        let bare = word.trim_start_matches('(').trim_end_matches([')', ',']);
        if ["SELECT", "FROM", "WHERE", "BY", "HAVING", "LIMIT"].contains(&bare) {
            clause = bare;
        }
        let other = match (clause, before.iter().position(|constant| *constant == bare)) {
            ("LIMIT", _) if bare != "LIMIT" => pick(rng, &["1", "2", "5"]),
            ("FROM" | "BY", _) | (_, None) => bare,
            (_, Some(_)) if word == "('north'," => bare,
            (_, Some(place)) => after[place],
        };
        words.push(word.replacen(bare, other, 1));
    }
    let areas: Vec<&str> = (0..rng.random_range(1..5))
        .map(|_| pick(rng, &["'north'", "'North'", "'east'", "'Öst'", "''", "'west'"]))
        .collect();
    words.join(" ").replace(AREAS, &format!("({})", areas.join(", ")))
}
