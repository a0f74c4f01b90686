//! Readings of the machine and its processes.

use gridtide_testkit::{Cluster, Process, memory_mb, wait_for};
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
    let (mut file, block) = (
        tempfile::tempfile().expect("there is a temporary folder"),
        vec![1; bytes],
    );
    let append_and_sync = |_| {
        let began = Instant::now();
        file.write_all(&block)
            .and_then(|()| file.sync_data())
            .expect("the disk has room");
        began.elapsed().as_secs_f64() * 1000.0
    };
    median((0..51).map(append_and_sync).collect())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The processor time that a running process has had.
pub fn cpu_seconds(pid: u32) -> f64 {
    seconds_in_stat(pid, 11)
}

/// The processor time of this process's children that have ended.
pub fn children_cpu_seconds() -> f64 {
    seconds_in_stat(std::process::id(), 13)
}

/// The sum of a user's and a system's time, which come `after` so many fields past the process's name.
fn seconds_in_stat(pid: u32, after: usize) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).expect("it runs");
    let ticks = stat
        .rsplit(')')
        .next()
        .unwrap_or("")
        .split_whitespace()
        .skip(after)
        .take(2);
    ticks.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
}

/// A reading of each node of this role.
pub fn readings(cluster: &Cluster, role: &str, read: impl Fn(u32) -> f64) -> Vec<f64> {
    cluster.of_role(role).iter().map(|node| read(node.pid)).collect()
}

pub fn resident_mb(pid: u32) -> f64 {
    memory_mb(pid, "VmRSS").expect("it runs")
}

pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

/// The value that this share of them is not above.
pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).max(1) - 1]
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

/// The processor time of all nodes' threads so far, to the nanosecond.
pub fn exact_cpu_seconds(cluster: &Cluster) -> f64 {
    let of_thread = |thread: std::fs::DirEntry| {
        let times = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
        times.split(' ').next()?.parse::<f64>().ok()
    };
    let threads = cluster
        .nodes
        .iter()
        .flat_map(|node| std::fs::read_dir(format!("/proc/{}/task", node.pid)).expect("it runs"));
    threads.flatten().filter_map(of_thread).sum::<f64>() / 1e9
}
