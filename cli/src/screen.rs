//! The terminal: a live table, a progress bar, and messages that must not be drawn over.

use console::Term;
use gridtide_formats::output::Board;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const FRAME: Duration = Duration::from_millis(100);
/// Short work gets no bar.
const BAR_AFTER: Duration = Duration::from_millis(400);
/// Lines left free under a live table, for the bar and the cursor.
const FOOTER_LINES: usize = 3;

#[derive(Default)]
pub struct Screen {
    live: MultiProgress,
    board: Option<(Board, ProgressBar)>,
}

/// Writes a line to standard error. If that is closed there is nobody to tell.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes each warning to standard error.
pub fn warn(warnings: impl IntoIterator<Item = impl AsRef<str>>) {
    for warning in warnings {
        say(format_args!("warning: {}", crate::listing::one_line(warning.as_ref())));
    }
}

impl Screen {
    /// Starts to draw the latest results on standard output.
    pub fn show_board(&mut self) -> Board {
        let board = Board::default();
        let drawn = board.clone();
        let draw = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
            let (height, width) = Term::stdout().size();
            let lines = drawn.lines(width.into());
            let fitting = lines.iter().take(usize::from(height).saturating_sub(FOOTER_LINES));
            let _ = fitting
                .into_iter()
                .try_for_each(|line| writeln!(out, "{}", console::truncate_str(line, width.into(), "")));
        };
        self.live.set_draw_target(ProgressDrawTarget::stdout());
        let bar = self
            .live
            .add(ProgressBar::no_length().with_style(style("{board}").with_key("board", draw)));
        bar.enable_steady_tick(FRAME);
        self.board = Some((board.clone(), bar));
        board
    }

    /// Standard output. On a terminal, the bar makes way for what is written.
    pub fn stdout(&self) -> Box<dyn Write + Send> {
        if io::stdout().is_terminal() {
            Box::new(Interrupting(self.live.clone()))
        } else {
            Box::new(io::stdout())
        }
    }

    /// A bar for work of this size, if that is known.
    pub fn progress(&self, total: Option<u64>) -> Progress {
        let template = if total.is_some() {
            "{wide_bar} {percent:>3}%  {msg}, {eta} left"
        } else {
            "{spinner} {msg}"
        };
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden()).with_style(style(template));
        Progress {
            bar,
            live: self.live.clone(),
            began: Instant::now(),
            last_drawn: None,
        }
    }

    /// Leaves the last results on the screen, in full.
    pub fn finish(&mut self) -> io::Result<()> {
        let Some((board, bar)) = self.board.take() else {
            return Ok(());
        };
        bar.finish_and_clear();
        writeln!(
            io::stdout(),
            "{}",
            board.lines(Term::stdout().size().1.into()).join("\n")
        )
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are fixed")
}

struct Interrupting(MultiProgress);

impl Write for Interrupting {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

pub struct Progress {
    bar: ProgressBar,
    live: MultiProgress,
    began: Instant,
    last_drawn: Option<Instant>,
}

impl Progress {
    /// For work that goes on beside the work whose bar is shown.
    pub fn hidden() -> Progress {
        let nowhere = Screen {
            live: MultiProgress::with_draw_target(ProgressDrawTarget::hidden()),
            board: None,
        };
        nowhere.progress(None)
    }

    /// Counts `amount` more of the work as done. `trips` is the number so far.
    pub fn advance(&mut self, amount: u64, trips: u64) {
        self.bar.inc(amount);
        if self
            .last_drawn
            .map_or(self.began.elapsed() >= BAR_AFTER, |drawn| drawn.elapsed() >= FRAME)
        {
            if self.last_drawn.replace(Instant::now()).is_none() {
                self.live.add(self.bar.clone());
            }
            self.bar.set_message(format!("{} events", indicatif::HumanCount(trips)));
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn say(&self, line: impl std::fmt::Display) {
        self.live.suspend(|| say(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
