//! A model's classes: those that the user gives, held against those that its files name.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use endolake_frames::classes::{identity, is_among, position, same_class};
use endolake_io::text;
use endolake_nn::import::Labels;

const ADVICE: &str = "name each output, in order, with `classes`";

/// Those that are `given`, or else those that are `named`. There are none if nobody names any.
pub fn classes_of(given: &[String], named: Result<Labels>, outputs: usize) -> Result<Vec<String>> {
    if outputs == 0 {
        ensure!(given.is_empty(), "it has no head, so it has no `classes`: train a head on it");
        return Ok(Vec::new());
    }
    if !given.is_empty() {
        // Names that cannot be read are an error only for those who give none.
        named.map_or(Ok(()), |named| check_order(given, &named, outputs))?;
        return Ok(given.to_vec());
    }
    let named = named.context(ADVICE)?;
    ensure!(
        named.0.is_empty() || names_each(&named, outputs),
        "it has {}, counted from 0, but its files name {}: {ADVICE}",
        text::count(outputs, "output"),
        text::list(named.0.iter().map(|(index, name)| format!("{index}: {name}")))
    );
    // ImageNet has a crane that flies and one that lifts.
    let mut seen = BTreeSet::new();
    let distinct = |(index, name): (usize, String)| {
        if seen.insert(identity(&name)) { name } else { format!("{name} {index}") }
    };
    Ok(named.0.into_iter().map(distinct).collect())
}

/// A lone logit may have a name for either sign.
pub fn names_each(named: &Labels, outputs: usize) -> bool {
    named.0.keys().copied().eq(0..outputs) || (outputs == 1 && named.0.keys().copied().eq(0..2))
}

/// A class may get a new name, but not the place of another.
pub fn check_order(given: &[String], named: &Labels, outputs: usize) -> Result<()> {
    let names: Vec<_> = named.0.values().cloned().collect();
    let is_in_order = if names_each(named, outputs) {
        // The names of a lone logit end with its own, so both lists are read from their ends.
        let mut pairs = given.iter().rev().zip(names.iter().rev());
        pairs.all(|(class, name)| same_class(class, name) || !is_among(class, &names))
    } else {
        given.iter().filter_map(|class| position(class, &names)).is_sorted()
    };
    ensure!(
        is_in_order,
        "`classes` are in another order than in the model's files, which have {}",
        text::list(&names)
    );
    Ok(())
}
