//! The codec of every service, which counts what a request holds before it decodes it.
//!
//! An empty message in a list takes two bytes on the wire and hundreds once decoded, so a limit on the size of a
//! request does not bound its memory.

use prost::bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{Message, Name};
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorSet};
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

/// What the items of a request's lists may take once decoded: this much, and a multiple of the request's size.
const FREE_BYTES: usize = 64 << 20;
const BYTES_PER_BYTE: usize = 16;
/// No request this short can pass the limit.
const UNCOUNTED_BYTES: usize = 16 << 10;
/// What a string, a list or a map takes in its message, at most.
const HANDLE_BYTES: usize = 32;
const NUMBER_BYTES: usize = 8;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let encoded: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/all.descriptors"));
    Schema::new(&FileDescriptorSet::decode(encoded).expect("the descriptors were compiled with this build"))
});

pub struct CountingCodec<T, U>(ProstCodec<T, U>);

impl<T, U> Default for CountingCodec<T, U> {
    fn default() -> Self {
        CountingCodec(ProstCodec::default())
    }
}

impl<T: Message + Send + 'static, U: Name + Default + Send + 'static> Codec for CountingCodec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = CountingDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        CountingDecoder(self.0.decoder())
    }
}

pub struct CountingDecoder<U>(ProstDecoder<U>);

impl<U: Name + Default> Decoder for CountingDecoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        if buffer.remaining() > UNCOUNTED_BYTES {
            // The buffer of one message is in one piece.
            SCHEMA.check(&format!(".{}", U::full_name()), buffer.chunk())?;
        }
        self.0.decode(buffer)
    }

    fn buffer_settings(&self) -> BufferSettings {
        self.0.buffer_settings()
    }
}

/// Messages go by their full names, which begin with a dot.
struct Schema {
    /// The messages that some method takes. Responses come from a server that the client has chosen to trust.
    requests: HashSet<String>,
    /// For each message, by number, the fields that may cost more than their bytes.
    fields: HashMap<String, HashMap<u32, Field>>,
}

struct Field {
    /// What each occurrence takes once decoded. Zero unless it is an item of a list or a map.
    item_bytes: usize,
    /// The name of its type, if that is a message.
    message: Option<String>,
}

type Descriptors<'a> = HashMap<String, &'a DescriptorProto>;

impl Schema {
    fn new(files: &FileDescriptorSet) -> Schema {
        let mut messages = Descriptors::new();
        for file in &files.file {
            collect(&format!(".{}", file.package()), &file.message_type, &mut messages);
        }
        let field = |field: &FieldDescriptorProto| Field {
            item_bytes: if field.label() == Label::Repeated {
                value_bytes(field, &messages)
            } else {
                0
            },
            message: match field.r#type() {
                Type::Message => field.type_name.clone(),
                _ => None,
            },
        };
        let fields_of = |message: &DescriptorProto| {
            let delimited = message
                .field
                .iter()
                .filter(|field| matches!(field.r#type(), Type::Message | Type::String | Type::Bytes));
            delimited.map(|own| (own.number() as u32, field(own))).collect()
        };
        let methods = files
            .file
            .iter()
            .flat_map(|file| &file.service)
            .flat_map(|service| &service.method);
        Schema {
            requests: methods.map(|method| method.input_type().to_owned()).collect(),
            fields: messages
                .iter()
                .map(|(name, message)| (name.clone(), fields_of(message)))
                .collect(),
        }
    }

    fn check(&self, message: &str, encoded: &[u8]) -> Result<(), Status> {
        let limit = FREE_BYTES + BYTES_PER_BYTE * encoded.len();
        let mut total = 0;
        if self.requests.contains(message) && self.count(message, encoded, &mut total).is_none() {
            // The decoder might read on, past the end of an inner message and into lists that were not counted.
            return Err(Status::internal(format!("the request is no valid {}", &message[1..])));
        }
        if total > limit {
            return Err(Status::invalid_argument(format!(
                "the lists in this request would take {total} bytes once decoded, and the limit is {limit}; send fewer items at a time"
            )));
        }
        Ok(())
    }

    /// Adds the size of all items in `encoded` to `total`. None if it had to stop at bytes that make no sense.
    fn count(&self, message: &str, mut encoded: &[u8], total: &mut usize) -> Option<()> {
        let fields = &self.fields[message];
        while !encoded.is_empty() {
            let (number, wire_type) = decode_key(&mut encoded).ok()?;
            let (Some(field), WireType::LengthDelimited) = (fields.get(&number), wire_type) else {
                skip_field(wire_type, number, &mut encoded, DecodeContext::default()).ok()?;
                continue;
            };
            *total += field.item_bytes;
            let len = decode_varint(&mut encoded).ok()?;
            let value = encoded.split_off(..usize::try_from(len).ok()?)?;
            if let Some(inner) = &field.message {
                self.count(inner, value, total)?;
            }
        }
        Some(())
    }
}

fn collect<'a>(scope: &str, descriptors: &'a [DescriptorProto], all: &mut Descriptors<'a>) {
    for descriptor in descriptors {
        let name = format!("{scope}.{}", descriptor.name());
        collect(&name, &descriptor.nested_type, all);
        all.insert(name, descriptor);
    }
}

/// About the size of one value of `field`, without what that points to. No message here contains itself.
fn value_bytes(field: &FieldDescriptorProto, messages: &Descriptors) -> usize {
    match field.r#type() {
        Type::Message => {
            let member_bytes = |member: &FieldDescriptorProto| match member.label() {
                Label::Repeated => HANDLE_BYTES,
                _ if member.proto3_optional() => NUMBER_BYTES + value_bytes(member, messages),
                _ => value_bytes(member, messages),
            };
            messages[field.type_name()].field.iter().map(member_bytes).sum()
        }
        Type::String | Type::Bytes => HANDLE_BYTES,
        _ => NUMBER_BYTES,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::internal::envelope::Body;
    use crate::internal::{Envelope, GraphReport, GraphResult};
    use crate::v1::{PublishRequest, Trip};

    fn check<M: Name>(encoded: &[u8]) -> Result<(), Status> {
        SCHEMA.check(&format!(".{}", M::full_name()), encoded)
    }

    #[test]
    fn millions_of_empty_items_are_refused_and_a_full_batch_is_not() {
        let one = PublishRequest {
            trips: vec![Trip::default()],
            ..PublishRequest::default()
        }
        .encode_to_vec();
        check::<PublishRequest>(&one.repeat(65_536)).unwrap();
        let refusal = check::<PublishRequest>(&one.repeat(1_000_000)).unwrap_err();
        assert!(refusal.message().contains("once decoded"), "{refusal}");
    }

    #[test]
    fn lists_are_counted_at_any_depth() {
        let report = GraphReport {
            results: vec![GraphResult::default()],
            ..GraphReport::default()
        };
        let one = Envelope {
            body: Some(Body::GraphReport(report)),
            ..Envelope::default()
        }
        .encode_to_vec();
        // Each repetition of a message is merged into the one before.
        assert!(check::<Envelope>(&one.repeat(3_000_000)).is_err());
    }

    #[test]
    fn no_item_is_so_large_that_a_short_request_needs_counting() {
        let largest = SCHEMA
            .fields
            .values()
            .flat_map(HashMap::values)
            .map(|field| field.item_bytes)
            .max()
            .unwrap();
        assert!(
            largest >= size_of::<Trip>() && largest * UNCOUNTED_BYTES / 2 <= FREE_BYTES,
            "{largest}"
        );
    }
}
