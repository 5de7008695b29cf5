//! Settings that take one text or a list of them.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, IntoDeserializer, SeqAccess, Visitor};

pub fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(OneOrMany(PhantomData))
}

struct OneOrMany<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
    type Value = Vec<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("text in quotes, or a list of such texts")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::deserialize(text.into_deserializer())?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect()
    }
}

pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair =
        text.split_once('=').filter(|(left, right)| !left.trim().is_empty() && !right.trim().is_empty());
    pair.map(|(left, right)| (left.trim().to_owned(), right.trim().to_owned()))
        .ok_or("write two names with `=` between".into())
}

/// A table in a pipeline file, and repeated `KEY=VALUE` flags on the command line.
pub mod pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(bound = "T: Deserialize<'de>", transparent)]
    struct Values<T>(#[serde(deserialize_with = "super::one_or_many")] Vec<T>);

    pub fn serialize<S: Serializer, T: Serialize>(
        pairs: &[(String, T)],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut table = BTreeMap::<&str, Vec<&T>>::new();
        pairs.iter().for_each(|(key, value)| table.entry(key).or_default().push(value));
        table.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        deserializer: D,
    ) -> Result<Vec<(String, T)>, D::Error> {
        let table = BTreeMap::<String, Values<T>>::deserialize(deserializer)?.into_iter();
        Ok(table
            .flat_map(|(key, values)| values.0.into_iter().map(move |value| (key.clone(), value)))
            .collect())
    }
}
