//! Debian's RabbitMQ, with ports and a folder of its own.

use crate::Amqp;
use gridtide_testkit::{Process, Signal, signal, wait_for};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use tempfile::TempDir;

const SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";

pub struct Rabbit {
    server: Option<Process>,
    _port_mapper: Process,
    /// For AMQP, for Erlang's distribution and for its port mapper.
    ports: [u16; 3],
    folder: TempDir,
}

/// It is below those that the system hands out, so it is still free after a restart.
pub fn free_port() -> u16 {
    wait_for("a free port", || {
        Some(rand::random_range(20_000..32_000)).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
    })
}

impl Rabbit {
    pub const PASSWORD: &str = "s3cret-of-the-broker";

    pub fn start() -> Rabbit {
        let (ports, folder) =
            ([(); 3].map(|()| free_port()), tempfile::tempdir().expect("there is a temporary folder"));
        let settings = format!(
            "listeners.tcp.1 = 127.0.0.1:{}\ndistribution.listener.interface = 127.0.0.1\ndefault_user = tester\ndefault_pass = {}\n",
            ports[0],
            Rabbit::PASSWORD
        );
        for (name, text) in [("rabbitmq.conf", settings.as_str()), ("plugins", "[]."), ("env.conf", "")] {
            std::fs::write(folder.path().join(name), text).expect("the disk has room");
        }
        let mut port_mapper = Command::new("epmd");
        port_mapper.args(["-address", "127.0.0.1", "-port", &ports[2].to_string()]);
        let mut rabbit = Rabbit { server: None, _port_mapper: Process::spawn(port_mapper), ports, folder };
        rabbit.launch();
        rabbit
    }

    pub fn url(&self) -> String {
        format!("amqp://tester:{}@127.0.0.1:{}", Rabbit::PASSWORD, self.ports[0])
    }

    pub fn connect(&self) -> Amqp {
        wait_for("the broker", || Amqp::connect(&self.url()))
    }

    pub fn launch(&mut self) {
        let (mut command, folder) = (Command::new(SERVER), self.folder.path());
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
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}")
            // Its script then becomes the server, so that a signal reaches that.
            .env("RUNNING_UNDER_SYSTEMD", "true")
            .current_dir(folder)
            .stdin(Stdio::null());
        let server = self.server.insert(Process::spawn(command));
        wait_for("the broker to start", || {
            assert!(!server.has_ended(), "the broker has ended: {}", server.stdout());
            server.stdout().contains("completed with").then_some(())
        });
    }

    /// TERM stops it in order, and KILL at once.
    pub fn stop(&mut self, how: Signal) {
        let mut server = self.server.take().expect("it runs");
        signal(server.pid(), how);
        wait_for("the broker to end", || server.has_ended().then_some(()));
    }
}
