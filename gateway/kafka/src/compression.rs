//! Undoes the four compressions of a batch of records, up to a limit.

use anyhow::{Context, ensure};
use bytes::Bytes;
use kafka_protocol::records::Compression;
use std::io::Read;

/// The most that one batch may have once it is decompressed. Producers make batches of about 1 MB.
const MAX_BATCH_BYTES: usize = 64 << 20;
/// Java's producers put Snappy's blocks in a frame that begins so, and goes on with two numbers of versions.
const FRAMED_SNAPPY: &[u8] = b"\x82SNAPPY\0";
const FRAMED_SNAPPY_HEADER_BYTES: usize = 16;

pub(crate) fn decompress(compressed: &Bytes, compression: Compression) -> anyhow::Result<Bytes> {
    let plain = match compression {
        Compression::None => return Ok(compressed.clone()),
        Compression::Gzip => read_within_limit(flate2::read::MultiGzDecoder::new(&compressed[..]))?,
        Compression::Snappy => read_snappy(compressed)?,
        Compression::Lz4 => read_within_limit(lz4_flex::frame::FrameDecoder::new(&compressed[..]))?,
        Compression::Zstd => read_within_limit(zstd::Decoder::with_buffer(&compressed[..])?)?,
    };
    Ok(plain.into())
}

fn check_size(bytes: usize) -> anyhow::Result<()> {
    ensure!(
        bytes <= MAX_BATCH_BYTES,
        "it has more than {MAX_BATCH_BYTES} bytes when decompressed"
    );
    Ok(())
}

fn read_within_limit(decoder: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder.take(MAX_BATCH_BYTES as u64 + 1).read_to_end(&mut plain)?;
    check_size(plain.len())?;
    Ok(plain)
}

fn read_snappy(compressed: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut plain = Vec::new();
    if !compressed.starts_with(FRAMED_SNAPPY) {
        add_snappy_block(compressed, &mut plain)?;
        return Ok(plain);
    }
    let cut_short = "its Snappy frame is cut short";
    let mut rest = compressed.get(FRAMED_SNAPPY_HEADER_BYTES..).context(cut_short)?;
    while !rest.is_empty() {
        let (length, after_length) = rest.split_first_chunk().context(cut_short)?;
        let length = u32::from_be_bytes(*length) as usize;
        let (block, after_block) = after_length.split_at_checked(length).context(cut_short)?;
        add_snappy_block(block, &mut plain)?;
        rest = after_block;
    }
    Ok(plain)
}

fn add_snappy_block(block: &[u8], plain: &mut Vec<u8>) -> anyhow::Result<()> {
    let start = plain.len();
    let end = start + snap::raw::decompress_len(block)?;
    check_size(end)?;
    plain.resize(end, 0);
    snap::raw::Decoder::new().decompress(block, &mut plain[start..])?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snappy_is_read_bare_and_in_javas_frame() {
        let block = snap::raw::Encoder::new().compress_vec(b"tide tide tide ").unwrap();
        assert_eq!(read_snappy(&block).unwrap(), b"tide tide tide ");
        let with_length = [&(block.len() as u32).to_be_bytes()[..], &block].concat();
        let framed = [FRAMED_SNAPPY, &[0, 0, 0, 1, 0, 0, 0, 1], &with_length, &with_length].concat();
        assert_eq!(read_snappy(&framed).unwrap(), b"tide ".repeat(6));
        assert!(read_snappy(&framed[..framed.len() - 1]).is_err());
    }

    #[test]
    fn a_batch_that_would_grow_past_the_limit_is_refused() {
        let zeros = zstd::encode_all(std::io::repeat(0).take(MAX_BATCH_BYTES as u64 + 1), 1).unwrap();
        let claims_two_gigabytes = vec![0xff, 0xff, 0xff, 0xff, 0x07];
        for (bytes, compression) in [(zeros, Compression::Zstd), (claims_two_gigabytes, Compression::Snappy)] {
            let error = decompress(&bytes.into(), compression).unwrap_err();
            assert!(error.to_string().contains("when decompressed"), "{error}");
        }
    }
}
