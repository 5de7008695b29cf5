//! Which columns of a table hold a box, and what their numbers mean. Only their names decide.

use anyhow::{Result, bail};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Float64Type;
use endolake_frames::{Check, Code, LARGEST_SHARE, Rectangle, SHARES, picture_size};
use endolake_io::text::{self, simplified};
use itertools::Itertools;
use serde_json::Value;

use super::class_names::{is_missing, parse_flag};
use crate::formats::{BadRows, BoxUnit, Cells, Table, lists};

/// The names of the column with a box's class, the most telling first.
pub const CLASS_NAMES: [&str; 8] =
    ["classname", "categoryname", "class", "category", "predictedclass", "categoryid", "classid", "cls"];
pub const IMAGE_NAMES: [&str; 4] = ["imageid", "imagename", "img", "file"];

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Left, top, right and bottom.
    Corners,
    /// Points in any order.
    Polygon,
    CornerAndSize,
    CentreAndSize,
    /// Four numbers whose names do not say which of those they are.
    Unnamed,
}

/// Names are simplified, and may all have the same one of [`PREFIXES`] before them. One name alone is that of a list.
const LAYOUTS: [(&str, Layout); 24] = [
    ("x1 y1 x2 y2 x3 y3 x4 y4", Layout::Polygon),
    ("x1 y1 x2 y2", Layout::Corners),
    ("xmin ymin xmax ymax", Layout::Corners),
    ("x0 y0 x1 y1", Layout::Corners),
    ("xtl ytl xbr ybr", Layout::Corners),
    ("left top right bottom", Layout::Corners),
    ("cx cy w h", Layout::CentreAndSize),
    ("xc yc w h", Layout::CentreAndSize),
    ("xcenter ycenter w h", Layout::CentreAndSize),
    ("xcentre ycentre w h", Layout::CentreAndSize),
    ("centerx centery w h", Layout::CentreAndSize),
    ("xmin ymin w h", Layout::CornerAndSize),
    ("x1 y1 w h", Layout::CornerAndSize),
    ("left top w h", Layout::CornerAndSize),
    ("x y w h", Layout::CornerAndSize),
    ("xyxy", Layout::Corners),
    ("xyxyn", Layout::Corners),
    ("cxcywh", Layout::CentreAndSize),
    ("ltwh", Layout::CornerAndSize),
    // Ultralytics means the centre by this, and COCO the corner.
    ("xywh", Layout::Unnamed),
    ("xywhn", Layout::Unnamed),
    ("bbox", Layout::Unnamed),
    ("box", Layout::Unnamed),
    ("bbox0 bbox1 bbox2 bbox3", Layout::Unnamed),
];
const PREFIXES: [&str; 9] = ["", "box", "bbox", "bb", "det", "pred", "predicted", "predbox", "predbbox"];
const SIZES: [&str; 5] =
    ["imagewidth imageheight", "imgwidth imgheight", "imgw imgh", "framewidth frameheight", "w h"];

pub struct BoxColumns {
    layout: Layout,
    coordinates: Vec<usize>,
    /// The picture's width and height.
    size: Vec<usize>,
    crowd: Option<usize>,
}

/// `header` is simplified.
fn is_named(header: &str, prefix: &str, name: &str) -> bool {
    header
        .strip_prefix(prefix)
        .is_some_and(|bare| bare == name || matches!((name, bare), ("w", "width") | ("h", "height")))
}

/// Whether a column of lists may hold a box.
pub fn is_list_name(header: &str) -> bool {
    let header = simplified(header);
    LAYOUTS.iter().cartesian_product(PREFIXES).any(|((name, _), prefix)| is_named(&header, prefix, name))
}

impl BoxColumns {
    /// Among the columns that are `free`.
    pub fn find(table: &Table, free: &[usize]) -> Option<Self> {
        let headers = table.headers.iter().map(|header| simplified(header)).collect_vec();
        let columns_named = |names: &str, among: &[usize]| {
            PREFIXES.iter().find_map(|prefix| {
                let find =
                    |name| among.iter().copied().find(|column| is_named(&headers[*column], prefix, name));
                names.split(' ').map(find).collect::<Option<Vec<usize>>>()
            })
        };
        let first_cell = |column: usize| {
            (0..table.columns[column].len())
                .map(move |row| table.columns[column].text(row))
                .find(|cell| !is_missing(cell))
        };
        let is_box = |cell: &str| {
            named_corners(cell).is_some() || lists::items(cell).is_some_and(|items| items.len() == 4)
        };
        let (coordinates, layout) = LAYOUTS.iter().find_map(|(names, layout)| {
            let columns = columns_named(names, free)?;
            (columns.len() > 1 || first_cell(columns[0]).is_some_and(|cell| is_box(&cell)))
                .then_some((columns, *layout))
        })?;
        let has = |name: &str| headers.iter().any(|header| header == name);
        let layout = match layout {
            Layout::Unnamed
                if first_cell(coordinates[0]).is_some_and(|cell| named_corners(&cell).is_some()) =>
            {
                Layout::Corners
            }
            Layout::Unnamed if has("bbox") && has("categoryid") => Layout::CornerAndSize,
            // Roboflow's `x` and `y` are a box's centre.
            Layout::CornerAndSize if has("x") && has("detectionid") => Layout::CentreAndSize,
            layout => layout,
        };
        let others = free.iter().copied().filter(|column| !coordinates.contains(column)).collect_vec();
        let size = SIZES.iter().find_map(|names| columns_named(names, &others)).unwrap_or_default();
        Some(Self {
            layout,
            coordinates,
            size,
            crowd: columns_named("iscrowd", &others).map(|columns| columns[0]),
        })
    }

    pub fn is_ambiguous(&self) -> bool {
        self.layout == Layout::Unnamed
    }

    /// Whether other columns hold a box in the same way. One of the two may then be the truth.
    pub fn has_twin(&self, table: &Table, others: &[usize]) -> bool {
        let others = others.iter().copied().filter(|column| !self.coordinates.contains(column)).collect_vec();
        Self::find(table, &others).is_some_and(|twin| twin.layout == self.layout)
    }

    pub fn all(&self) -> Vec<usize> {
        self.coordinates.iter().chain(&self.size).chain(&self.crowd).copied().collect()
    }

    pub fn has_box(&self, table: &Table, row: usize) -> bool {
        let is_filled = |column: &usize| {
            let cells = &table.columns[*column];
            match cells.as_primitive_opt::<Float64Type>() {
                Some(numbers) => numbers.is_valid(row) && !numbers.value(row).is_nan(),
                None => !is_missing(&cells.text(row)) && cells.text(row) != "[]",
            }
        };
        self.coordinates.iter().any(is_filled)
    }

    pub fn is_crowd(&self, table: &Table, row: usize) -> bool {
        self.crowd.is_some_and(|column| parse_flag(&table.columns[column].text(row)) == Some(true))
    }

    /// A row may have no box. `image` is the column of paths, for messages.
    pub fn read(&self, table: &mut Table, image: Option<usize>) -> Result<Vec<Option<Rectangle>>> {
        let names = text::list(self.coordinates.iter().map(|column| &table.headers[*column]));
        if self.is_ambiguous() {
            bail!(
                "{}: {names} may be `x1,y1,x2,y2` or `x,y,w,h`. Name the columns so, or name a list `xyxy`, `ltwh` or \
                 `cxcywh`; or give --attribute NAME if it is no box",
                table.origin.name
            );
        }
        let numbers = self.numbers(table)?;
        let sides_of = |row: usize| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|place| numbers[place][row]);
            match self.layout {
                Layout::Corners | Layout::Unnamed => Some([a, b, c, d]),
                Layout::CornerAndSize => Some([a, b, a + c, b + d]),
                Layout::CentreAndSize => Some([a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0]),
                Layout::Polygon => {
                    let points = numbers.as_chunks().0.iter().map(|[x, y]| [x[row], y[row]]);
                    Rectangle::around(points, None).map(|around| around.sides)
                }
            }
        };
        let size = self.size.iter().map(|column| table.columns[*column].numbers()).collect_vec();
        let is_in_shares = self.are_shares(table, &numbers)?;
        let rectangle = |row: usize| {
            let [width, height] = [0, 1].map(|side| size.get(side).map(|column| column[row]));
            let picture = if is_in_shares { Some(SHARES) } else { picture_size(width, height) };
            Some(Rectangle { sides: sides_of(row).filter(|_| !numbers[0][row].is_nan())?, picture })
        };
        let rectangles = (0..table.len()).map(rectangle).collect_vec();
        let is_reversed = |own: &Option<Rectangle>| {
            own.is_some_and(|Rectangle { sides, .. }| sides[2] < sides[0] || sides[3] < sides[1])
        };
        let rows = rectangles.iter().positions(is_reversed).collect_vec();
        if let Some(&first) = rows.first() {
            let of_image = image
                .map(|column| format!(" of `{}`", table.columns[column].text(first)))
                .unwrap_or_default();
            let message = format!(
                "{}: the corners of the box{of_image} are in the wrong order, or its width or height is negative ({names} are {}). \
                 Left and top come first; for a width and a height, name the columns `x`, `y`, `w` and `h`",
                table.origin.describe(first),
                numbers.iter().map(|column| column[first]).join(", ")
            );
            // Where many are reversed, the columns are misnamed, and the other rows are misread too.
            return Err(BadRows { rows, message }.if_few_of(table));
        }
        Ok(rectangles)
    }

    /// A column for each coordinate, with NaN on the rows that have no box.
    fn numbers(&self, table: &Table) -> Result<Vec<ScalarBuffer<f64>>> {
        let numbers = match self.coordinates[..] {
            [list] => {
                let (cells, mut columns) = (&table.columns[list], vec![Vec::new(); 4]);
                for row in 0..table.len() {
                    let items = cells.vector(row).and_then(|items| items.try_into().ok());
                    let items = items.or_else(|| named_corners(&cells.text(row))).unwrap_or([f64::NAN; 4]);
                    columns.iter_mut().zip(items).for_each(|(column, item)| column.push(item));
                }
                columns.into_iter().map(Into::into).collect()
            }
            _ => self.coordinates.iter().map(|column| shared_numbers(&table.columns[*column])).collect_vec(),
        };
        let problem = match self.coordinates.len() {
            1 => "is not a box; give its four numbers or none",
            _ => "is not a coordinate; give all of a box's corners or none",
        };
        for (column, numbers) in self.coordinates.iter().cycle().zip(&numbers) {
            table.check_cells(
                *column,
                |row| !numbers[row].is_finite() && self.has_box(table, row),
                problem,
            )?;
        }
        Ok(numbers)
    }

    /// Where the format does not say, small numbers that are not all whole are shares.
    fn are_shares(&self, table: &mut Table, numbers: &[ScalarBuffer<f64>]) -> Result<bool> {
        let all = || numbers.iter().flatten().filter(|number| number.is_finite());
        let are_small = all().all(|number| number.abs() <= LARGEST_SHARE);
        let look_like_shares = are_small && all().any(|number| number.fract() != 0.0);
        match table.declared.box_unit {
            None if simplified(&table.headers[self.coordinates[0]]).ends_with("xyxyn") => {
                let is_large = |row: usize| numbers.iter().any(|column| column[row].abs() > LARGEST_SHARE);
                table.check_cells(
                    self.coordinates[0],
                    is_large,
                    "looks like pixels, and `xyxyn` holds shares of the picture",
                )?;
                Ok(true)
            }
            None => Ok(look_like_shares),
            Some(BoxUnit::Shares) => Ok(true),
            Some(BoxUnit::Pixels) => {
                if look_like_shares && self.size.is_empty() {
                    let seen = format!(
                        "{}: the boxes look like shares of the picture, and its format has pixels",
                        table.origin.name
                    );
                    table.checks.push(Check::block(
                        Code::Columns,
                        seen,
                        "multiply them by the picture's width and height",
                    ));
                }
                Ok(false)
            }
        }
    }
}

/// A copy of millions of boxes would add a third to the peak memory.
fn shared_numbers(column: &ArrayRef) -> ScalarBuffer<f64> {
    let whole = column.as_primitive_opt::<Float64Type>().filter(|numbers| numbers.null_count() == 0);
    whole.map_or_else(|| column.numbers().into(), |numbers| numbers.values().clone())
}

/// As Ultralytics' tables have a box: `{'x1': 10.5, 'y1': …}`.
fn named_corners(cell: &str) -> Option<[f64; 4]> {
    let corners: Value =
        serde_json::from_str(&cell.starts_with('{').then(|| cell.replace('\'', "\""))?).ok()?;
    let [left, top, right, bottom] = ["x1", "y1", "x2", "y2"].map(|name| corners[name].as_f64());
    Some([left?, top?, right?, bottom?]).filter(|_| corners["x3"].is_null())
}
