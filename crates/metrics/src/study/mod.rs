//! What is to be judged, and how. It follows from the settings and from the overview, and is the same for every part.

mod bins;
mod classes;
mod clusters;
mod grouping;
mod plan;
mod problem;

pub use self::bins::Bins;
pub use self::classes::{ClassesByRole, Finding, findings, present_classes};
pub use self::clusters::Clusters;
pub use self::grouping::{
    BY_CLASS, BY_CONTEXT, BY_FINDING, BY_LENGTH, BY_OOD, CROSS, Column, GroupedColumn, Grouping,
    check_value_count, column_named, join_values, split_values, with_class_for_finding,
};
pub use self::plan::{Study, Wanted};
pub use self::problem::{NO_SCORE_FOR_CLASS, Problem};
