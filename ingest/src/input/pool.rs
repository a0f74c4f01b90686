//! Parses pieces of input on every core, and hands them on in order.

use super::{Chunk, InputError, Place};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// More threads than this parse faster than one can read.
const MAX_THREADS: usize = 8;

/// The parsing of one piece of input.
pub(super) type Piece = Box<dyn FnOnce() -> Chunk + Send>;
/// Reads the next piece, if there is one.
pub(super) type Source = Box<dyn FnMut() -> Result<Option<Piece>, InputError> + Send>;
type Promise = Receiver<Result<Chunk, InputError>>;

pub enum Next {
    Chunk(Chunk),
    /// Nothing came in time.
    Silence,
    End,
}

/// The chunks of some inputs, in order. Reading stays a few chunks ahead, and stops when this is dropped.
pub struct Chunks {
    promises: Receiver<Promise>,
    /// Where the next chunk begins, unless chunks already know their places.
    next: Option<Place>,
}

impl Chunks {
    pub(super) fn parse(source: Source) -> Chunks {
        Chunks {
            next: Some(Place::default()),
            ..Chunks::spawn(source, thread::available_parallelism().map_or(1, usize::from))
        }
    }

    /// Chunks that `make` produces, on a thread of its own.
    pub fn from_fn(mut make: impl FnMut() -> Result<Option<Chunk>, InputError> + Send + 'static) -> Chunks {
        Chunks::spawn(Box::new(move || Ok(make()?.map(|chunk| Box::new(|| chunk) as Piece))), 1)
    }

    fn spawn(source: Source, threads: usize) -> Chunks {
        let threads = threads.min(MAX_THREADS);
        let (order, promises) = bounded(2 * threads);
        let shared = Arc::new(Mutex::new(Some((source, order))));
        for _ in 0..threads {
            let shared = shared.clone();
            let work = move || while parse_next(&shared).is_some() {};
            thread::Builder::new().name("parse".into()).spawn(work).expect("the system lets a few threads start");
        }
        Chunks { promises, next: None }
    }

    /// The next chunk, unless the input gives nothing for as long as `patience`.
    pub fn next_within(&mut self, patience: Duration) -> Result<Next, InputError> {
        let promise = match self.promises.recv_timeout(patience) {
            Ok(promise) => promise,
            Err(RecvTimeoutError::Timeout) => return Ok(Next::Silence),
            Err(RecvTimeoutError::Disconnected) => return Ok(Next::End),
        };
        let mut chunk = promise.recv().expect("a parser does not panic")?;
        if let Some(next) = &mut self.next {
            chunk.locate(next);
        }
        Ok(Next::Chunk(chunk))
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.next_within(Duration::MAX) {
            Ok(Next::Chunk(chunk)) => Some(Ok(chunk)),
            Ok(Next::Silence | Next::End) => None,
            Err(error) => Some(Err(error)),
        }
    }
}

/// Whoever reads a piece also parses it, while its bytes are still in that core's cache.
fn parse_next(shared: &Mutex<Option<(Source, Sender<Promise>)>>) -> Option<()> {
    let (keep, promise) = bounded(1);
    let piece = {
        let mut guard = shared.lock().expect("a source does not panic");
        let (mut source, order) = guard.take()?;
        let piece = source().transpose()?;
        order.send(promise).ok()?;
        *guard = piece.is_ok().then_some((source, order));
        piece
    };
    keep.send(piece.map(|parse| parse())).ok()
}
