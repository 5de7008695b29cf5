//! The names that a model's files give its outputs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::Value;

/// Names by the index of their output. They may have gaps.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Labels(pub BTreeMap<usize, String>);

fn index(value: &Value) -> Option<usize> {
    value.as_u64().map(|index| index as usize).or_else(|| value.as_str()?.parse().ok())
}

impl Labels {
    /// From a list of names, or a map from indices to names or from names to indices. Placeholders are left out.
    pub(super) fn from_json(value: &Value) -> Result<Self> {
        let named = |at: Option<usize>, name: &Value| Some((at?, name.as_str()?.to_owned()));
        let pairs: Option<Vec<_>> = match value {
            Value::Null => Some(Vec::new()),
            Value::Array(names) => names.iter().enumerate().map(|(at, name)| named(Some(at), name)).collect(),
            Value::Object(map) => (map.iter())
                .map(|(key, value)| {
                    named(key.parse().ok(), value).or_else(|| Some((index(value)?, key.clone())))
                })
                .collect(),
            _ => None,
        };
        let mut labels = Self::default();
        for (at, name) in pairs.context("it is no list of names, nor a map between indices and names")? {
            if name != format!("LABEL_{at}") {
                ensure!(labels.0.insert(at, name).is_none(), "output {at} has two names");
            }
        }
        Ok(labels)
    }

    /// From JSON, or from a list or dict as Python prints it.
    pub(super) fn from_text(text: &str) -> Result<Self> {
        static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#""(?:[^"\\]|\\.)*"|'((?:[^'\\]|\\.)*)'|(\d+)\s*:"#).expect("the pattern is valid")
        });
        let json = TOKENS.replace_all(text, |token: &regex::Captures| match (token.get(1), token.get(2)) {
            (Some(name), _) => format!("\"{}\"", name.as_str().replace("\\'", "'").replace('"', "\\\"")),
            (_, Some(at)) => format!("\"{}\":", at.as_str()),
            _ => token[0].to_owned(),
        });
        Self::from_json(&serde_json::from_str(&json).context("it is no list or dict")?)
    }

    /// What several keys say together. Each comes with its own name, for an error.
    pub fn merged<K: AsRef<str>>(parts: impl IntoIterator<Item = (K, Result<Self>)>) -> Result<Self> {
        let mut all = Self::default();
        for (key, part) in parts {
            let key = key.as_ref();
            for (at, name) in part.with_context(|| format!("cannot use the classes in {key}"))?.0 {
                if let Some(other) = all.0.insert(at, name.clone()).filter(|other| *other != name) {
                    bail!("output {at} is `{other}`, and in {key} it is `{name}`");
                }
            }
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_python_or_json_writes_them() {
        let expected = Labels([(0, "Crohn's 1: mild".to_owned()), (1, "a \"b\"".to_owned())].into());
        for text in [
            r#"{0: "Crohn's 1: mild", 1: 'a "b"'}"#,
            r#"['Crohn\'s 1: mild', 'a "b"', 'LABEL_2']"#,
            r#"{"a \"b\"": 1, "Crohn's 1: mild": "0"}"#,
        ] {
            assert_eq!(Labels::from_text(text).unwrap(), expected, "{text}");
        }
        assert!(["2", "a,b", "{'a': 0, 'b': 0}"].iter().all(|text| Labels::from_text(text).is_err()));
    }
}
