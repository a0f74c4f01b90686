use crate::{DiskMap, RunInfo, RunStore, Sizes};
use gridtide_storage::{Disk, MemoryDisk, Unreadable};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

type Plain = BTreeMap<Vec<u8>, Vec<u8>>;

/// Keys that begin with 0 have no stem at all.
fn stem_length(first: u8) -> Option<usize> {
    (first > 0).then_some(usize::from(first))
}

fn store(disk: &MemoryDisk, start: usize, quick_merge_bytes: u64) -> RunStore {
    let sizes = Sizes {
        block_bytes: 40,
        section_blocks: 3,
        cache_bytes: 4000,
        least_run_bytes: 200,
        quick_merge_bytes,
    };
    RunStore::new(Arc::new(disk.clone()), format!("run.{start}."), sizes, stem_length)
}

fn random_key(rng: &mut Pcg64) -> Vec<u8> {
    (0..rng.random_range(0..6)).map(|_| rng.random_range(0..4)).collect()
}

fn scanned(map: &DiskMap, prefix: &[u8], first: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    map.scan(prefix, first, |key, value| (key.to_vec(), value.to_vec()))
        .collect()
}

fn check_some_reads(map: &DiskMap, plain: &Plain, rng: &mut Pcg64) {
    let (key, prefix) = (random_key(rng), random_key(rng));
    assert_eq!(map.get(&key).as_deref(), plain.get(&key).map(Vec::as_slice));
    let first = if rng.random() {
        [&prefix[..], &key].concat()
    } else {
        key
    };
    let mut expected = Vec::from_iter(plain.clone().split_off(&first));
    expected.retain(|(key, _)| key.starts_with(&prefix));
    assert_eq!(scanned(map, &prefix, &first), expected);
}

#[test]
fn it_reads_as_a_plain_map_through_flushes_merges_and_crashes() {
    for seed in 0..24 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let disk = MemoryDisk::default();
        let quick_merge_bytes = if seed % 2 == 0 { u64::MAX } else { 0 };
        let mut runs = store(&disk, 0, quick_merge_bytes);
        let mut map = runs.open(Vec::new()).unwrap();
        let mut plain = Plain::new();
        let mut flush = None;
        let mut snapshot = (Vec::new(), Plain::new());
        let mut copy = (map.clone(), plain.clone());
        let removal_share = rng.random_range(0.1..0.6);
        for step in 1..2000 {
            match rng.random_range(0..400) {
                0 => {
                    flush = None;
                    runs = store(&disk, step, quick_merge_bytes);
                    disk.crash(|_| 0);
                    map = runs.open(snapshot.0.clone()).unwrap();
                    plain = snapshot.1.clone();
                }
                1..4 => copy = (map.clone(), plain.clone()),
                4..40 => match flush.take() {
                    None => flush = Some((runs.begin_flush(&mut map), plain.clone())),
                    Some((begun, contents)) => snapshot = (begun.write().unwrap(), contents),
                },
                40..80 => runs.tidy(&mut map).unwrap(),
                _ if rng.random_bool(removal_share) => {
                    let key = random_key(rng);
                    map.remove(&key);
                    plain.remove(&key);
                }
                _ => {
                    let (key, value) = (random_key(rng), vec![step as u8; rng.random_range(0..4) * 50]);
                    map.insert(&key, value.clone());
                    plain.insert(key, value);
                }
            }
            if step % 4 == 0 {
                check_some_reads(&map, &plain, rng);
                check_some_reads(&copy.0, &copy.1, rng);
            }
        }
        assert_eq!(scanned(&map, &[], &[]), Vec::from_iter(plain));
    }
}

fn flush(runs: &mut RunStore, map: &mut DiskMap) -> Vec<RunInfo> {
    let infos = runs.begin_flush(map).write().unwrap();
    runs.tidy(map).unwrap();
    infos
}

#[test]
fn runs_stay_few_and_what_is_removed_leaves_the_disk() {
    let mut runs = store(&MemoryDisk::default(), 0, u64::MAX);
    let mut map = runs.open(Vec::new()).unwrap();
    for number in 0..1000u32 {
        map.insert(&number.to_be_bytes(), number.to_string());
        assert!(flush(&mut runs, &mut map).len() < 20);
    }
    let full = map.disk_bytes();
    for number in 10..1000u32 {
        map.remove(&number.to_be_bytes());
        flush(&mut runs, &mut map);
    }
    assert!(map.disk_bytes() < full / 10, "{} of {full}", map.disk_bytes());
    assert_eq!(scanned(&map, &[], &[]).len(), 10);
}

#[test]
fn keys_that_come_and_go_leave_nothing_above_a_large_run() {
    let mut runs = store(&MemoryDisk::default(), 0, u64::MAX);
    let mut map = runs.open(Vec::new()).unwrap();
    for number in 0..20_000u32 {
        map.insert(&number.to_be_bytes(), "stays");
    }
    flush(&mut runs, &mut map);
    for number in 20_001..21_000u32 {
        map.insert(&number.to_be_bytes(), "goes");
        map.remove(&(number - 1).to_be_bytes());
        let entries: u64 = flush(&mut runs, &mut map).iter().map(|run| run.entries).sum();
        assert!(entries < 20_020);
    }
}

#[test]
fn no_damaged_byte_goes_unnoticed() {
    let disk = MemoryDisk::default();
    let mut runs = store(&disk, 0, u64::MAX);
    let mut map = runs.open(Vec::new()).unwrap();
    for number in 0..30u32 {
        map.insert(&number.to_be_bytes(), number.to_string());
    }
    let infos = flush(&mut runs, &mut map);
    let name = &infos[0].name;
    let whole = disk.read(name).unwrap();
    for place in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[place] ^= 4;
        disk.write(name, &bytes).unwrap();
        let error = runs.open(infos.clone()).and_then(|map| {
            let read_all = || (0..30u32).filter_map(|number| map.get(&number.to_be_bytes())).count();
            assert!(catch_unwind(AssertUnwindSafe(read_all)).unwrap_err().is::<Unreadable>());
            assert!(map.verify().is_err());
            map.check()
        });
        assert!(error.unwrap_err().to_string().starts_with(name));
    }
}
