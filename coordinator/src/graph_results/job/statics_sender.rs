//! Sends a worker what its query reads of one version of its static graphs or tables, a page at a time.
//!
//! A worker that has an earlier version is sent only the changes since. It asks for each page once it has
//! taken in the one before.

use crate::jobs::{Context, Trouble};
use gridtide_plans::{Plan, no_longer_kept};
use gridtide_proto::internal::{GraphReport, Statics};
use gridtide_rdf::statics::GraphVersion;
use std::collections::BTreeSet;
use std::iter::Peekable;
use std::sync::Arc;
use std::time::Duration;

/// A page may be large, so it is sent again less readily than other messages.
const RESEND_AFTER: Duration = Duration::from_secs(2);
/// The sizes of the first pages, and of all after those. They start small, so that small graphs take the way of large ones.
const PAGE_BYTES: [usize; 3] = [200, 64 << 10, 1 << 20];
/// What a version counts as, besides its triples.
const VERSION_BYTES: usize = 64;

/// Versions of graphs, each after its graph's key.
type Versions = Box<dyn Iterator<Item = (String, GraphVersion)> + Send>;

struct Transfer {
    /// The page that was sent last, and when.
    page: Statics,
    sent_at: Duration,
    /// None once it is all in pages, so that the records which it reads are not held.
    rest: Option<Peekable<Versions>>,
}

#[derive(Default)]
pub(super) struct StaticsSender(Option<Transfer>);

impl StaticsSender {
    /// The page that a report asks for, if it is to be sent now.
    pub fn answer(
        &mut self,
        report: &GraphReport,
        plan: &Arc<Plan>,
        context: &Context,
    ) -> Result<Option<Statics>, Trouble> {
        let Some(version) = report.needs_statics else {
            return Ok(None);
        };
        let now = context.now;
        let asked = (version, report.statics_pages);
        if let Some(transfer) = &mut self.0 {
            let sent = (transfer.page.version, transfer.page.page);
            if asked < sent || asked == sent && now.since(transfer.sent_at) < RESEND_AFTER {
                return Ok(None);
            }
            if asked == sent {
                transfer.sent_at = now.steady;
                return Ok(Some(transfer.page.clone()));
            }
        }
        let rest = self
            .0
            .take()
            .filter(|transfer| transfer.page.version == version)
            .and_then(|transfer| transfer.rest);
        let mut rest = match rest {
            Some(rest) => rest,
            None if report.statics_pages == 0 => versions_for(plan, report.has_statics, version, context)?.peekable(),
            None => {
                return Err(Trouble::Broken(
                    "a worker asks for a page of its static graphs out of turn".to_owned(),
                ));
            }
        };
        let page_bytes = PAGE_BYTES[(report.statics_pages as usize).min(PAGE_BYTES.len() - 1)];
        let page = Statics {
            version,
            page: report.statics_pages,
            ..next_page(&mut rest, page_bytes)
        };
        self.0 = Some(Transfer {
            page: page.clone(),
            sent_at: now.steady,
            rest: page.has_more.then_some(rest),
        });
        Ok(Some(page))
    }
}

fn next_page(rest: &mut Peekable<Versions>, page_bytes: usize) -> Statics {
    let mut page = Statics::default();
    let mut bytes = 0;
    while let Some((key, version)) = rest.next_if(|_| bytes < page_bytes) {
        bytes += version.bytes() + VERSION_BYTES;
        page.graphs.entry(key).or_default().versions.push(version.into());
    }
    page.has_more = rest.peek().is_some();
    page.is_unchanged = page.graphs.is_empty();
    page
}

/// What takes a worker that `has` one version to the `wanted` one.
fn versions_for(plan: &Arc<Plan>, has: Option<u64>, wanted: u64, context: &Context) -> Result<Versions, Trouble> {
    let mut all = Vec::new();
    for key in BTreeSet::from_iter(plan.statics()) {
        let (plan, own_key) = (plan.clone(), key.clone());
        let is_read = move |part: &str| plan.reads_static_part(&own_key, part);
        let stored = context.catalogue.graphs.get(&key);
        let versions = stored.and_then(|stored| context.registry.versions_between(stored, has, wanted, is_read));
        let versions = versions.ok_or_else(|| Trouble::Failed(no_longer_kept(&key).0))?;
        all.push(versions.map(move |version| (key.clone(), version)));
    }
    Ok(Box::new(all.into_iter().flatten()))
}
