//! One of several equal shares of a dataset's units of work.

use std::str::FromStr;

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// An error belongs to every shard.
    pub(super) fn of<T>(self, units: impl Iterator<Item = Result<T>>) -> impl Iterator<Item = Result<T>> {
        let own = units.enumerate().filter(move |(at, unit)| unit.is_err() || at % self.count == self.index);
        own.map(|(_, unit)| unit)
    }
}

impl FromStr for Shard {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('/').map(|(index, count)| (index.parse(), count.parse())) {
            Some((Ok(index), Ok(count))) if index < count => Ok(Self { index, count }),
            _ => bail!("shards count from 0: three of them are 0/3, 1/3 and 2/3"),
        }
    }
}
