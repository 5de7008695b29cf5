//! The middle floor: which column has which role, what its cells say, and what is left unexplained. Nothing here opens a file.

pub mod box_classes;
pub mod box_columns;
pub mod class_names;
pub mod class_numbers;
pub mod clock;
pub mod folder_doubt;
pub mod frame_table;
pub mod headers;
pub mod keys;
pub mod label_cells;
pub mod leftovers;
pub mod one_hot;
pub mod pairs;
pub mod readers;
pub mod roles;
pub mod scores;
pub mod source;
pub mod times;
pub mod tracks;
pub mod true_boxes;
pub mod videos;
