use super::*;
use gridtide_storage::{Folder, MemoryDisk};
use rand::{RngExt, SeedableRng};

fn entry(index: u64, term: u64, len: usize) -> Entry {
    Entry {
        index,
        term,
        data: vec![(index + term) as u8 | 1; len].into(),
        ..Entry::default()
    }
}

fn log_in(node: Arc<dyn Disk>) -> LogFolder {
    LogFolder::new(&node, "log")
}

fn founded(log: LogFolder, segment_bytes: u64) -> LogStore {
    let mut store = LogStore::open(log, segment_bytes).unwrap();
    store
        .install(&new_snapshot(1, 1, ConfState::default(), b"state".to_vec()))
        .unwrap();
    store
}

fn all_entries(store: &LogStore) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    while store.first_index() + entries.len() as u64 <= store.last_index() {
        entries.extend(store.entries(store.first_index() + entries.len() as u64, u64::MAX, 300)?);
    }
    Ok(entries)
}

/// A real folder with entries 2 to 9 in two segments.
fn written_folder() -> (tempfile::TempDir, LogFolder, Arc<dyn Disk>) {
    let folder = tempfile::tempdir().unwrap();
    let log = log_in(Arc::new(Folder::new(folder.path())));
    let mut store = founded(log.clone(), 150);
    (2..10).for_each(|index| store.append(&[entry(index, 1, 10)]).unwrap());
    store.sync().unwrap();
    (folder, log.clone(), log.disk().unwrap())
}

fn last_segment(disk: &dyn Disk) -> String {
    disk.list()
        .unwrap()
        .into_iter()
        .rfind(|name| name.starts_with("log"))
        .unwrap()
}

#[test]
fn entries_that_come_together_make_the_same_segments_as_one_by_one() {
    let entries: Vec<Entry> = (2..30).map(|index| entry(index, 1, index as usize * 5)).collect();
    let [together, singly] = [entries.len(), 1].map(|at_once| {
        let log = log_in(Arc::new(MemoryDisk::default()));
        let mut store = founded(log.clone(), 200);
        entries.chunks(at_once).for_each(|some| store.append(some).unwrap());
        assert_eq!(all_entries(&store).unwrap(), entries);
        log.disk().unwrap().list().unwrap()
    });
    assert!(singly.len() > 10);
    assert_eq!(together, singly);
}

#[test]
fn what_was_synced_survives_a_crash_at_any_step() {
    for seed in 0..300 {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let disk = MemoryDisk::default();
        let mut store = founded(log_in(Arc::new(disk.clone())), 200);
        // `written` has every entry from index 2; the first `durable` of them must survive.
        let (mut written, mut durable): (Vec<Entry>, usize) = (Vec::new(), 0);
        for term in 1..8 {
            disk.fail_after(rng.random_range(0..40));
            let mut before_overwrite;
            loop {
                before_overwrite = written.clone();
                let step = match rng.random_range(0..6) {
                    0 => store.sync().inspect(|()| durable = written.len()),
                    1 if store.last_index() > store.latest_snapshot() => {
                        let index = store.last_index();
                        store.save_snapshot(index, store.term(index).unwrap(), ConfState::default(), || {
                            SnapshotWork::done(vec![])
                        })
                    }
                    2 => store.compact(rng.random_range(0..=store.last_index())),
                    _ => {
                        let next = store.last_index() + 1;
                        let first = (next - rng.random_range(0..2) * rng.random_range(0..next))
                            .max(store.latest_snapshot() + 1);
                        let new: Vec<Entry> = (first..first + 3)
                            .map(|i| entry(i, term, rng.random_range(0..90)))
                            .collect();
                        written.truncate(first as usize - 2);
                        durable = durable.min(written.len());
                        written.extend(new.clone());
                        store.append(&new)
                    }
                };
                if step.is_err() {
                    break;
                }
                assert_eq!(
                    all_entries(&store).unwrap(),
                    written[store.first_index() as usize - 2..],
                    "seed {seed}"
                );
            }
            disk.crash(|unsynced| rng.random_range(0..=unsynced));
            store = LogStore::open(log_in(Arc::new(disk.clone())), 200).unwrap();
            let found = all_entries(&store).unwrap();
            let held = store.first_index() as usize - 2..store.last_index() as usize - 1;
            assert!(held.end >= durable, "seed {seed}");
            written = [written, before_overwrite]
                .into_iter()
                .find(|log| log.get(held.clone()) == Some(&found))
                .unwrap();
            written.truncate(held.end);
        }
    }
}

#[test]
fn a_torn_last_write_is_cut_off() {
    type Tear = fn(&mut Vec<u8>);
    let tears: [(Tear, u64); 4] = [
        (|bytes| bytes.truncate(bytes.len() - 3), 8),
        (|bytes| bytes.truncate(bytes.len() - 20), 8),
        (|bytes| bytes.extend([0; 700]), 9),
        (
            |bytes| bytes.extend(b"half of a frame, and then some other leftovers"),
            9,
        ),
    ];
    for (tear, last_index) in tears {
        let (_folder, log, disk) = written_folder();
        // The crash came before the last entry was synced.
        log.set_watermark(8).unwrap();
        let name = last_segment(disk.as_ref());
        let mut bytes = disk.read(&name).unwrap();
        tear(&mut bytes);
        disk.write(&name, &bytes).unwrap();
        let mut store = LogStore::open(log.clone(), 1000).unwrap();
        assert_eq!(store.last_index(), last_index);
        store.append(&[entry(last_index + 1, 2, 5)]).unwrap();
        assert_eq!(
            all_entries(&LogStore::open(log, 1000).unwrap()).unwrap().len() as u64,
            last_index
        );
    }
}

#[test]
fn a_flipped_bit_anywhere_is_an_error_that_names_the_file() {
    let (folder, log, disk) = written_folder();
    for name in disk.list().unwrap() {
        let whole = disk.read(&name).unwrap();
        for place in 0..whole.len() {
            let mut bytes = whole.clone();
            bytes[place] ^= 4;
            std::fs::write(folder.path().join("log").join(&name), bytes).unwrap();
            let error = LogStore::read(log.clone(), 150)
                .and_then(|store| all_entries(&store))
                .err();
            assert!(
                error.is_some_and(|error| error.to_string().contains(&name)),
                "{name}, byte {place}"
            );
        }
        disk.write(&name, &whole).unwrap();
    }
}

#[test]
fn a_missing_file_is_an_error() {
    for missing in ["meta", "snapshot", "log"] {
        let (_folder, log, disk) = written_folder();
        disk.remove(
            disk.list()
                .unwrap()
                .iter()
                .find(|name| name.starts_with(missing))
                .unwrap(),
        )
        .unwrap();
        assert!(LogStore::open(log, 150).is_err(), "{missing}");
    }
}

#[test]
fn a_newer_format_is_refused() {
    let (_folder, log, disk) = written_folder();
    let mut bytes = disk.read("meta").unwrap();
    bytes[12] = 2;
    disk.write("meta", &bytes).unwrap();
    assert!(matches!(
        LogStore::open(log, 150),
        Err(StorageError::Newer { found: 2, .. })
    ));
}

#[test]
fn damage_that_looks_like_a_torn_write_is_an_error_once_the_entry_was_synced() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [Damage; 4] = [
        |bytes| *bytes.last_mut().unwrap() ^= 1,
        |bytes| bytes.truncate(bytes.len() - 3),
        // At the end of an entry.
        |bytes| bytes.truncate(bytes.len() - 2029),
        |bytes| bytes.truncate(16),
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        let (_folder, log, disk) = written_folder();
        let mut store = LogStore::open(log.clone(), 10_000).unwrap();
        store
            .append(&[Entry {
                index: 10,
                term: 1,
                data: vec![0; 2000].into(),
                ..Entry::default()
            }])
            .unwrap();
        store.sync().unwrap();
        let name = last_segment(disk.as_ref());
        let mut bytes = disk.read(&name).unwrap();
        damage(&mut bytes);
        disk.write(&name, &bytes).unwrap();
        assert!(
            matches!(LogStore::open(log, 150), Err(StorageError::Damaged { .. })),
            "damage {number}"
        );
        assert_eq!(disk.read(&name).unwrap(), bytes);
    }
}

#[test]
fn a_lost_last_segment_or_folder_is_an_error() {
    let (folder, log, disk) = written_folder();
    let problem = || LogStore::open(log.clone(), 150).err().unwrap().to_string();
    disk.remove(&last_segment(disk.as_ref())).unwrap();
    assert!(
        problem().contains("ends at 5, but had been written up to entry 9"),
        "{}",
        problem()
    );
    std::fs::remove_dir_all(folder.path().join("log")).unwrap();
    assert!(problem().contains("is gone"), "{}", problem());

    log.remove().unwrap();
    assert!(LogStore::open(log, 150).unwrap().is_blank());
}

#[test]
fn a_log_without_a_watermark_gets_one() {
    let (folder, log, _) = written_folder();
    std::fs::remove_file(folder.path().join("synced-log")).unwrap();
    LogStore::open(log.clone(), 150).unwrap();
    assert_eq!(log.watermark().unwrap(), Some(9));
}
