//! Labels given as a column for each class.

use anyhow::Result;
use endolake_frames::classes::{BINARY_NORMAL, KVASIR, same_class};
use endolake_frames::{Check, Code, Dictionary, DictionaryBuilder};
use endolake_io::text;
use itertools::Itertools;

use super::class_names::parse_flag;
use super::label_cells::Ignored;
use super::roles::{Role, Roles};
use crate::formats::{Cells, Purpose, Table};

/// `None` when the table has no such columns. With `are_sets` a row may have any number of classes, and is normal with none.
pub fn read(
    table: &mut Table,
    roles: &mut Roles,
    purpose: Purpose,
    are_sets: bool,
    ignored: Ignored,
) -> Result<Option<Dictionary<Vec<String>>>> {
    let is_no_index = |column: &usize| text::simplified(&table.headers[*column]) != "index";
    let is_chosen = roles.has(Role::Class);
    let candidates: Vec<usize> = if is_chosen {
        roles.all(Role::Class).collect()
    } else {
        roles.others().filter(is_no_index).collect()
    };
    let mut columns: Vec<Flags> =
        candidates.into_iter().map(|column| Flags::read(table, column, ignored)).collect();
    columns.retain(|flags| is_chosen || flags.is_mostly_flags());
    if columns.is_empty() {
        return Ok(None);
    }
    if !is_chosen && !are_sets {
        let mut ones = vec![0; table.len()];
        for flags in &columns {
            ones.iter_mut().zip(&flags.is_set).for_each(|(ones, is_set)| *ones += usize::from(*is_set));
        }
        let single = ones.iter().filter(|ones| **ones == 1).count();
        let is_extra = |flags: &Flags| {
            ones.iter().zip(&flags.is_set).all(|(ones, is_set)| ones - usize::from(*is_set) == 1)
        };
        let mut is_clear = single == table.len();
        let is_finding =
            |flags: &Flags| KVASIR.iter().any(|(class, _)| same_class(class, &table.headers[flags.column]));
        let extra = columns.iter().position(|flags| is_extra(flags) && !is_finding(flags));
        if let Some(extra) = extra.filter(|_| !is_clear && columns.len() > 2) {
            let header = &table.headers[columns.remove(extra).column];
            let (name, flag) = (&table.origin.name, text::shell_word(header));
            let seen =
                format!("{name}: `{header}` is not taken for a class, since each row has one of the others");
            let advice = format!(
                "give --attribute {flag} if it is none, or else name each class with --column class=NAME, \
                 or the lesions with --lesion"
            );
            table.checks.push(Check::block(Code::Columns, seen, advice));
            is_clear = true;
        }
        if columns.len() < 2 || (!is_clear && purpose == Purpose::Metadata && single * 10 < table.len() * 9) {
            return Ok(None);
        }
        if !is_clear {
            let classes = text::list(columns.iter().map(|flags| &table.headers[flags.column]));
            let name = &table.origin.name;
            let seen = format!(
                "{name}: the classes are taken to be {classes}, though some rows have none or several"
            );
            let advice = "name the labels with --column label=NAME, or each class with --column class=NAME. \
                          Under --lesion or --multi-label, a row with none is normal";
            // With no known class among them, they may be one label and other flags.
            let check = if columns.iter().any(is_finding) { Check::block } else { Check::refusal };
            table.checks.push(check(Code::Columns, seen, advice));
        }
    }
    for flags in &columns {
        let is_bad = |row| flags.bad_rows.binary_search(&row).is_ok();
        table.check_cells(
            flags.column,
            is_bad,
            "is not 0 or 1, as a one-hot label must be; --ignore names a value that means no label",
        )?;
    }

    let mut labels = DictionaryBuilder::<Vec<String>>::default();
    for row in 0..table.len() {
        let marked = columns.iter().filter(|flags| flags.is_set[row]);
        let mut classes: Vec<String> = marked.map(|flags| table.headers[flags.column].clone()).collect();
        if columns.iter().any(|flags| flags.ignored_rows.binary_search(&row).is_ok()) {
            classes.push(ignored.0[0].clone());
        }
        let is_filled = || columns.iter().any(|flags| !table.columns[flags.column].text(row).is_empty());
        if classes.is_empty() && are_sets && is_filled() {
            classes.push(BINARY_NORMAL.to_owned());
        }
        labels.push(Some(&classes).filter(|classes| !classes.is_empty()));
    }
    columns.iter().for_each(|flags| roles.set(flags.column, Role::Class));
    Ok(Some(labels.finish()))
}

struct Flags {
    column: usize,
    is_set: Vec<bool>,
    /// The count of cells that hold a flag.
    valid: usize,
    bad_rows: Vec<usize>,
    ignored_rows: Vec<usize>,
}

impl Flags {
    /// A column with a stray value still counts, so that the value is reported.
    fn is_mostly_flags(&self) -> bool {
        let strays = self.bad_rows.len();
        strays < self.valid && strays <= (self.valid / 10).max(1)
    }

    fn read(table: &Table, column: usize, ignored: Ignored) -> Self {
        let cells = table.columns[column].dictionary();
        let values: Vec<Option<bool>> = cells.values().iter().map(|value| parse_flag(value)).collect();
        let flags = || cells.codes().iter().map(|code| values.get(*code as usize));
        let is_ignored: Vec<bool> = cells.values().iter().map(|value| ignored.has(value)).collect();
        let (ignored_rows, bad_rows) = flags()
            .positions(|flag| flag == Some(&None))
            .partition(|row| is_ignored[cells.codes()[*row] as usize]);
        Self {
            column,
            is_set: flags().map(|flag| flag == Some(&Some(true))).collect(),
            valid: flags().filter(|flag| matches!(flag, Some(Some(_)))).count(),
            bad_rows,
            ignored_rows,
        }
    }
}
