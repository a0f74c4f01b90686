//! Readings of the machine and its processes.

use gridtide_testkit::{Process, wait_for};
use std::io::Write;
use std::path::Path;
use std::time::Instant;

pub fn describe() {
    let processor = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let processor = processor
        .lines()
        .find_map(|line| line.strip_prefix("model name"))
        .unwrap_or("")
        .trim_start_matches(['\t', ':', ' ']);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("machine: {cores} cores, {processor}");
    println!(
        "disk sync: {:.2} ms after 4 kB, {:.2} ms after 1 MB (medians of 51)",
        sync_millis(4096),
        sync_millis(1_000_000)
    );
}

fn sync_millis(bytes: usize) -> f64 {
    let (mut file, block) = (tempfile::tempfile().expect("there is a temporary folder"), vec![1; bytes]);
    let append_and_sync = |_| {
        let began = Instant::now();
        file.write_all(&block).and_then(|()| file.sync_data()).expect("the disk has room");
        began.elapsed().as_secs_f64() * 1000.0
    };
    median((0..51).map(append_and_sync).collect())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A line of a process's status, such as `VmRSS`, in MB. None once it has ended.
pub fn memory_mb(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 =
        status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().nth(1)?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// Waits for a process to end, and returns the most memory it had.
pub fn peak_mb(process: &mut Process) -> f64 {
    let mut peak = 0.0;
    wait_for("the end", || {
        peak = memory_mb(process.pid(), "VmHWM").unwrap_or(peak);
        process.has_ended().then_some(peak)
    })
}

/// The size of the files in and under a folder, in MB.
pub fn disk_mb(path: &Path) -> f64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| disk_mb(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0.0, |metadata| metadata.len() as f64 / 1e6),
    }
}
