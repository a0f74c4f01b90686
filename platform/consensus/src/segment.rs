//! One file of consecutive log entries.
//!
//! After the file's header, each entry is a frame: index (8 bytes), term (8), length (4), type (1), the CRC-32 of the
//! data (4), the CRC-32 of the 25 bytes before (4), and the data.

use bytes::Bytes;
use gridtide_storage::file_format::{HEADER_LEN, Kind, check_header, header};
use gridtide_storage::{Disk, StorageError};
use protobuf::ProtobufEnum;
use raft::eraftpb::{Entry, EntryType};

const KIND: Kind = b"-log";
const FRAME_LEN: usize = 29;
const SECTOR: usize = 512;

struct Frame {
    index: u64,
    term: u64,
    len: usize,
    entry_type: EntryType,
    data_sum: u32,
}

impl Frame {
    fn parse(bytes: &[u8]) -> Option<Frame> {
        let bytes: &[u8; FRAME_LEN] = bytes.first_chunk()?;
        let field = |start: usize, len: usize| {
            bytes[start..start + len]
                .iter()
                .rev()
                .fold(0, |value: u64, byte| value << 8 | u64::from(*byte))
        };
        let entry_type = EntryType::from_i32(bytes[20].into())?;
        (crc32fast::hash(&bytes[..25]) == field(25, 4) as u32).then(|| Frame {
            index: field(0, 8),
            term: field(8, 8),
            len: field(16, 4) as usize,
            entry_type,
            data_sum: field(21, 4) as u32,
        })
    }

    /// The frame at the start of `bytes`, if it and its data are whole and it has this index.
    fn parse_whole(bytes: &[u8], index: u64) -> Option<Frame> {
        Frame::parse(bytes).filter(|frame| {
            let data = bytes.get(FRAME_LEN..FRAME_LEN + frame.len);
            frame.index == index && data.is_some_and(|data| crc32fast::hash(data) == frame.data_sum)
        })
    }
}

/// Where each entry of a segment file is.
pub(crate) struct Segment {
    pub name: String,
    first: u64,
    /// Each entry's term, and the offset at which it ends.
    entries: Vec<(u64, u64)>,
}

impl Segment {
    pub fn create(disk: &dyn Disk, name: String, first: u64) -> Result<Segment, StorageError> {
        disk.write(&name, &header(KIND))?;
        Ok(Segment {
            name,
            first,
            entries: Vec::new(),
        })
    }

    /// Reads and checks a segment. A write after entry `synced` may be torn, and is then left out.
    pub fn load(disk: &dyn Disk, name: String, first: u64, synced: u64) -> Result<Segment, StorageError> {
        let bytes = disk.read(&name)?;
        check_header(disk, &name, KIND, &bytes)?;
        let mut segment = Segment {
            name,
            first,
            entries: Vec::new(),
        };
        let mut offset = HEADER_LEN;
        while offset < bytes.len() {
            let Some(frame) = Frame::parse_whole(&bytes[offset..], segment.next_index()) else {
                if segment.next_index() > synced && is_torn(&bytes, offset) {
                    tracing::warn!(
                        "{} ends in an unfinished write at byte {offset}, which is left out",
                        disk.path(&segment.name)
                    );
                    break;
                }
                return Err(segment.damaged(disk, segment.next_index()));
            };
            offset += FRAME_LEN + frame.len;
            segment.entries.push((frame.term, offset as u64));
        }
        Ok(segment)
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn next_index(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    /// The offset at which the entry with this index starts, or would.
    pub fn offset(&self, index: u64) -> u64 {
        if index == self.first {
            HEADER_LEN as u64
        } else {
            self.entries[(index - self.first - 1) as usize].1
        }
    }

    pub fn len(&self) -> u64 {
        self.offset(self.next_index())
    }

    pub fn term(&self, index: u64) -> u64 {
        self.entries[(index - self.first) as usize].0
    }

    /// Writes `entries`, which must follow on. They are durable after a sync.
    pub fn append(&mut self, disk: &dyn Disk, entries: &[Entry]) -> Result<(), StorageError> {
        let start = self.len();
        let mut bytes = Vec::with_capacity(entries.iter().map(|entry| FRAME_LEN + entry.data.len()).sum());
        for entry in entries {
            assert_eq!(entry.index, self.next_index(), "log entries are consecutive");
            let frame = bytes.len();
            bytes.extend_from_slice(&entry.index.to_le_bytes());
            bytes.extend_from_slice(&entry.term.to_le_bytes());
            bytes.extend_from_slice(&(entry.data.len() as u32).to_le_bytes());
            bytes.push(entry.entry_type as u8);
            bytes.extend_from_slice(&crc32fast::hash(&entry.data).to_le_bytes());
            bytes.extend_from_slice(&crc32fast::hash(&bytes[frame..]).to_le_bytes());
            bytes.extend_from_slice(&entry.data);
            self.entries.push((entry.term, start + bytes.len() as u64));
        }
        disk.append(&self.name, &bytes)
    }

    /// How many of `entries` bring the segment to `bytes`: at least one, and all if they do not suffice.
    pub fn entries_to_reach(&self, bytes: u64, entries: &[Entry]) -> usize {
        let mut len = self.len();
        for (number, entry) in entries.iter().enumerate() {
            len += (FRAME_LEN + entry.data.len()) as u64;
            if len >= bytes {
                return number + 1;
            }
        }
        entries.len()
    }

    /// Cuts off the entry with this index and all after it.
    pub fn truncate(&mut self, disk: &dyn Disk, index: u64) -> Result<(), StorageError> {
        self.entries.truncate((index - self.first) as usize);
        disk.truncate(&self.name, self.len())
    }

    /// The entries from `from` up to `until` or the segment's end: at least one, and more while they fit `max_bytes`.
    pub fn read(&self, disk: &dyn Disk, from: u64, until: u64, max_bytes: u64) -> Result<Vec<Entry>, StorageError> {
        let start = self.offset(from);
        let fitting =
            (from + 2..=until.min(self.next_index())).take_while(|end| self.offset(*end) - start <= max_bytes);
        let until = fitting.last().unwrap_or(from + 1);
        let mut bytes = Bytes::from(disk.read_range(&self.name, start..self.offset(until))?);
        let entry = |index: u64| {
            let frame = Frame::parse_whole(&bytes, index).ok_or_else(|| self.damaged(disk, index))?;
            let data = bytes.split_to(FRAME_LEN + frame.len).slice(FRAME_LEN..);
            Ok(Entry {
                index,
                term: frame.term,
                entry_type: frame.entry_type,
                data,
                ..Entry::default()
            })
        };
        (from..until).map(entry).collect()
    }

    fn damaged(&self, disk: &dyn Disk, index: u64) -> StorageError {
        disk.damaged(
            &self.name,
            &format!(
                "entry {index}, at byte {}, is cut short or fails its checksum",
                self.offset(index)
            ),
        )
    }
}

/// Whether the bad frame at `offset` looks like a write cut short by a crash, which was never acknowledged.
/// Such a write is short or has a sector of zeros, and nothing whole follows it. Anything else is damage.
fn is_torn(bytes: &[u8], offset: usize) -> bool {
    let tail = &bytes[offset..];
    let Some(frame) = Frame::parse(tail) else {
        let later_frame = (1..tail.len()).any(|start| Frame::parse(&tail[start..]).is_some());
        return !later_frame && !has_one_damaged_frame_header(tail);
    };
    let end = offset + FRAME_LEN + frame.len;
    if end > bytes.len() {
        return true;
    }
    let blank_sector = |start: usize| {
        bytes[start..bytes.len().min(start + SECTOR)]
            .iter()
            .all(|byte| *byte == 0)
    };
    (offset.next_multiple_of(SECTOR)..end).step_by(SECTOR).any(blank_sector) && Frame::parse(&bytes[end..]).is_none()
}

/// Whether `tail` is one whole entry but for its frame, going by the length or data checksum that still fits.
fn has_one_damaged_frame_header(tail: &[u8]) -> bool {
    tail.split_at_checked(FRAME_LEN).is_some_and(|(frame, data)| {
        let fits =
            frame[16..20] == (data.len() as u32).to_le_bytes() || frame[21..25] == crc32fast::hash(data).to_le_bytes();
        fits && frame.iter().any(|byte| *byte != 0)
    })
}
