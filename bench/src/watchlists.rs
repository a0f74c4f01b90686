//! The whole service of a company registry: 50,000 users with 1,300 queries each, over 26 streams.

use crate::machine::{cpu_seconds, disk_mb, largest, percentile, readings, resident_mb};
use gridtide_client::Client;
use gridtide_crowd::registry::{Feeder, Stream};
use gridtide_crowd::shapes::Register;
use gridtide_crowd::watchlists::{Audience, Watchlists};
use gridtide_crowd::{catch_up, client};
use gridtide_proto::timestamp_millis;
use gridtide_testkit::{Cluster, Gridtide, memory_mb, wait_for};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

const REGISTER: Register = Register { companies: 500_000 };
const ROLES: [&str; 3] = ["coordinator", "ingest", "worker"];
/// The input is sent this many times faster than it happened.
const SPEED: u32 = 10;
/// These come at once before the paced input, since a stream holds its first events until later ones vouch for them.
const FILLING_SECONDS: usize = 120;
/// So many queries are compared with what they give alone.
const SAMPLE: usize = 1000;
/// Registration is reported in this many steps.
const STEPS: usize = 10;

#[derive(clap::Args)]
pub struct Flags {
    #[arg(long, default_value_t = 50_000)]
    users: usize,
    /// How many seconds of input each stream has
    #[arg(long, default_value_t = 3600)]
    seconds: usize,
    /// Run three coordinators; kill the leader and add a new one during the input, in place of a restart after it
    #[arg(long)]
    failover: bool,
}

pub async fn run(flags: &Flags, gridtide: &Gridtide) {
    let watchlists = Watchlists {
        users: flags.users,
        register: REGISTER,
    };
    let end = FILLING_SECONDS + flags.seconds;
    let streams = watchlists.streams(end);
    let coordinators = if flags.failover { "3" } else { "1" };
    let mut cluster = Cluster::start(gridtide, &["--coordinators", coordinators, "--workers", "2"]);
    let own = client(&cluster);
    watchlists.set_up(&own).await;
    register(watchlists, &cluster, &own).await;

    let mut audience = Audience::subscribe(watchlists, &own).await;
    let mut feeder = Feeder::new(&own, &streams);
    audience.listen_during(feeder.feed(0..FILLING_SECONDS)).await;
    audience.hear_the_rest(&own).await;
    if flags.failover {
        let [second_third, last_third] = [1, 2].map(|thirds| FILLING_SECONDS + thirds * flags.seconds / 3);
        pace(
            &mut feeder,
            FILLING_SECONDS..second_third,
            &streams,
            &mut audience,
            &own,
        )
        .await;
        cluster.kill(&cluster.busy("coordinator"));
        println!("the leader is killed");
        pace(&mut feeder, second_third..last_third, &streams, &mut audience, &own).await;
        let began = Instant::now();
        let newcomer = cluster.add("coordinator", Path::new("newcomer"));
        let has_vote = || {
            cluster.status()["nodes"]
                .as_array()?
                .iter()
                .find(|node| node["id"] == newcomer.id && node["voter"] == true)
                .map(drop)
        };
        tokio::task::block_in_place(|| wait_for("the new coordinator's vote", has_vote));
        println!("a new coordinator votes after {:.1} s", began.elapsed().as_secs_f64());
        pace(&mut feeder, last_third..end, &streams, &mut audience, &own).await;
    } else {
        pace(&mut feeder, FILLING_SECONDS..end, &streams, &mut audience, &own).await;
    }
    print_peaks(&cluster);

    if !flags.failover {
        cluster.stop();
        let began = Instant::now();
        cluster.launch();
        catch_up(&client(&cluster)).await;
        println!(
            "a restart takes {:.1} s, until every query has caught up",
            began.elapsed().as_secs_f64()
        );
        print_peaks(&cluster);
    }
    let registered = client(&cluster).status().await.expect("the cluster serves").queries;
    assert_eq!(registered as usize, watchlists.queries());
    drop(cluster);
    let results = audience.check_sample(SAMPLE, &streams);
    println!("{SAMPLE} queries gave the {results} results that each gives alone");
}

async fn register(watchlists: Watchlists, cluster: &Cluster, client: &Client) {
    println!(
        "\n   queries  seconds  a second  coordinator, MB  its disk, MB  all workers, MB  coordinators, s  workers, s"
    );
    let began = Instant::now();
    let mut memory_by_queries = Vec::new();
    for step in 0..STEPS {
        let [first, end] = [step, step + 1].map(|step| watchlists.queries() * step / STEPS);
        watchlists.register(client, first..end).await;
        if end == watchlists.queries() {
            catch_up(client).await;
        }
        let seconds = began.elapsed().as_secs_f64();
        let coordinator = largest(readings(cluster, "coordinator", resident_mb));
        let disk = disk_mb(&cluster.of_role("coordinator")[0].data);
        let workers: f64 = readings(cluster, "worker", resident_mb).iter().sum();
        let [coordinators_time, workers_time] =
            ["coordinator", "worker"].map(|role| readings(cluster, role, cpu_seconds).iter().sum::<f64>());
        let rate = end as f64 / seconds;
        println!(
            "{end:>10} {seconds:>8.0} {rate:>9.0} {coordinator:>16.0} {disk:>13.0} {workers:>16.0} {coordinators_time:>16.0} {workers_time:>11.0}"
        );
        memory_by_queries.push((end as f64, coordinator * 1e6));
    }
    let [(few, early), .., (all, late)] = memory_by_queries[..] else {
        unreachable!("there are several steps")
    };
    println!(
        "from the first step on, a coordinator grew by {:.1} bytes a query",
        (late - early) / (all - few)
    );
}

/// Sends the events of these seconds on time, and says how long their results took to reach the subscriber of all queries.
async fn pace(
    feeder: &mut Feeder<'_>,
    seconds: std::ops::Range<usize>,
    streams: &[Stream],
    audience: &mut Audience,
    client: &Client,
) {
    let origin = streams[0].events.time(seconds.start).0;
    let results_before = audience.results;
    let began = Instant::now();
    let send = async {
        let mut next = seconds.start;
        while next < seconds.end {
            let due = began + Duration::from_secs((next - seconds.start) as u64) / SPEED;
            tokio::time::sleep_until(due.into()).await;
            // A sender that is behind sends all that is due together.
            let end = seconds
                .end
                .min(seconds.start + (began.elapsed() * SPEED).as_secs() as usize + 1);
            feeder.feed(next..end).await;
            next = end;
        }
    };
    tokio::pin!(send);
    let mut delays = BTreeMap::new();
    loop {
        let responses = tokio::select! {
            () = &mut send => break,
            responses = audience.hear() => responses,
        };
        let heard = began.elapsed().as_secs_f64();
        for instant in responses
            .iter()
            .flat_map(|response| &response.results)
            .filter_map(|result| result.time)
        {
            let due = timestamp_millis(instant) - origin;
            delays.insert(due, heard - due as f64 / 1000.0 / f64::from(SPEED));
        }
    }
    audience.hear_the_rest(client).await;
    let mut delays: Vec<f64> = delays.into_values().collect();
    println!(
        "{} s of input gave {} results in {:.1} s; an instant's last came after {:.2} s in the median, and at worst {:.2} s",
        seconds.len(),
        audience.results - results_before,
        began.elapsed().as_secs_f64(),
        percentile(&mut delays, 0.5),
        percentile(&mut delays, 1.0),
    );
}

fn print_peaks(cluster: &Cluster) {
    let sum = |role: &str, read: fn(u32) -> f64| readings(cluster, role, read).iter().sum::<f64>();
    let peaks = ROLES.map(|role| sum(role, |pid| memory_mb(pid, "VmHWM").expect("it runs")));
    let times = ROLES.map(|role| sum(role, cpu_seconds));
    for (role, (peak, time)) in ROLES.iter().zip(peaks.iter().zip(times)) {
        println!("  {role:<12} {peak:>6.0} MB at the peak {time:>7.0} s of processor time");
    }
    println!("  {:<12} {:>6.0} MB", "in all", peaks.iter().sum::<f64>());
}
