//! Processor time of commands, of all their threads together. They take turns, so that a noisy machine treats all alike.

use crate::machine::{children_cpu_seconds, median};
use crate::throughput::time;
use std::process::Command;

/// A name, and what to run.
pub type Contestant<'a> = (String, Box<dyn Fn() -> Command + 'a>);

pub fn processor_seconds(command: Command) -> f64 {
    let before = children_cpu_seconds();
    time(command);
    children_cpu_seconds() - before
}

/// Each contestant's processor time in each round.
pub fn take_turns(contestants: &[Contestant], rounds: u16) -> Vec<Vec<f64>> {
    let mut seconds = vec![Vec::new(); contestants.len()];
    for _ in 0..rounds {
        for ((_, command), seconds) in contestants.iter().zip(&mut seconds) {
            seconds.push(processor_seconds(command()));
        }
    }
    seconds
}

pub fn median_ratio(own: &[f64], other: &[f64]) -> f64 {
    median(own.iter().zip(other).map(|(own, other)| own / other).collect())
}
