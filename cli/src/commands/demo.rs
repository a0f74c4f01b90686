//! `demo`.

use super::stop_requested;
use crate::flags::positive;
use crate::launcher::{Layout, LocalCluster};
use crate::listing;
use crate::report::{RejectsFile, Report, Summary};
use crate::screen::{Screen, say};
use crate::sender::{Shipment, send};
use anyhow::Context;
use gridtide_client::Client;
use gridtide_display::deliver;
use gridtide_formats::generate;
use gridtide_formats::input::{Pace, Pacer};
use gridtide_formats::output::Board;
use gridtide_language::DEFAULT_STREAM;
use gridtide_model::{Millis, Settings};
use gridtide_proto::v1::{Boundary, Producer, StreamSettings, SubscribeRequest};
use std::io::{self, IsTerminal};
use tokio::signal::unix::{SignalKind, signal};

const QUERIES: [&str; 2] = ["routes", "areas"];
/// With no terminal: up to the evening rush of the first day.
const UNATTENDED_TRIPS: u64 = 280_000;
/// On a terminal: a day in about two and a half minutes.
const WATCHED_SPEED: f64 = 600.0;
const RETAINED_BYTES: u64 = 100_000_000;
const PLAIN_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Demo {
    /// End after this many trips [default: never on a terminal, else 280000]
    #[arg(long, value_name = "N")]
    trips: Option<u64>,
    /// Go at this many times real time [default: 600 if it never ends, else as fast as it can]
    #[arg(long, value_name = "TIMES_REAL", value_parser = positive)]
    speed: Option<f64>,
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<()> {
        let stop = stop_requested()?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let folder = tempfile::Builder::new()
            .prefix("gridtide-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let mut cluster = LocalCluster::new(folder.path())?;
        let mut screen = Screen::default();
        let on_terminal = io::stdout().is_terminal();
        let show = async {
            let client = cluster.start(&Layout::default()).await?;
            say(format_args!(
                "A coordinator, an ingest node and two workers run at {}. Ctrl-C stops them.\nThe map is at {}\n",
                cluster.servers().join(","),
                cluster.http().unwrap_or_default()
            ));
            let board = if on_terminal {
                screen.show_board()
            } else {
                Board::default()
            };
            let summary = self.feed_and_watch(&client, &board, &screen, on_terminal).await?;
            if on_terminal {
                screen.finish()
            } else {
                listing::print(board.lines(PLAIN_WIDTH))
            }?;
            summary.conclude(DEFAULT_STREAM)
        };
        let outcome = tokio::select! {
            outcome = show => outcome,
            () = stop => Ok(()),
            _ = hang_up.recv() => Ok(()),
        };
        cluster.stop().await;
        outcome.and(screen.finish().map_err(Into::into))
    }

    async fn feed_and_watch(
        &self,
        client: &Client,
        board: &Board,
        screen: &Screen,
        on_terminal: bool,
    ) -> anyhow::Result<Summary> {
        let settings = StreamSettings {
            retain_bytes: Some(RETAINED_BYTES),
            ..StreamSettings::default()
        };
        client.create_stream(DEFAULT_STREAM, settings).await?;
        for query in QUERIES {
            client.register(query, query).await?;
        }
        let trips = self.trips.or((!on_terminal).then_some(UNATTENDED_TRIPS));
        let pace = self
            .speed
            .or(trips.is_none().then_some(WATCHED_SPEED))
            .map_or(Pace::Unlimited, Pace::TimesRealTime);
        let shipment = Shipment {
            chunks: generate::chunks(self.seed, trips.unwrap_or(u64::MAX)),
            pacer: Pacer::new(pace, Millis::minutes(5)),
            resume: Producer::default(),
            between: Boundary::Unspecified,
            at_end: Boundary::EndOfInput,
        };
        let rejects = RejectsFile::open(None, false)?;
        let mut report = Report::new(
            vec!["generated trips".to_owned()],
            &Settings::default(),
            &rejects,
            screen.progress(trips),
        )?;
        let answer = tokio::select! {
            answer = send(shipment, client.publisher(DEFAULT_STREAM), &mut report) => answer?,
            Err(error) = watch_both(client, board, false) => return Err(error),
        };
        watch_both(client, board, true).await?;
        Ok(report.summary(answer.producer.unwrap_or_default().rejected.unwrap_or_default().into()))
    }
}

async fn watch_both(client: &Client, board: &Board, until_caught_up: bool) -> anyhow::Result<()> {
    let watch = async |number: usize| {
        let request = SubscribeRequest {
            query: QUERIES[number].to_owned(),
            until_caught_up,
            packed: true,
            ..SubscribeRequest::default()
        };
        let mut subscription = client.subscribe(request);
        while let Some(response) = subscription.next().await? {
            deliver(&response, number, &mut board.clone())?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(watch(0), watch(1)).map(drop)
}
