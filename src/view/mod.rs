//! Serves a lake's reports and their frames on the loopback address, to whoever has its token.
//!
//! A request names an evaluation, a video and a frame, and never a file. So nothing can be read but what a dataset lists.

mod frames;
mod routes;
mod token;

use std::net::Ipv4Addr;
use std::thread;

use anyhow::{Result, anyhow};
use endolake_frames::Code;
use endolake_io::{catch_panic, describe_error, runtime};
use endolake_lake::Lake;
use endolake_metrics::compare::Gate;
use tiny_http::{Header, Method, Request, Response};

use self::routes::{Reply, Routes};
use self::token::Token;

const WORKERS: usize = 4;
/// With any port, since a tunnel may change it.
const OWN_HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
/// No other site may embed a frame or a page or learn the token, and no patient's picture stays in the browser's cache.
const HEADERS: [(&str, &str); 5] = [
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
];

pub struct Server {
    listener: tiny_http::Server,
    routes: Routes,
    token: Token,
}

impl Server {
    pub fn bind(lake: Lake, port: u16, gates: Vec<Gate>, accept: Vec<Code>) -> Result<Self> {
        let listener = tiny_http::Server::http((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot listen on port {port}: {error}; choose another with --port"))?;
        let token = Token::new(listener.server_addr().to_ip().map_or(port, |address| address.port()));
        Ok(Self { listener, token, routes: Routes::new(lake, gates, accept) })
    }

    pub fn url(&self) -> String {
        format!("http://{}/?{}", self.listener.server_addr(), self.token.query())
    }

    pub fn serve(&self) {
        let work = || {
            runtime::on_own_thread(|| {
                self.listener.incoming_requests().for_each(|request| self.answer(request))
            })
        };
        thread::scope(|scope| (0..WORKERS).for_each(|_| _ = scope.spawn(work)));
    }

    fn answer(&self, request: Request) {
        let has_token = self.token.is_in(&request);
        let Reply { status, kind, body } = if !is_for_this_machine(&request) {
            Reply::text(403, "endolake view answers only as localhost or 127.0.0.1")
        } else if !has_token {
            Reply::text(403, "open the address that endolake view printed, with its token")
        } else if !matches!(request.method(), Method::Get | Method::Head) {
            Reply::text(405, "endolake view only reads")
        } else {
            catch_panic(|| self.routes.get(request.url()))
                .unwrap_or_else(|error| Reply::text(404, &describe_error(&error)))
        };
        let mut response = Response::from_data(body).with_status_code(status);
        let cookie = has_token.then(|| self.token.cookie());
        let set_cookie = cookie.as_deref().map(|cookie| ("Set-Cookie", cookie));
        for (name, value) in HEADERS.into_iter().chain([("Content-Type", kind)]).chain(set_cookie) {
            response.add_header(Header::from_bytes(name, value).expect("the headers are ASCII"));
        }
        // A browser drops the requests for frames that were scrubbed past.
        request.respond(response).ok();
    }
}

/// A site can point its own name at 127.0.0.1, but the browser then sends that name.
fn is_for_this_machine(request: &Request) -> bool {
    let hosts: Vec<_> = request.headers().iter().filter(|header| header.field.equiv("Host")).collect();
    let [host] = hosts[..] else { return false };
    let host = host.value.as_str();
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    OWN_HOSTS.iter().any(|own| own.eq_ignore_ascii_case(name))
}
