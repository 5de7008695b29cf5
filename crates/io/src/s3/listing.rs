//! S3 allows keys that object_store cannot address, such as `a//b`, and one of them would fail a whole listing.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use object_store::path::Path;
use regex::{Captures, Regex};

/// Also leaves out the empty objects with which consoles mark folders.
pub fn without_odd_keys(listing: &str) -> Cow<'_, str> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        let object = "<Contents>.*?<Key>(?<key>[^<]*)</Key>.*?</Contents>";
        let folder = r"<CommonPrefixes>\s*<Prefix>(?<folder>[^<]*)/</Prefix>\s*</CommonPrefixes>";
        Regex::new(&format!("(?s){object}|{folder}")).expect("the pattern is valid")
    });
    ENTRY.replace_all(listing, |entry: &Captures| {
        let escaped = entry.name("key").or(entry.name("folder")).map_or("", |key| key.as_str());
        let key = quick_xml::escape::unescape(escaped).ok();
        if key.as_deref().is_some_and(|key| Path::parse(key).is_ok_and(|path| path.as_ref() == key)) {
            return entry[0].to_owned();
        }
        if !(escaped.ends_with('/') && entry[0].contains("<Size>0</Size>")) {
            warn_once(key.as_deref().unwrap_or(escaped));
        }
        String::new()
    })
}

fn warn_once(key: &str) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if WARNED.lock().expect("the set does not panic").insert(key.to_owned()) {
        tracing::warn!(
            "the object {key:?} is left out: a part of its key is empty, `.` or `..`, or has a control character; rename it"
        );
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn mangled_replies_never_panic() {
        let reply = b"Error performing GET http://h/b?list-type=2 in 1s - 403 Forbidden: <Error><Code>Denied</Code></Error>\
                      <Contents><Key>a&amp;/b</Key></Contents><CommonPrefixes><Prefix>c/</Prefix></CommonPrefixes>";
        let is_kept = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            crate::s3::explain(&text).is_some() && super::without_odd_keys(&text) == text
        };
        assert!(crate::fuzz::fuzz(reply, 1000, is_kept) < 1.0);
    }

    #[test]
    fn odd_keys_and_folder_markers_go_and_the_rest_stays() {
        let object = |key| format!("<Contents><ETag>e</ETag><Key>{key}</Key><Size>0</Size></Contents>");
        let folder = |key| format!("<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>");
        let all = ["a//b", "a/b &amp; c", "./a", "/a", "a/", "a&#13;", "a&#0;", "z"].map(object).concat();
        let listing = format!("<Prefix>a/</Prefix>{all}{}", ["a//", "a/b/", "../"].map(folder).concat());
        let kept = format!("<Prefix>a/</Prefix>{}{}{}", object("a/b &amp; c"), object("z"), folder("a/b/"));
        assert_eq!(super::without_odd_keys(&listing), kept);
    }
}
