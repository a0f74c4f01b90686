//! What became of the input: rejected rows as they are found, and a summary at the end.

use crate::screen::Progress;
use anyhow::{Context, bail};
use gridtide_formats::input::{Chunk, Coverage, Ledger, RejectedRow};
use gridtide_language::{Zone, format_duration, parse_geography};
use gridtide_model::{RejectReason, Rejected, Rejection, Settings};
use indicatif::HumanCount;
use std::fs::{File, OpenOptions};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

/// Past this many, rejected rows are only counted and kept.
const SHOWN_ROWS: u64 = 20;

/// The file of `--rejects`.
pub struct RejectsFile(Option<(PathBuf, File)>);

impl RejectsFile {
    pub fn open(path: Option<&Path>, append: bool) -> anyhow::Result<RejectsFile> {
        let open = |path: &Path| {
            let file = OpenOptions::new()
                .create(true)
                .write(true)
                .append(append)
                .truncate(!append)
                .open(path);
            anyhow::Ok((
                path.to_owned(),
                file.with_context(|| format!("cannot write {}", path.display()))?,
            ))
        };
        path.map(open).transpose().map(RejectsFile)
    }

    fn keep(&self, rows: &[RejectedRow]) -> anyhow::Result<()> {
        let Some((path, file)) = &self.0 else { return Ok(()) };
        let mut file = BufWriter::new(file);
        let written = rows
            .iter()
            .try_for_each(|row| file.write_all(&row.text).and_then(|()| file.write_all(b"\n")));
        written
            .and_then(|()| file.flush())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Follows one stream's input.
pub struct Report<'a> {
    inputs: Vec<String>,
    ledger: Ledger,
    coverage: Coverage,
    rejects: &'a RejectsFile,
    pub progress: Progress,
    unreadable: u64,
    /// The place and the cause of the first unreadable row.
    first_unreadable: Option<String>,
    reported: u64,
    /// Unreadable rows that an earlier run has reported.
    pub known_unreadable: u64,
    /// The stream had events before this input.
    pub follows_events: bool,
}

impl<'a> Report<'a> {
    pub fn new(
        inputs: Vec<String>,
        settings: &Settings,
        rejects: &'a RejectsFile,
        progress: Progress,
    ) -> anyhow::Result<Report<'a>> {
        let ledger = Ledger::new(Zone::named(&settings.timezone).map_err(anyhow::Error::msg)?);
        let coverage = Coverage::new(parse_geography(&settings.grid).map_err(anyhow::Error::msg)?);
        Ok(Report {
            inputs,
            ledger,
            coverage,
            rejects,
            progress,
            unreadable: 0,
            first_unreadable: None,
            reported: 0,
            known_unreadable: 0,
            follows_events: false,
        })
    }

    /// How many trips have been read.
    pub fn trips(&self) -> u64 {
        self.ledger.next_offset()
    }

    pub fn read(&mut self, chunk: Chunk) -> anyhow::Result<()> {
        self.coverage.count(&chunk.events);
        chunk.notice.iter().for_each(|notice| self.progress.say(notice));
        let bytes = chunk.bytes;
        let known = self.known_unreadable.saturating_sub(self.unreadable) as usize;
        let rows = self.ledger.record(chunk);
        self.unreadable += rows.len() as u64;
        if self.first_unreadable.is_none() {
            self.first_unreadable = rows
                .first()
                .map(|row| format!("{}: {}", self.place_of(row), row.detail));
        }
        self.progress.advance(bytes, self.trips());
        self.note(rows.get(known..).unwrap_or_default())
    }

    /// Takes the stream's verdicts, now that it has had the trips before `offset`.
    pub fn judged(&mut self, rejections: impl Iterator<Item = Rejection>, offset: u64) -> anyhow::Result<()> {
        let wanted = if self.rejects.0.is_some() {
            usize::MAX
        } else {
            (SHOWN_ROWS + 1).saturating_sub(self.reported) as usize
        };
        let rows: Vec<RejectedRow> = rejections
            .take(wanted)
            .filter_map(|rejection| self.ledger.trace(&rejection))
            .collect();
        self.ledger.settle(offset);
        self.note(&rows)
    }

    /// The stream has had the trips before `offset`, and rejected no more of them.
    pub fn settle(&mut self, offset: u64) {
        self.ledger.settle(offset);
    }

    fn place_of(&self, row: &RejectedRow) -> String {
        format!("{}, line {}", self.inputs[row.place.input as usize], row.place.line)
    }

    fn note(&mut self, rows: &[RejectedRow]) -> anyhow::Result<()> {
        for row in rows {
            self.reported += 1;
            if self.reported <= SHOWN_ROWS {
                let reason = reason_name(row.reason);
                self.progress.say(format_args!(
                    "{}: rejected ({reason}): {}",
                    self.place_of(row),
                    row.detail
                ));
            } else if self.reported == SHOWN_ROWS + 1 {
                self.progress
                    .say("more rows are rejected than are shown; --rejects FILE keeps them all");
            }
        }
        if rows.is_empty() {
            Ok(())
        } else {
            self.rejects.keep(rows)
        }
    }

    /// `rejected` is what the stream rejected of this input.
    pub fn summary(self, rejected: Rejected) -> Summary {
        let seconds = self.progress.elapsed().as_secs_f64();
        Summary {
            read: self.trips() + self.unreadable,
            coverage: self.coverage,
            unreadable: self.unreadable,
            first_unreadable: self.first_unreadable,
            follows_events: self.follows_events,
            rejected,
            seconds,
        }
    }
}

pub struct Summary {
    read: u64,
    coverage: Coverage,
    unreadable: u64,
    first_unreadable: Option<String>,
    follows_events: bool,
    rejected: Rejected,
    seconds: f64,
}

impl Summary {
    /// Prints the summary, and fails if much of the input was of no use. Trips outside the grid are of use unless a query
    /// `uses_grid`.
    pub fn conclude(&self, stream: &str, uses_grid: bool) -> anyhow::Result<()> {
        let rejected = Rejected {
            unreadable: self.rejected.unreadable.max(self.unreadable),
            ..self.rejected
        };
        let accepted = self.read.saturating_sub(rejected.total());
        let (outside, unit) = if self.coverage.trips == 0 {
            (String::new(), "events")
        } else {
            (
                format!(" outside the grid {},", HumanCount(self.coverage.outside)),
                "trips",
            )
        };
        crate::screen::say(format_args!(
            "{stream}: read {}, accepted {},{outside} rejected {}; {:.2} s, {} {unit}/s",
            HumanCount(self.read),
            HumanCount(accepted),
            describe_rejected(&rejected),
            self.seconds,
            HumanCount((self.read as f64 / self.seconds) as u64),
        ));
        let mut lateness = lateness_warning(&rejected, accepted);
        if let Some(advice) = &mut lateness
            && self.follows_events
            && rejected.late > accepted
        {
            *advice = format!(
                "if this input was sent before, the stream has it already; to send it again, first empty the queries' windows \
                 with `gridtide stream reset {stream}`. If it is new: {advice}"
            );
        }
        if let Some(problem) = self
            .describe_loss(&rejected, uses_grid, lateness.as_deref())
            .or(lateness)
        {
            bail!(problem);
        }
        Ok(())
    }

    /// Names the greatest cause, if over half of the input was rejected or lay outside the grid.
    fn describe_loss(&self, rejected: &Rejected, uses_grid: bool, lateness: Option<&str>) -> Option<String> {
        let outside = if uses_grid { self.coverage.outside } else { 0 };
        // A trip that is both rejected and outside must not count twice, and only their number is known.
        let judged = rejected.total().saturating_sub(self.unreadable);
        if 2 * (self.unreadable + judged.max(outside)) <= self.read {
            return None;
        }
        let of_all = |count: u64| format!("{} of {}", HumanCount(count), HumanCount(self.read));
        let unreadable = match &self.first_unreadable {
            _ if rejected.unreadable == self.read => "no row could be read; the messages above say why".to_owned(),
            Some(first) => format!(
                "{} rows could not be read, the first at {first}",
                of_all(rejected.unreadable)
            ),
            None => format!(
                "{} events have no time; the messages above say which",
                of_all(rejected.unreadable)
            ),
        };
        let causes = [
            (outside, self.coverage.describe_outside()),
            (rejected.late, lateness.unwrap_or_default().to_owned()),
            (
                rejected.jump,
                format!(
                    "{} events were far ahead of those after them; --sort puts a file in order",
                    of_all(rejected.jump)
                ),
            ),
            (
                rejected.future,
                format!(
                    "{} events are more than a day in the future; check --date-format and --timezone",
                    of_all(rejected.future)
                ),
            ),
            (rejected.unreadable, unreadable),
        ];
        let (_, cause) = causes.into_iter().max_by_key(|(count, _)| *count)?;
        Some(cause)
    }
}

fn reason_name(reason: RejectReason) -> &'static str {
    match reason {
        RejectReason::Unreadable => "unreadable",
        RejectReason::Late => "late",
        RejectReason::Jump => "jump",
        RejectReason::Future => "future",
    }
}

/// As in `3 (2 late, 1 jump)`.
pub fn describe_rejected(rejected: &Rejected) -> String {
    use RejectReason::*;
    let counts = [
        (Unreadable, rejected.unreadable),
        (Late, rejected.late),
        (Jump, rejected.jump),
        (Future, rejected.future),
    ];
    let parts = counts
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(reason, count)| format!("{} {}", HumanCount(*count), reason_name(*reason)));
    match rejected.total() {
        0 => "0".to_owned(),
        total => format!("{} ({})", HumanCount(total), parts.collect::<Vec<_>>().join(", ")),
    }
}

/// Something to say if over 1% of events were late.
pub fn lateness_warning(rejected: &Rejected, accepted: u64) -> Option<String> {
    let share = rejected.late as f64 / (accepted + rejected.total()).max(1) as f64;
    let needed = format_duration(rejected.lateness_needed.unwrap_or_default());
    (share > 0.01).then(|| {
        format!(
            "{:.1}% of events were late; --lateness {needed} would have kept them, as would --sort for a file",
            share * 100.0
        )
    })
}
