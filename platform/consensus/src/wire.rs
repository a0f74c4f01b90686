//! What replicas send each other: Raft's own messages, and the pieces of [attachments](crate::attachments). The first byte
//! says which.

use bytes::Bytes;
use prost::Message as _;
use protobuf::Message as _;
use raft::eraftpb::{Message, MessageType};

const RAFT: u8 = 0;
const PIECE_REQUEST: u8 = 1;
const PIECE: u8 = 2;

/// Some bytes of an attachment. In a request there are none.
#[derive(prost::Message)]
pub(crate) struct Piece {
    #[prost(uint64, tag = "1")]
    pub from: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(uint64, tag = "3")]
    pub offset: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub bytes: Bytes,
}

/// A message for another replica's [`Replica::step`](crate::Replica::step).
pub struct Outgoing {
    pub to: u64,
    pub bytes: Bytes,
    /// The message carries entries or a snapshot, so heartbeats should not queue behind it.
    pub is_bulk: bool,
}

impl Outgoing {
    pub(crate) fn raft(message: &Message) -> Outgoing {
        let mut bytes = Vec::with_capacity(1 + message.compute_size() as usize);
        bytes.push(RAFT);
        message
            .write_to_vec(&mut bytes)
            .expect("a message has no required fields");
        Outgoing {
            to: message.to,
            bytes: bytes.into(),
            is_bulk: matches!(message.msg_type, MessageType::MsgAppend | MessageType::MsgSnapshot),
        }
    }

    pub(crate) fn piece_request(to: u64, request: &Piece) -> Outgoing {
        Outgoing::of_piece(to, PIECE_REQUEST, request)
    }

    pub(crate) fn piece(to: u64, piece: &Piece) -> Outgoing {
        Outgoing::of_piece(to, PIECE, piece)
    }

    fn of_piece(to: u64, kind: u8, piece: &Piece) -> Outgoing {
        let mut bytes = Vec::with_capacity(1 + piece.encoded_len());
        bytes.push(kind);
        piece.encode(&mut bytes).expect("a vector has room for anything");
        Outgoing {
            to,
            bytes: bytes.into(),
            is_bulk: kind == PIECE,
        }
    }
}

pub(crate) enum Incoming {
    Raft(Box<Message>),
    PieceRequest(Piece),
    Piece(Piece),
}

impl Incoming {
    pub fn parse(bytes: &Bytes) -> Result<Incoming, String> {
        let kind = *bytes.first().ok_or("it is empty")?;
        let body = bytes.slice(1..);
        let piece = |body: Bytes| Piece::decode(body).map_err(|error| error.to_string());
        match kind {
            RAFT => match Message::parse_from_carllerche_bytes(&body) {
                Ok(message) => Ok(Incoming::Raft(Box::new(message))),
                Err(error) => Err(error.to_string()),
            },
            PIECE_REQUEST => piece(body).map(Incoming::PieceRequest),
            PIECE => piece(body).map(Incoming::Piece),
            _ => Err(format!("it is of the unknown kind {kind}")),
        }
    }
}
