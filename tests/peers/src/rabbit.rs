//! conda-forge's RabbitMQ 4, with ports and a folder of its own.
//!
//! It is taken from the environment that `GRIDTIDE_TEST_RABBITMQ` names, or else from the path.

use crate::Amqp;
use gridtide_testkit::{Process, Signal, signal, wait_for};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;
use tempfile::TempDir;

/// A program of the broker's. Its scripts look for Erlang on the path.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    if let Ok(environment) = std::env::var("GRIDTIDE_TEST_RABBITMQ") {
        command.env(
            "PATH",
            format!("{environment}/bin:{}", std::env::var("PATH").unwrap_or_default()),
        );
    }
    command
}

/// Erlang keeps to loopback, leaves idle processors alone, and notices within 0.2 s that a consumer has timed out.
const ERLANG_ARGUMENTS: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} \
    +sbwt none +sbwtdcpu none +sbwtdio none -rabbit channel_tick_interval 200";

pub struct Rabbit {
    server: Option<Process>,
    _port_mapper: Process,
    /// For AMQP, for Erlang's distribution and for its port mapper.
    ports: [u16; 3],
    folder: TempDir,
}

/// The port is below those that the system hands out, so it is still free after a restart.
pub fn free_port() -> u16 {
    wait_for("a free port", || {
        Some(rand::random_range(20_000..32_000)).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
    })
}

/// Passes on the protocol's header, and then each frame with FF FE in place of [`Rabbit::NOT_TEXT`].
fn garble(mut client: &TcpStream, mut broker: &TcpStream) -> io::Result<()> {
    io::copy(&mut client.take(8), &mut broker)?;
    loop {
        let mut head = [0; 7];
        client.read_exact(&mut head)?;
        let len = u32::from_be_bytes([head[3], head[4], head[5], head[6]]);
        let mut rest = vec![0; len as usize + 1];
        client.read_exact(&mut rest)?;
        while let Some(at) = rest.windows(2).position(|pair| pair == Rabbit::NOT_TEXT.as_bytes()) {
            rest[at..at + 2].copy_from_slice(&[0xff, 0xfe]);
        }
        broker.write_all(&[&head[..], &rest].concat())?;
    }
}

impl Rabbit {
    pub const PASSWORD: &str = "s3cret-of-the-broker";
    pub const NOT_TEXT: &str = "þ";

    pub fn start() -> Rabbit {
        let ports = [(); 3].map(|()| free_port());
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let settings = format!(
            "listeners.tcp.1 = 127.0.0.1:{}\ndistribution.listener.interface = 127.0.0.1\ndefault_user = tester\ndefault_pass = {}\n",
            ports[0],
            Rabbit::PASSWORD
        );
        for (name, text) in [
            ("rabbitmq.conf", settings.as_str()),
            ("plugins", "[]."),
            ("env.conf", ""),
        ] {
            std::fs::write(folder.path().join(name), text).expect("the disk has room");
        }
        let mut port_mapper = command("epmd");
        port_mapper.args(["-address", "127.0.0.1", "-port", &ports[2].to_string()]);
        let mut rabbit = Rabbit {
            server: None,
            _port_mapper: Process::spawn(port_mapper),
            ports,
            folder,
        };
        rabbit.launch();
        rabbit
    }

    pub fn url(&self) -> String {
        format!("amqp://tester:{}@127.0.0.1:{}", Rabbit::PASSWORD, self.ports[0])
    }

    pub fn connect(&self) -> Amqp {
        wait_for("the broker", || Amqp::connect(&self.url()))
    }

    /// A client that sends the bytes FF FE wherever it is given [`Rabbit::NOT_TEXT`], as `lapin` itself cannot.
    pub fn connect_garbling(&self) -> Amqp {
        let listener = TcpListener::bind("127.0.0.1:0").expect("there is a free port");
        let url = format!(
            "amqp://tester:{}@{}",
            Rabbit::PASSWORD,
            listener.local_addr().expect("it is bound")
        );
        let broker = TcpStream::connect(("127.0.0.1", self.ports[0])).expect("the broker listens");
        thread::spawn(move || {
            let (client, _) = listener.accept().expect("the client comes");
            thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &broker, &mut &client));
                garble(&client, &broker)
            })
        });
        Amqp::connect(&url).expect("the broker agrees")
    }

    pub fn launch(&mut self) {
        let mut command = command("rabbitmq-server");
        let folder = self.folder.path();
        let files = [
            ("CONFIG_FILE", "rabbitmq.conf"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
            ("CONF_ENV_FILE", "env.conf"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "log"),
        ];
        command
            .envs(files.map(|(name, file)| (format!("RABBITMQ_{name}"), folder.join(file))))
            .env("HOME", folder)
            .env("RABBITMQ_NODENAME", "test@localhost")
            .env("RABBITMQ_DIST_PORT", self.ports[1].to_string())
            .env("ERL_EPMD_PORT", self.ports[2].to_string())
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG_ARGUMENTS)
            // RabbitMQ's script then becomes the server, so that a signal reaches that.
            .env("RUNNING_UNDER_SYSTEMD", "true")
            .current_dir(folder)
            .stdin(Stdio::null());
        let server = self.server.insert(Process::spawn(command));
        wait_for("the broker to start", || {
            assert!(!server.has_ended(), "the broker has ended: {}", server.stdout());
            server.stdout().contains("completed with").then_some(())
        });
        assert!(
            server.stdout().contains("RabbitMQ 4."),
            "the tests need RabbitMQ 4: {}",
            server.stdout()
        );
    }

    /// TERM stops it in order, and KILL at once.
    pub fn stop(&mut self, how: Signal) {
        let mut server = self.server.take().expect("it runs");
        signal(server.pid(), how);
        wait_for("the broker to end", || server.has_ended().then_some(()));
    }
}
