//! Names the classes of boxes, which detectors and YOLO's files give as numbers. Among other labels, 0 would mean normal.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use endolake_frames::classes::BINARY_LESION;
use endolake_io::text;

use super::class_names::{ClassNames, identity, is_missing, parse_flag};
use super::label_cells::label_sets;
use super::roles::Role;
use super::source::Source;
use crate::formats::{Cells, parse_integer};

/// A table of boxes, with its column of classes.
struct Classes<'a> {
    source: &'a mut Source,
    column: usize,
    numbers: BTreeSet<i64>,
    /// The classes that some box has, where the table is of labels.
    of_true_boxes: BTreeSet<String>,
    /// Whether a row with no box has a number, as a normal frame may.
    numbers_other_rows: bool,
}

/// `given` are the user's names, in the order of their numbers. The sources' columns get names in place of numbers.
pub fn name<'a>(
    sources: impl Iterator<Item = &'a mut Source>,
    given: &[String],
    names: &ClassNames,
) -> Result<()> {
    let mut all: Vec<Classes> = sources.filter_map(Classes::of).collect();
    // COCO's categories may count in another way than YOLO's classes, so neither names the other's.
    let mut declared = [HashMap::new(), HashMap::new()];
    for Classes { source, .. } in &all {
        let own = &source.table.declared;
        declared[usize::from(own.numbers_classes)].extend(own.class_of_number.clone());
    }
    let numbers: BTreeSet<i64> = all.iter().flat_map(|classes| &classes.numbers).copied().collect();
    let named: BTreeSet<String> = all
        .iter()
        .flat_map(|classes| classes.of_true_boxes.clone())
        .filter(|class| parse_integer(class).is_none())
        .collect();
    let counts_from_zero = all.iter().any(|classes| classes.source.table.declared.numbers_classes);
    let may_stay_unnamed = !all.iter().any(|classes| classes.numbers_other_rows);
    for Classes { source: Source { table, .. }, column, numbers: own, .. } in &mut all {
        let declared = match &table.declared {
            own if !own.class_of_number.is_empty() => &own.class_of_number,
            own if own.numbers_classes || declared[0].is_empty() => &declared[1],
            _ => &declared[0],
        };
        let name_of = |&number: &i64| {
            let spelling = number.to_string();
            let name = match () {
                _ if names.meaning(&spelling) != spelling => Some(names.meaning(&spelling).to_owned()),
                _ if !given.is_empty() => {
                    let place = number - first_number(&numbers, given.len(), counts_from_zero)?;
                    usize::try_from(place).ok().and_then(|place| given.get(place)).cloned()
                }
                _ if !declared.is_empty() => declared.get(&spelling).filter(|name| !name.is_empty()).cloned(),
                _ => without_a_list(number, &numbers, &named).filter(|_| may_stay_unnamed),
            };
            let known = if given.is_empty() {
                declared.values().chain(&named).collect()
            } else {
                BTreeSet::from_iter(given)
            };
            let known = if known.is_empty() {
                String::new()
            } else {
                format!(" The names are {}.", text::list(known))
            };
            let name = name.with_context(|| {
                format!(
                    "{}: the class number {number} has no name.{known} Name every class in order with --classes A,B,..., \
                     or this one with --synonym {number}=CLASS; a detector that tells no classes apart has --classes {BINARY_LESION}",
                    table.origin.name
                )
            })?;
            Ok((number, name))
        };
        let by_number = own.iter().map(name_of).collect::<Result<HashMap<_, _>>>()?;
        if !by_number.is_empty() {
            let renamed = |cell: &String| {
                parse_integer(cell).and_then(|number| by_number.get(&number)).or(Some(cell)).cloned()
            };
            table.columns[*column] =
                Arc::new(table.columns[*column].dictionary().map(renamed).array().clone());
        }
    }
    Ok(())
}

impl<'a> Classes<'a> {
    fn of(source: &'a mut Source) -> Option<Self> {
        let Source { roles, table, .. } = &*source;
        let (boxes, column) = (roles.boxes(table)?, roles.get(Role::Prediction).or(roles.get(Role::Label))?);
        let (cells, is_of_labels) = (table.columns[column].dictionary(), !roles.has(Role::Prediction));
        let (mut boxed, mut unboxed) = (BTreeSet::new(), BTreeSet::new());
        for (row, code) in cells.codes().iter().enumerate().filter(|_| is_of_labels) {
            if boxes.has_box(table, row) { &mut boxed } else { &mut unboxed }.insert(*code);
        }
        let texts =
            |codes: &BTreeSet<u32>| Vec::from_iter(codes.iter().filter_map(|code| cells.value(*code)));
        let are_flags = is_of_labels
            && !table.declared.numbers_classes
            && texts(&boxed).iter().all(|cell| parse_flag(cell) == Some(true))
            && texts(&unboxed).iter().any(|cell| parse_flag(cell) == Some(false))
            && cells.values().iter().all(|cell| parse_flag(cell).is_some() || is_missing(cell));
        if are_flags {
            return None;
        }
        let sets = label_sets(&texts(&boxed).into_iter().map(Some).collect(), &[]);
        Some(Self {
            numbers: cells.values().iter().filter_map(|cell| parse_integer(cell)).collect(),
            of_true_boxes: sets.values().into_iter().flatten().collect(),
            numbers_other_rows: texts(&unboxed).iter().any(|cell| parse_integer(cell).is_some()),
            column,
            source,
        })
    }
}

/// YOLO counts classes from 0, and torchvision from 1.
fn first_number(numbers: &BTreeSet<i64>, classes: usize, counts_from_zero: bool) -> Result<i64> {
    match numbers.last() {
        _ if counts_from_zero || numbers.contains(&0) => Ok(0),
        Some(&highest) if highest >= classes as i64 => Ok(1),
        _ => bail!(
            "the boxes' classes are {}, which does not show whether the {classes} of --classes count from 0 or from 1; \
             name each as in --synonym 1=CLASS",
            text::list(numbers.iter().map(i64::to_string))
        ),
    }
}

/// A name for a number that no list explains, where it cannot be mistaken. `named` are the classes of the true boxes.
fn without_a_list(number: i64, numbers: &BTreeSet<i64>, named: &BTreeSet<String>) -> Option<String> {
    let is_numbered =
        |class: &String| identity(class).strip_prefix("class ").and_then(parse_integer).is_some();
    if numbers.len() == 1 && number <= 1 && named.len() <= 1 {
        Some(named.first().map_or(BINARY_LESION, String::as_str).to_owned())
    } else {
        named.iter().all(is_numbered).then(|| format!("class {number}"))
    }
}
