//! A bucket's refusals in plain words.

use std::sync::LazyLock;

use regex::Regex;

/// object_store gives the request and the server's reply only as text.
static REPLY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)Error performing (?<method>[A-Z]+) (?<url>\S+) in .*? - (?<outcome>.*)")
        .expect("the pattern is valid")
});
static CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<Code>([\w.]+)</Code>").expect("the pattern is valid"));
/// KMS refuses with S3's own `AccessDenied`, and only the message names its action.
static KMS_ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bkms:[A-Z][A-Za-z]+").expect("the pattern is valid"));

pub fn reply_code(reply: &str) -> Option<String> {
    CODE.captures(reply).map(|code| code[1].to_owned())
}

/// For a reply that comes in another wording, as from a cluster's executor.
pub fn without_replies(message: &str) -> String {
    static BODY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)<Error>\s*<Code>([\w.]+)</Code>.*?(?:</Error>|$)").expect("the pattern is valid")
    });
    BODY.replace_all(message, "$1").into_owned()
}

/// What a failed request means, if `message` tells of one. The reply's body is left out, since it may echo keys.
pub fn explain(message: &str) -> Option<String> {
    let reply = REPLY.captures(message)?;
    let url = url::Url::parse(&reply["url"]).ok();
    let is_listing =
        url.as_ref().is_some_and(|url| url.query().is_some_and(|query| query.contains("list-type")));
    let server = url.map_or("the server".to_owned(), |url| url.origin().ascii_serialization());
    let (action, permission) = match &reply["method"] {
        _ if is_listing => ("listing", "s3:ListBucket"),
        "GET" | "HEAD" => ("reading", "s3:GetObject and s3:ListBucket"),
        _ if reply["url"].ends_with("?delete") || &reply["method"] == "DELETE" => {
            ("deleting", "s3:DeleteObject")
        }
        _ => ("writing", "s3:PutObject"),
    };
    let outcome = reply["outcome"].split('<').next().unwrap_or_default().trim_end_matches([':', ' ', '\n']);
    let code = reply_code(message);
    let fault = outcome.strip_prefix("HTTP error: ");
    let is_denied = outcome.contains("403 Forbidden");
    let explanation = match code.as_deref() {
        Some("NoSuchBucket") => format!("{server} has no such bucket"),
        Some("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") => {
            format!("{server} denied {action}, since it does not accept the keys")
        }
        Some("RequestTimeTooSkewed") => {
            format!("{server} denied {action}, since this machine's clock is wrong; set the clock")
        }
        Some("InvalidObjectState") => format!("the object is archived at {server}; restore it first"),
        Some(code) if code.starts_with("KMS.") => {
            format!("{action} failed at {server}, which cannot use its KMS key")
        }
        Some("AccessDenied") | None if is_denied => {
            let needed = KMS_ACTION.find(&reply["outcome"]).map_or(permission, |action| action.as_str());
            format!("{server} denied {action}, which needs {needed}")
        }
        _ if outcome.contains("404 Not Found") => format!("not found at {server}"),
        Some(_) => format!("{action} failed at {server}: {outcome}"),
        None => match fault {
            Some(fault) if fault.contains("certificate") => {
                format!("cannot trust {server} ({fault}); AWS_CA_BUNDLE names the certificates to trust")
            }
            Some(fault) if !fault.starts_with("the server answered") => {
                format!("cannot reach {server} ({fault}); check AWS_ENDPOINT_URL and the network")
            }
            _ => format!("{action} failed at {server}: {}", fault.unwrap_or(outcome)),
        },
    };
    Some(code.map_or_else(|| explanation.clone(), |code| format!("{explanation} ({code})")))
}

#[cfg(test)]
mod tests {
    use super::{explain, without_replies};

    #[test]
    fn a_refusal_names_the_permission_and_never_the_keys() {
        let refusal = |request: &str, code: &str| {
            let reply =
                format!("<?xml?>\n<Error><Code>{code}</Code><AWSAccessKeyId>SECRET</AWSAccessKeyId></Error>");
            let status = "Server returned non-2xx status code: 403 Forbidden";
            explain(&format!("Generic: Error performing {request} in 2ms - {status}: {reply}")).unwrap()
        };
        let cases = [
            (
                "PUT http://h/b/k",
                "AccessDenied",
                "http://h denied writing, which needs s3:PutObject (AccessDenied)",
            ),
            (
                "GET http://h/b?list-type=2",
                "AccessDenied",
                "http://h denied listing, which needs s3:ListBucket (AccessDenied)",
            ),
            (
                "POST http://h/b?delete",
                "AccessDenied",
                "http://h denied deleting, which needs s3:DeleteObject (AccessDenied)",
            ),
            (
                "GET http://me:SECRET@h/b/k",
                "SignatureDoesNotMatch",
                "http://h denied reading, since it does not accept the keys (SignatureDoesNotMatch)",
            ),
        ];
        for (request, code, expected) in cases {
            assert_eq!(refusal(request, code), expected);
        }
        assert_eq!(explain("no space left on device"), None);
        let relayed = "Status { body: <Error><Code>ExpiredToken</Code><Token-0>SECRET</Token-0></Error> }";
        assert_eq!(without_replies(relayed), "Status { body: ExpiredToken }");
    }
}
