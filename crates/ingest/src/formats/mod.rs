//! The lowest floor: bytes to a [`Table`], one file a format. Nothing here knows what a column means.

mod bad_rows;
mod box_rows;
mod builder;
mod cells;
mod coco;
mod coco_results;
mod cvat;
mod delimited;
mod events;
mod file;
mod folder;
mod json;
mod label_studio;
pub mod large;
pub mod lists;
mod marks;
mod numpy;
mod pandas;
mod parquet;
mod paths;
mod picture_files;
mod quotes;
mod rows;
mod shapes;
mod table;
mod voc;
mod wanted;
mod workbook;
mod yolo;

pub use self::bad_rows::{BadRows, OnBadRow};
pub use self::cells::{Cells, NO_INTEGER, parse_integer, parse_number, unguarded};
pub use self::file::read;
pub use self::folder::{has_yolo_labels, is_of_roboflow};
pub use self::paths::{stem, trailing_number, without_video_extension};
pub use self::table::{BoxUnit, Declared, ODD_INDEX, Origin, Table, VideoLength};
pub use self::wanted::{Purpose, Suitability, Vocabulary, Wanted};
