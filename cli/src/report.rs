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
    reported: u64,
    /// Unreadable rows that an earlier run has reported.
    pub known_unreadable: u64,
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
            reported: 0,
            known_unreadable: 0,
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

    fn note(&mut self, rows: &[RejectedRow]) -> anyhow::Result<()> {
        for row in rows {
            self.reported += 1;
            if self.reported <= SHOWN_ROWS {
                let input = &self.inputs[row.place.input as usize];
                let reason = reason_name(row.reason);
                self.progress.say(format_args!(
                    "{input}, line {}: rejected ({reason}): {}",
                    row.place.line, row.detail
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
            rejected,
            seconds,
        }
    }
}

pub struct Summary {
    read: u64,
    coverage: Coverage,
    unreadable: u64,
    rejected: Rejected,
    seconds: f64,
}

impl Summary {
    /// Prints the summary, and fails if the input was of no use.
    pub fn conclude(&self, stream: &str) -> anyhow::Result<()> {
        let rejected = Rejected {
            unreadable: self.rejected.unreadable.max(self.unreadable),
            ..self.rejected
        };
        let accepted = self.read.saturating_sub(rejected.total());
        let (outside, unit) = if self.coverage.trips == 0 && self.read > self.unreadable {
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
        if let Some(warning) = self.coverage.warning() {
            crate::screen::say(format_args!("warning: {warning}"));
        }
        if let Some(warning) = lateness_warning(&rejected, accepted) {
            bail!(warning);
        }
        if self.read > 0 && rejected.unreadable == self.read {
            bail!("no row could be read as a trip or an event; the messages above say why");
        }
        Ok(())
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
