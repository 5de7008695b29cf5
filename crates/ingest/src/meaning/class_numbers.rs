//! Lets the number of a class stand for its name. Python counts classes from 0, and R and MATLAB from 1.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_io::text::{self, simplified};

use super::class_names::{ClassNames, identity, parse_flag};
use super::label_cells::{Ignored, label_sets};
use super::roles::Role;
use super::scores::class_columns::Family;
use super::source::Source;
use crate::formats::{Cells, parse_number};

/// `classes` are in the order of their numbers, and may be none.
pub fn name(
    sources: &mut [&mut Source],
    classes: &[String],
    names: &mut ClassNames,
    is_multi_label: bool,
) -> Result<()> {
    for Source { roles, table, .. } in sources.iter_mut().map(|source| &mut **source) {
        let Some(column) = roles.get(Role::Label) else { continue };
        let cells = &mut table.columns[column];
        if !classes.is_empty() && simplified(&table.headers[column]) == "islesion" {
            let as_word =
                |cell: &String| Some(parse_flag(cell).map_or(cell.clone(), |flag| flag.to_string()));
            *cells = Arc::new(cells.dictionary().map(as_word).array().clone());
        } else if classes.is_empty() && names.roles.lesion.is_empty() && cells.holds_lists() {
            let labels = label_sets(&cells.dictionary(), &table.class_names).values().concat();
            let has = |class: &str| labels.iter().any(|other| other == class);
            ensure!(
                !has("0") || !(has(BINARY_NORMAL) || (is_multi_label && names.roles.normal.is_empty())),
                "{}: the labels are sets of numbered classes, of which `0` may be a lesion like any other; \
                 name them in order with --classes A,B,...",
                table.origin.name
            );
        }
    }
    if classes.is_empty() || classes.iter().any(|class| parse_number(class).is_some()) {
        return Ok(());
    }
    let (mut numbers, mut families, ignored) = (BTreeSet::new(), Vec::new(), names.ignored());
    for Source { roles, table, .. } in sources.iter().map(|source| &**source) {
        let columns = [roles.get(Role::Label), roles.prediction(&table.headers)].into_iter().flatten();
        let cells =
            columns.flat_map(|column| label_sets(&table.columns[column].dictionary(), &[]).values().concat());
        let spellings = cells
            .chain(table.headers.clone())
            .filter(|cell| !Ignored(&ignored).has(cell) && names.meaning(cell) == cell);
        numbers.extend(spellings.filter_map(|cell| identity(&cell).parse::<usize>().ok()));
        let number = |(column, class): (usize, String)| {
            Some((class.parse::<usize>().ok()?, table.headers[column].clone()))
        };
        let family: BTreeMap<_, _> =
            Family::find(table, roles, false).columns.into_iter().filter_map(number).collect();
        families.extend(
            [0, 1]
                .into_iter()
                .find(|first| family.keys().copied().eq(*first..first + classes.len()))
                .zip(Some(family)),
        );
    }
    let (count, highest) = (classes.len(), numbers.last().copied().unwrap_or(0));
    let first = match (numbers.contains(&0), families.first().map(|(first, _)| *first)) {
        (true, _) if highest < count => 0,
        (false, _) if highest == count => 1,
        (false, Some(first)) if highest < count => first,
        (false, None) if highest < count && numbers.len() < 2 => 0,
        _ => bail!(
            "the classes' numbers are {}, which does not show whether the {count} of --classes count from 0 or from 1; \
             name each as in --synonym 1=CLASS, or leave one out with --ignore",
            text::list(numbers.iter().map(usize::to_string))
        ),
    };
    // Columns such as `prob_1` may count in another way than the labels.
    for (_, family) in families.iter().filter(|(own, _)| *own != first) {
        family.values().zip(classes).for_each(|(header, class)| names.add_synonym(header, class));
    }
    (first..).zip(classes).for_each(|(number, class)| names.add_synonym(&number.to_string(), class));
    Ok(())
}
