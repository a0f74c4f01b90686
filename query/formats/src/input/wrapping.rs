//! Takes off what an input is wrapped in, going by its first bytes: compression, UTF-16, and line ends of the old Mac.

use super::error::InputError;
use super::file::Input;
use crate::encoding::{transcode, utf16_of};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// More layers of compression than this are no accident.
const MAX_LAYERS: usize = 3;
/// A file names the size of its own dictionary, which may be gigabytes. That of `xz -9` takes 65 MiB.
const MAX_XZ_MEMORY: u64 = 512 << 20;
const MAGIC_BYTES: usize = 6;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
const LONGEST_FIRST_LINE: usize = 64 << 10;

pub(super) type Stream = Box<dyn Read + Send>;

pub(super) enum Content {
    Columnar(Columnar),
    Text(TextStream),
}

/// A columnar file is not read from its start to its end, so it must be a plain file.
pub(super) struct Columnar {
    pub file: File,
    pub format: ColumnarFormat,
}

#[derive(Clone, Copy)]
pub(super) enum ColumnarFormat {
    Parquet,
    /// Arrow's file format has a footer, and its stream format has none.
    Arrow {
        has_footer: bool,
    },
}

/// UTF-8, or at least a superset of ASCII, with lines that end in a newline.
pub(crate) struct TextStream {
    pub reader: Stream,
    /// How many bytes of the input itself have been read, for progress.
    pub consumed: Arc<AtomicU64>,
    /// The size of an input that is in memory.
    pub size: Option<usize>,
}

impl TextStream {
    /// Text that is in memory. It may be in UTF-16, but not compressed.
    pub fn of_bytes(bytes: &[u8]) -> io::Result<TextStream> {
        let stream = Box::new(Cursor::new(bytes.to_vec()));
        Ok(TextStream {
            reader: as_text(stream, bytes)?,
            consumed: Arc::default(),
            size: Some(bytes.len()),
        })
    }
}

/// What the first bytes of a stream show it to be.
enum Kind {
    Compressed(Compression),
    /// A format that is not read. `remedy` tells the user what to do with it.
    Refused {
        remedy: &'static str,
    },
    Columnar(ColumnarFormat),
    Text,
}

enum Compression {
    Gzip,
    Zstd,
    Xz,
}

fn kind_of(head: &[u8]) -> Kind {
    match head {
        [0x1f, 0x8b, ..] => Kind::Compressed(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Kind::Compressed(Compression::Zstd),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Kind::Compressed(Compression::Xz),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => Kind::Refused {
            remedy: "it is a zip archive or a workbook; unzip it, or save it as CSV",
        },
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', ..] => Kind::Refused {
            remedy: "it is compressed with bzip2; pipe it through bzcat",
        },
        [b'P', b'A', b'R', b'1', ..] => Kind::Columnar(ColumnarFormat::Parquet),
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] => Kind::Columnar(ColumnarFormat::Arrow { has_footer: true }),
        [0xff, 0xff, 0xff, 0xff, ..] => Kind::Columnar(ColumnarFormat::Arrow { has_footer: false }),
        [b'F', b'E', b'A', b'1', 0, ..] => Kind::Refused {
            remedy: "it is in version 1 of Feather; write it in version 2, which is Arrow's file format",
        },
        _ if head.starts_with(LFS_POINTER) => Kind::Refused {
            remedy: "it is a Git LFS pointer, not the data; `git lfs pull` fetches the file that it stands for",
        },
        _ => Kind::Text,
    }
}

/// Whether the start of a stream is enough for [`kind_of`].
fn shows_kind(head: &[u8]) -> bool {
    head.len() >= LFS_POINTER.len() || (head.len() >= MAGIC_BYTES && !LFS_POINTER.starts_with(head))
}

/// Whether `bytes` are Parquet or Arrow, and so no text.
pub fn is_columnar(bytes: &[u8]) -> bool {
    matches!(kind_of(bytes), Kind::Columnar(_))
}

pub fn is_compressed(bytes: &[u8]) -> bool {
    matches!(kind_of(bytes), Kind::Compressed(_))
}

/// Content that is in memory. Text may be in UTF-16, but nothing is decompressed.
pub(super) fn content_of(input: &Input, bytes: &[u8]) -> Result<Content, InputError> {
    let content = match kind_of(bytes) {
        Kind::Refused { remedy } => return Err(input.format_error(remedy)),
        Kind::Columnar(format) => spilled(bytes).map(|file| Content::Columnar(Columnar { file, format })),
        Kind::Compressed(_) | Kind::Text => TextStream::of_bytes(bytes).map(Content::Text),
    };
    content.map_err(|cause| input.io_error(cause))
}

fn spilled(mut stream: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    Ok(file)
}

pub(super) fn unwrap(input: &Input) -> Result<Content, InputError> {
    let failed = |cause: io::Error| input.io_error(cause);
    let is_file = input.size()?.is_some();
    let mut file = input.open().map_err(failed)?;
    let consumed = Arc::<AtomicU64>::default();
    let mut stream: Stream = Box::new(Counting {
        file: file.try_clone().map_err(failed)?,
        consumed: consumed.clone(),
    });
    for layer in 0..=MAX_LAYERS {
        let head = peek(&mut stream, shows_kind).map_err(failed)?;
        match kind_of(&head) {
            Kind::Compressed(compression) => stream = decompressed(stream, compression).map_err(failed)?,
            Kind::Refused { remedy } => return Err(input.format_error(remedy)),
            Kind::Columnar(format) => {
                if layer > 0 || !is_file {
                    file = spilled(stream).map_err(failed)?;
                }
                return Ok(Content::Columnar(Columnar { file, format }));
            }
            Kind::Text => {
                let mut reader = as_text(stream, &head).map_err(failed)?;
                if is_file {
                    reader = Box::new(Filling(reader));
                }
                return Ok(Content::Text(TextStream {
                    reader,
                    consumed,
                    size: None,
                }));
            }
        }
    }
    Err(input.format_error(format!(
        "it is compressed more than {MAX_LAYERS} times over; unpack it first"
    )))
}

fn decompressed(stream: Stream, compression: Compression) -> io::Result<Stream> {
    Ok(match compression {
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stream)),
        Compression::Zstd => Box::new(zstd::Decoder::new(stream)?),
        Compression::Xz => {
            let decoder = liblzma::stream::Stream::new_auto_decoder(MAX_XZ_MEMORY, liblzma::stream::CONCATENATED)?;
            Box::new(liblzma::read::XzDecoder::new_stream(stream, decoder))
        }
    })
}

/// `head` is the start of `stream`.
fn as_text(mut stream: Stream, head: &[u8]) -> io::Result<Stream> {
    if let Some(utf16) = utf16_of(head) {
        stream = Box::new(transcode(stream, Some(utf16)));
    }
    let has_first_line = |head: &[u8]| head.contains(&b'\n') || head.len() >= LONGEST_FIRST_LINE;
    let head = peek(&mut stream, has_first_line)?;
    let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
    if first_line.trim_ascii_end().contains(&b'\r') {
        stream = Box::new(Newlines(stream));
    }
    Ok(stream)
}

/// The start of `stream`, until it is enough or ends. The stream still gives it.
pub(super) fn peek(stream: &mut Stream, is_enough: impl Fn(&[u8]) -> bool) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut buffer = [0; 4096];
    while !is_enough(&head) {
        match stream.read(&mut buffer)? {
            0 => {
                // A terminal would be read again after its end.
                *stream = Box::new(io::empty());
                break;
            }
            read => head.extend_from_slice(&buffer[..read]),
        }
    }
    let rest = std::mem::replace(stream, Box::new(io::empty()));
    *stream = Box::new(Cursor::new(head.clone()).chain(rest));
    Ok(head)
}

/// Counts the bytes that are read from a file.
struct Counting {
    file: File,
    consumed: Arc<AtomicU64>,
}

impl Read for Counting {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        self.consumed.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}

/// Turns carriage returns into newlines.
struct Newlines(Stream);

impl Read for Newlines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        for byte in &mut buffer[..read] {
            if *byte == b'\r' {
                *byte = b'\n';
            }
        }
        Ok(read)
    }
}

/// Fills each buffer. Decoders give a little at a time, which would look like a slow feed.
struct Filling(Stream);

impl Read for Filling {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.read(&mut buffer[filled..])? {
                0 => break,
                read => filled += read,
            }
        }
        Ok(filled)
    }
}
