//! Where each taxi that a worker counts became empty, by the number of its arrival.

use crate::slots::Slot;
use crate::window::SlidingWindow;
use gridtide_model::{Millis, Window};
use hashbrown::HashMap;

/// An entry of the table, which is about two thirds full.
const BYTES_PER_TAXI: usize = 24;

/// Arrivals are numbered from 0.
pub(crate) enum Arrivals {
    /// Each arrival stays until it expires, as None once its taxi has left.
    Expiring {
        length: Millis,
        window: SlidingWindow<Option<Slot>>,
    },
    /// Nothing expires, so only the taxis that are still empty are kept.
    Lasting { empty: HashMap<u64, Slot>, next: u64 },
}

impl Arrivals {
    pub fn new(window: Window) -> Arrivals {
        match window {
            Window::Last(length) => Arrivals::Expiring {
                length,
                window: SlidingWindow::default(),
            },
            Window::All => Arrivals::Lasting {
                empty: HashMap::new(),
                next: 0,
            },
        }
    }

    #[inline(always)]
    pub fn arrive(&mut self, time: Millis, area: Slot) {
        match self {
            Arrivals::Expiring { window, .. } => window.push(time, Some(area)),
            Arrivals::Lasting { empty, next } => {
                empty.insert(*next, area);
                *next += 1;
            }
        }
    }

    /// Returns the area that the taxi of this arrival leaves, unless it has expired there.
    #[inline(always)]
    pub fn leave(&mut self, arrival: u64) -> Option<Slot> {
        match self {
            Arrivals::Expiring { window, .. } => window.get_mut(arrival)?.take(),
            Arrivals::Lasting { empty, .. } => empty.remove(&arrival),
        }
    }

    /// Takes out the next taxi that no longer counts at `clock`, and returns its area.
    #[inline(always)]
    pub fn expire(&mut self, clock: Millis) -> Option<Slot> {
        let Arrivals::Expiring { length, window } = self else {
            return None;
        };
        // Unlike a profit, a taxi stops counting when it is exactly as old as its window.
        let start = clock - *length + Millis(1);
        loop {
            if let Some(area) = window.pop_before(start)? {
                return Some(area);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Arrivals::Expiring { window, .. } => window.bytes(),
            Arrivals::Lasting { empty, .. } => empty.len() * BYTES_PER_TAXI,
        }
    }
}
