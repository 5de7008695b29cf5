//! Columns that look like a detector's box, in a table that is read as a classifier's.

use endolake_frames::{Check, Code};
use endolake_io::text;
use itertools::Itertools;

use crate::formats::Table;
use crate::meaning::roles::{Role, Roles};

const COORDINATES: &str =
    "x y w h x0 y0 x1 y1 x2 y2 xmin ymin xmax ymax cx cy left top right bottom width height";

/// For predictions whose labels have boxes.
pub fn check_unread_boxes(table: &Table, roles: &Roles) -> Option<Check> {
    let is_coordinate = |column: &usize| {
        let name = table.headers[*column].to_lowercase();
        name.split(|letter: char| !letter.is_alphanumeric())
            .any(|word| COORDINATES.split(' ').contains(&word))
    };
    // Beside a label, whole boxes are the true ones.
    let boxes = roles.boxes(table).filter(|_| !roles.has(Role::Label)).map(|columns| columns.all());
    let left_over =
        Some(roles.others().filter(is_coordinate).collect_vec()).filter(|columns| columns.len() >= 3);
    let columns =
        boxes.or(left_over).filter(|_| !roles.all(Role::Attribute).any(|column| is_coordinate(&column)))?;
    let seen = format!(
        "{}: {} look like a box, and the scores are judged wherever it lies",
        table.origin.name,
        text::list(columns.iter().map(|column| &table.headers[*column]))
    );
    let advice = format!(
        "name the columns `x1,y1,x2,y2` or `x,y,w,h`, and give no score to a row with no box; or give --attribute {}",
        text::shell_word(&table.headers[columns[0]])
    );
    Some(Check::block(Code::Columns, seen, advice))
}
