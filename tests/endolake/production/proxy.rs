//! Stands between the program and a server on the loopback address, and disturbs the requests that a test chooses.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

pub struct Request {
    head: String,
    body: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Pass,
    PassTo(String),
    /// Without asking the server.
    Answer(u16, String),
    /// Answers a create-only write with success, even where the server says that the object exists.
    IgnoreCondition,
    ResetBefore,
    /// The server acts, and its reply is lost.
    ResetAfter,
    ResetMidReply,
    /// Takes the request, and says nothing.
    Silence,
    /// Passes the reply on over this many seconds.
    SlowReply(u64),
    /// Takes this many seconds to pass the request on.
    SlowRequest(u64),
}

impl Action {
    pub fn refusal(status: u16, code: &str) -> Self {
        Self::Answer(status, format!("<Error><Code>{code}</Code></Error>"))
    }
}

impl Request {
    pub fn has(&self, text: &str) -> bool {
        self.head.contains(text)
    }

    pub fn kind(&self) -> &'static str {
        match self.head.split(' ').next().unwrap() {
            "GET" if self.has("list-type") => "list",
            "GET" if self.has("\nrange:") => "get a range",
            "GET" => "get",
            "HEAD" => "head",
            "PUT" if self.has("partNumber") => "put a part",
            "PUT" if self.has("\nif-none-match:") => "create",
            "PUT" => "put",
            "POST" if self.has("?uploads") => "start an upload",
            "POST" if self.has("?uploadId") => "complete an upload",
            _ => "delete",
        }
    }

    fn read(client: &TcpStream) -> io::Result<Self> {
        let (mut reader, mut head) = (BufReader::new(client), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        if head.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(Self { head, body }) }
    }

    fn send(&self, server: &str) -> io::Result<Vec<u8>> {
        let (mut server, mut reply) = (TcpStream::connect(server)?, Vec::new());
        write!(server, "{}\r\nConnection: close\r\n\r\n", self.head.trim_end())?;
        // A server may refuse before it has read the body.
        server.write_all(&self.body).ok();
        server.read_to_end(&mut reply).ok();
        Ok(reply)
    }
}

/// Returns the proxy's address. It serves one request a connection.
pub fn start(server: &str, choose: impl Fn(&Request) -> Action + Send + Sync + 'static) -> String {
    let (listener, choose, server) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(choose), server.to_owned());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (choose, server) = (choose.clone(), server.clone());
            thread::spawn(move || {
                let request = Request::read(&client)?;
                act(choose(&request), &request, client, &server)
            });
        }
    });
    address
}

fn act(action: Action, request: &Request, mut client: TcpStream, server: &str) -> io::Result<()> {
    let reset = |client| tokio::net::TcpSocket::from_std_stream(client).set_zero_linger();
    match action {
        Action::Pass => client.write_all(&request.send(server)?),
        Action::PassTo(server) => client.write_all(&request.send(&server)?),
        Action::Answer(status, body) => {
            write!(
                client,
                "HTTP/1.1 {status} Made up\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
        }
        Action::IgnoreCondition => request.send(server).and_then(|_| {
            write!(client, "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        }),
        Action::ResetBefore => reset(client),
        Action::ResetAfter => request.send(server).and_then(|_| reset(client)),
        Action::ResetMidReply => {
            let reply = request.send(server)?;
            client.write_all(&reply[..reply.len().saturating_sub(5)])?;
            thread::sleep(Duration::from_millis(20));
            reset(client)
        }
        Action::Silence => io::copy(&mut client, &mut io::sink()).map(drop),
        Action::SlowReply(seconds) => {
            let reply = request.send(server)?;
            reply.chunks(reply.len() / seconds as usize).try_for_each(|part| {
                thread::sleep(Duration::from_secs(1));
                client.write_all(part)
            })
        }
        Action::SlowRequest(seconds) => {
            thread::sleep(Duration::from_secs(seconds));
            client.write_all(&request.send(server)?)
        }
    }
}
