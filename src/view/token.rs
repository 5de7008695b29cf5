//! The secret by which `view` tells its own user from the others on the machine.

use rand::distr::{Alphanumeric, SampleString};
use subtle::ConstantTimeEq;
use tiny_http::Request;

/// About 238 bits.
const LENGTH: usize = 40;

pub struct Token {
    secret: String,
    /// A browser keeps cookies by host and not by port, so two servers need two names.
    cookie_name: String,
}

impl Token {
    pub fn new(port: u16) -> Self {
        Self {
            secret: Alphanumeric.sample_string(&mut rand::rng(), LENGTH),
            cookie_name: format!("endolake-{port}"),
        }
    }

    /// As the query of an address.
    pub fn query(&self) -> String {
        format!("token={}", self.secret)
    }

    /// As the value of `Set-Cookie`.
    pub fn cookie(&self) -> String {
        format!("{}={}; Path=/; HttpOnly; SameSite=Strict", self.cookie_name, self.secret)
    }

    pub fn is_in(&self, request: &Request) -> bool {
        let query = request.url().split_once('?').map_or("", |(_, query)| query);
        let in_query = query.split('&').filter_map(|pair| pair.strip_prefix("token="));
        let cookies = request.headers().iter().filter(|header| header.field.equiv("Cookie"));
        let in_cookies = cookies
            .flat_map(|header| header.value.as_str().split(';'))
            .filter_map(|pair| pair.trim().strip_prefix(&self.cookie_name)?.strip_prefix('='));
        in_query.chain(in_cookies).any(|given| given.as_bytes().ct_eq(self.secret.as_bytes()).into())
    }
}
