//! A bucket in another region than the settings say. S3 names the right one when it refuses a request.

use std::sync::LazyLock;

use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpRequest, HttpResponse};
use regex::Regex;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderMap};

const REGION_HEADER: &str = "x-amz-bucket-region";
const DIGEST_HEADER: &str = "x-amz-content-sha256";

/// Some servers name the region only in the body of a refusal.
pub fn note_in(headers: &mut HeaderMap, body: &str) {
    static REGION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("<Region>([a-z0-9-]+)</Region>").expect("the pattern is valid"));
    if let Some(region) = REGION.captures(body).and_then(|found| found[1].parse().ok()) {
        headers.entry(REGION_HEADER).or_insert(region);
    }
}

pub fn named_by(reply: &HttpResponse) -> Option<String> {
    let is_misdirected = [StatusCode::MOVED_PERMANENTLY, StatusCode::BAD_REQUEST].contains(&reply.status());
    let region = reply.headers().get(REGION_HEADER).filter(|_| is_misdirected)?.to_str().ok()?;
    // It becomes part of a host's name.
    region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-').then(|| region.to_owned())
}

/// Addresses and signs a request for `region`.
pub async fn send_to(
    region: &str,
    request: &mut HttpRequest,
    keys: &AwsCredentialProvider,
) -> object_store::Result<()> {
    if let Ok(address) = address_in(region, &request.uri().to_string()).parse() {
        *request.uri_mut() = address;
    }
    if request.headers().contains_key(AUTHORIZATION) {
        let digest = request.headers().get(DIGEST_HEADER).and_then(|digest| from_hex(digest.to_str().ok()?));
        AwsAuthorizer::new(&*keys.get_credential().await?, "s3", region)
            .with_sign_payload(digest.is_some())
            .authorize(request, digest.as_deref());
    }
    Ok(())
}

/// An endpoint of the user's own stays as it is.
fn address_in(region: &str, address: &str) -> String {
    static AWS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(https://(?:[^/]+\.)?s3)(?:\.[a-z0-9-]+)?\.amazonaws\.com/")
            .expect("the pattern is valid")
    });
    AWS.replace(address, format!("${{1}}.{region}.amazonaws.com/")).into_owned()
}

fn from_hex(hex: &str) -> Option<Vec<u8>> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_hosts_of_aws_move_to_the_region() {
        for (address, moved) in [
            ("https://s3.us-east-1.amazonaws.com/b/k?x", "https://s3.eu-north-1.amazonaws.com/b/k?x"),
            ("https://b.s3.us-east-1.amazonaws.com/k", "https://b.s3.eu-north-1.amazonaws.com/k"),
            ("https://s3.amazonaws.com/b", "https://s3.eu-north-1.amazonaws.com/b"),
            ("https://own.example/s3.amazonaws.com/", "https://own.example/s3.amazonaws.com/"),
        ] {
            assert_eq!(super::address_in("eu-north-1", address), moved);
        }
    }
}
