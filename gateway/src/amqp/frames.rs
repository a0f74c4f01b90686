//! Makes every delivery one that `lapin` can decode.
//!
//! AMQP lets an id, a routing key or a header's name be any bytes, and brokers pass them on. `lapin` wants UTF-8, and
//! ends the connection at the first frame that has none. All unacknowledged messages then go back to their queue, and a
//! quorum queue drops them once that has happened 20 times. So such frames are mended before `lapin` sees them.

use super::headers::{DEATHS_HEADER, OFFSET_HEADER};
use crate::headers::{CURSOR_HEADER, MILLIS_HEADER, QUERY_HEADER};
use lapin::types::parsing::parse_value;
use xxhash_rust::xxh3::xxh3_128;

/// The headers that connectors read. No other header reaches them.
const READ_HEADERS: [&str; 5] = [CURSOR_HEADER, DEATHS_HEADER, MILLIS_HEADER, OFFSET_HEADER, QUERY_HEADER];
/// A longer header is left out, so that the frame stays within the size that `lapin` takes.
const MAX_HEADER_BYTES: usize = 16 << 10;
/// The class and method numbers of `basic.deliver`.
const DELIVER: [u8; 4] = [0, 60, 0, 60];

enum Property {
    Text { is_read: bool },
    Headers,
    Fixed { len: usize, is_read: bool },
}

/// A message's properties in the order of their flags, from the highest bit on, as far as connectors read any.
const PROPERTIES: [Property; 10] = [
    Property::Text { is_read: true },  // content-type
    Property::Text { is_read: false }, // content-encoding
    Property::Headers,
    Property::Fixed { len: 1, is_read: false }, // delivery-mode
    Property::Fixed { len: 1, is_read: false }, // priority
    Property::Text { is_read: false },          // correlation-id
    Property::Text { is_read: false },          // reply-to
    Property::Text { is_read: false },          // expiration
    Property::Text { is_read: true },           // message-id
    Property::Fixed { len: 8, is_read: true },  // timestamp
];

/// The payload of a method frame, if it is a `basic.deliver`, with its exchange and routing key as text.
pub(super) fn mend_delivery(payload: &[u8]) -> Option<Vec<u8>> {
    let mut rest = payload.strip_prefix(&DELIVER)?;
    let mut mended = DELIVER.to_vec();
    let consumer_tag = take_short(&mut rest)?;
    put_as_text(&mut mended, consumer_tag);
    let tag_and_flag = rest.split_off(..9)?;
    mended.extend_from_slice(tag_and_flag);
    let exchange = take_short(&mut rest)?;
    put_as_text(&mut mended, exchange);
    let routing_key = take_short(&mut rest)?;
    put_as_text(&mut mended, routing_key);
    Some(mended)
}

pub(super) struct ContentHeader {
    /// The frame's payload, with only the properties that connectors read.
    pub payload: Vec<u8>,
    pub body_len: u64,
}

/// Mends the payload of a content header frame. None if the payload is cut short, which no broker does.
pub(super) fn mend_content_header(mut rest: &[u8]) -> Option<ContentHeader> {
    let class_and_weight = rest.split_off(..4)?;
    let body_len = u64::from_be_bytes(take(&mut rest)?);
    let flags = u16::from_be_bytes(take(&mut rest)?);
    let mut kept_flags = 0u16;
    let mut kept = Vec::new();
    for (index, property) in PROPERTIES.iter().enumerate() {
        let flag = 0x8000 >> index;
        if flags & flag == 0 {
            continue;
        }
        let len_before = kept.len();
        match *property {
            Property::Text { is_read } => {
                let text = take_short(&mut rest)?;
                if is_read {
                    put_as_text(&mut kept, text);
                }
            }
            Property::Headers => {
                let headers = read_headers(take_long(&mut rest)?);
                kept.extend((headers.len() as u32).to_be_bytes());
                kept.extend(headers);
            }
            Property::Fixed { len, is_read } => {
                let value = rest.split_off(..len)?;
                if is_read {
                    kept.extend_from_slice(value);
                }
            }
        }
        if kept.len() > len_before {
            kept_flags |= flag;
        }
    }
    let payload = [
        class_and_weight,
        &body_len.to_be_bytes(),
        &kept_flags.to_be_bytes(),
        &kept,
    ]
    .concat();
    Some(ContentHeader { payload, body_len })
}

/// The entries of a table that connectors read, and that can be decoded.
fn read_headers(mut table: &[u8]) -> Vec<u8> {
    let mut wanted = READ_HEADERS.to_vec();
    let mut kept = Vec::new();
    while let Some(name) = take_short(&mut table)
        && let Some(value) = take_value(&mut table)
    {
        let Some(place) = wanted.iter().position(|wanted| wanted.as_bytes() == name) else {
            continue;
        };
        if value.len() <= MAX_HEADER_BYTES && parse_value(value).is_ok() {
            wanted.swap_remove(place);
            put_as_text(&mut kept, name);
            kept.extend_from_slice(value);
        }
    }
    kept
}

/// A value of a table, with the byte that gives its type.
fn take_value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = match rest.split_first()? {
        // Tables, arrays, strings and byte arrays state their length, so what is within them is not looked at.
        (b'F' | b'A' | b'S' | b'x', mut value) => 5 + take_long(&mut value)?.len(),
        _ => rest.len() - parse_value(*rest).ok()?.0.len(),
    };
    rest.split_off(..len)
}

fn take<const LEN: usize>(rest: &mut &[u8]) -> Option<[u8; LEN]> {
    rest.split_off(..LEN)?.try_into().ok()
}

fn take_short<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let [len] = take(rest)?;
    rest.split_off(..usize::from(len))
}

fn take_long<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_be_bytes(take(rest)?);
    rest.split_off(..len as usize)
}

/// Appends a short string. Bytes that are not UTF-8 are percent-encoded, or hashed if the encoding is too long, so that
/// ids stay distinct.
fn put_as_text(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut put = |text: &[u8]| {
        out.push(text.len() as u8);
        out.extend_from_slice(text);
    };
    if str::from_utf8(bytes).is_ok() {
        return put(bytes);
    }
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b'%');
    let mut text = percent_encoding::percent_encode(bytes, ESCAPED).to_string();
    if text.len() > usize::from(u8::MAX) {
        text = format!("{:032x}", xxh3_128(bytes));
    }
    put(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use lapin::BasicProperties;
    use lapin::protocol::basic::parse_properties;
    use lapin::types::{AMQPValue, FieldTable};

    fn short(bytes: &[u8]) -> Vec<u8> {
        [&[bytes.len() as u8], bytes].concat()
    }

    fn long(bytes: &[u8]) -> Vec<u8> {
        [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
    }

    /// A payload with a content type, headers, a delivery mode, a correlation id, a message id, a timestamp and a type.
    fn content_header(id: &[u8]) -> Vec<u8> {
        let nested = [short(b"\xfe"), b"t\x01".to_vec()].concat();
        let headers = [
            [short(b"\xff"), b"I\0\0\0\x01".to_vec()].concat(),
            [short(DEATHS_HEADER.as_bytes()), b"F".to_vec(), long(&nested)].concat(),
            [short(QUERY_HEADER.as_bytes()), b"S".to_vec(), long(&[b'x'; 200_000])].concat(),
            [
                short(OFFSET_HEADER.as_bytes()),
                b"l".to_vec(),
                7u64.to_be_bytes().to_vec(),
            ]
            .concat(),
        ];
        [
            vec![0, 60, 0, 0],
            12u64.to_be_bytes().to_vec(),
            0b1011_0100_1110_0000u16.to_be_bytes().to_vec(),
            short(b"text/turtle"),
            long(&headers.concat()),
            vec![2],
            short(b"\x80"),
            short(id),
            9u64.to_be_bytes().to_vec(),
            short(b"\x81"),
        ]
        .concat()
    }

    fn properties_of(id: &[u8]) -> BasicProperties {
        let mended = mend_content_header(&content_header(id)).unwrap();
        assert_eq!(mended.body_len, 12);
        let (rest, properties) = parse_properties(&mended.payload[12..]).unwrap();
        assert!(rest.is_empty());
        properties
    }

    #[test]
    fn what_connectors_read_survives_beside_what_cannot_be_decoded() {
        assert!(parse_properties(&content_header(b"id")[12..]).is_err());
        let mut headers = FieldTable::default();
        headers.insert(OFFSET_HEADER.into(), AMQPValue::LongLongInt(7));
        let expected = BasicProperties::default()
            .with_content_type("text/turtle".into())
            .with_headers(headers)
            .with_timestamp(9);
        assert_eq!(
            properties_of("ä%".as_bytes()),
            expected.clone().with_message_id("ä%".into())
        );
        assert_eq!(properties_of(b"a\xff"), expected.with_message_id("a%FF".into()));
        assert_ne!(
            properties_of(&[0xff; 255]).message_id(),
            properties_of(&[0xfe; 255]).message_id()
        );
    }

    #[test]
    fn a_routing_key_becomes_text_and_a_frame_that_is_cut_short_is_left_alone() {
        let delivery = |key: &[u8]| [DELIVER.to_vec(), short(b"tag"), vec![1; 9], short(b"x"), short(key)].concat();
        assert_eq!(mend_delivery(&delivery(b"k\xff")), Some(delivery(b"k%FF")));
        let whole = delivery(b"key");
        assert!((0..whole.len()).all(|len| mend_delivery(&whole[..len]).is_none()));
        let whole = content_header(b"id");
        assert!((0..100).all(|len| mend_content_header(&whole[..len]).is_none()));
    }
}
