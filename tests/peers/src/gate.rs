//! A proxy that asks for a token, as one in front of a cluster may.

use crate::RUNTIME;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// It serves the page's own files to anyone.
pub struct Gate {
    pub url: String,
    server: JoinHandle<()>,
}

impl Gate {
    pub fn start(behind: &str, token: &str) -> Gate {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("there is a free port");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let (behind, credentials) = (behind.trim_start_matches("http://").to_owned(), format!("Bearer {token}\r\n"));
        let server = RUNTIME.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(pass(connection, behind.clone(), credentials.clone()));
            }
        });
        Gate { url, server }
    }
}

async fn pass(connection: TcpStream, behind: String, credentials: String) -> std::io::Result<()> {
    let (mut connection, mut head) = (BufReader::new(connection), String::new());
    while connection.read_line(&mut head).await? > 2 {}
    if !(head.starts_with("GET / ") || head.starts_with("GET /assets/") || head.contains(&credentials)) {
        return connection
            .write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            .await;
    }
    let mut server = TcpStream::connect(behind).await?;
    // Each request then has a connection, and so a check, of its own.
    server.write_all(head.replace("keep-alive", "close").as_bytes()).await?;
    tokio::io::copy_bidirectional(&mut connection, &mut server).await.map(drop)
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.server.abort();
    }
}
