//! What a table's columns are for, found by their names.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use endolake_io::text::{self, simplified};

use super::box_columns::{self, BoxColumns, CLASS_NAMES, IMAGE_NAMES};
use crate::formats::{Cells, OnBadRow, Purpose, Suitability, Table, Vocabulary, Wanted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Video,
    Frame,
    Path,
    Label,
    Score,
    /// One of the columns that stand for a class each. They have no usual names.
    Class,
    /// The class that a model chose. Its usual name counts only in a table with no scores.
    Prediction,
    LesionId,
    /// An object that a tool followed through a video.
    Track,
    /// Who gave the label. `readers` knows its usual names.
    Reader,
    Patient,
    Split,
    Unknown,
    OodScore,
    StartFrame,
    EndFrame,
    /// Their usual names count only in a table with no frame numbers or paths.
    StartTime,
    EndTime,
    /// The user has said that it only groups frames.
    Attribute,
    /// Already read as something for which `--column` has no word, such as a box.
    Claimed(&'static str),
}

const BOX: &str = "box";

/// Whether predictions with a column of this name would have it taken for a key, a label or a score.
pub fn is_reserved_column(header: &str) -> bool {
    ColumnNames::default()
        .role_by_any_name(header)
        .is_some_and(|role| ![Role::LesionId, Role::Track].contains(&role))
}

/// Each role, what `--column` calls it, and its usual column names.
const ROLES: [(Role, &str, &[&str]); 18] = [
    (Role::Video, "video", &["video_id", "video"]),
    (Role::Frame, "frame", &["frame_number", "frame", "frame_index", "frame_idx"]),
    (Role::Path, "path", &["filename", "image_path", "path", "image"]),
    (Role::Label, "label", &["label", "finding_class", "is_lesion", "y_true", "target"]),
    (Role::Score, "score", &["p_lesion", "probability", "prob", "score", "y_score", "logit"]),
    (Role::Class, "class", &[]),
    (Role::Prediction, "prediction", &[]),
    (Role::LesionId, "lesion_id", &["lesion_id"]),
    (Role::Track, "track", &["track_id"]),
    (Role::Reader, "reader", &[]),
    (Role::Patient, "patient", &["patient_id", "patient"]),
    (Role::Split, "split", &["split", "fold"]),
    (Role::Unknown, "unknown", &["is_ood"]),
    (Role::OodScore, "ood_score", &["ood_score"]),
    (Role::StartFrame, "start_frame", &["start_frame"]),
    (Role::EndFrame, "end_frame", &["end_frame"]),
    (Role::StartTime, "start_time", &[]),
    (Role::EndTime, "end_time", &[]),
];

/// What training code calls a whole array, simplified. These count for NumPy's arrays, and for cells that hold lists.
const PLURALS: [(Role, &[&str]); 5] = [
    (Role::Video, &["videoids", "videos", "videoname", "videonames"]),
    (Role::Frame, &["frames", "framenums", "framenumbers", "frameids", "frameindices", "frameidxs"]),
    (Role::Path, &["paths", "filenames", "imagepaths", "files"]),
    (Role::Label, &["labels", "targets", "labelids", "gt"]),
    (
        Role::Score,
        &[
            "probs",
            "probabilities",
            "scores",
            "yprob",
            "yproba",
            "logits",
            "outputs",
            "ypred",
            "preds",
            "predictions",
        ],
    ),
];

/// The usual names, and those that the user gave instead.
#[derive(Default)]
pub struct ColumnNames {
    chosen: Vec<(Role, String)>,
    /// That of the tables being read.
    purpose: Cell<Option<Purpose>>,
    found: RefCell<BTreeSet<String>>,
    seen: RefCell<BTreeSet<String>>,
}

/// The role of each column of a table.
#[derive(Clone)]
pub struct Roles(Vec<Option<Role>>);

impl Role {
    /// What `--column` calls it, if anything.
    pub fn word(self) -> Option<&'static str> {
        ROLES.iter().find(|(role, ..)| *role == self).map(|(_, word, _)| *word)
    }
}

impl ColumnNames {
    pub fn new(chosen: &[(String, String)], attributes: &[String]) -> Result<Self> {
        let mut names = Self::default();
        names.chosen.extend(attributes.iter().map(|name| (Role::Attribute, name.clone())));
        for (role, name) in chosen {
            let Some((role, ..)) = ROLES.iter().find(|(_, word, _)| role.trim().eq_ignore_ascii_case(word))
            else {
                bail!(
                    "`{role}` is not a role of a column. {}",
                    text::suggest(role, ROLES.map(|(_, word, _)| word))
                );
            };
            names.chosen.push((*role, name.to_owned()));
        }
        Ok(names)
    }

    /// From now on the tables have this purpose.
    pub fn wanted(&self, purpose: Purpose) -> Wanted<'_> {
        self.purpose.set(Some(purpose));
        Wanted { purpose, names: self, sheet: None, header: &[], encoding: None, on_bad_row: OnBadRow::Fail }
    }

    fn is_for(&self, purpose: Purpose) -> bool {
        self.purpose.get() == Some(purpose)
    }

    pub fn is_chosen(&self, role: Role) -> bool {
        self.chosen.iter().any(|(other, _)| *other == role)
    }

    /// Of two roles for one name, the score is the predictions' and the other the labels'.
    fn chosen_for(&self, header: &str) -> Option<&(Role, String)> {
        let header = simplified(header);
        let named = self.chosen.iter().filter(|(_, name)| simplified(name) == header);
        let possible = named.filter(|(role, _)| *role != Role::Score || !self.is_for(Purpose::Labels));
        possible.min_by_key(|(role, _)| (*role != Role::Score, *role == Role::Attribute))
    }

    /// A role that the user has given to one of the headers is taken from those with its usual names.
    pub fn roles(&self, headers: &[impl AsRef<str>]) -> Vec<Option<Role>> {
        let chosen: Vec<Option<Role>> =
            headers.iter().map(|header| self.chosen_for(header.as_ref()).map(|(role, _)| *role)).collect();
        let usual = |header: &str| {
            let header = simplified(header);
            let is_spelled = |name: &&str| name.chars().filter(|letter| *letter != '_').eq(header.chars());
            let (role, ..) = ROLES.iter().find(|(_, _, names)| names.iter().any(is_spelled))?;
            let is_foreign = *role == Role::Track && self.is_for(Purpose::Predictions);
            (!chosen.contains(&Some(*role)) && !is_foreign).then_some(*role)
        };
        headers.iter().zip(&chosen).map(|(header, role)| role.or_else(|| usual(header.as_ref()))).collect()
    }

    fn role_by_any_name(&self, header: &str) -> Option<Role> {
        let name = simplified(header);
        let plural = PLURALS.iter().find(|(_, names)| names.contains(&name.as_str())).map(|(role, _)| *role);
        self.roles(&[header])[0].or(plural).or((name == "prediction").then_some(Role::Prediction))
    }

    pub fn assign(&self, table: &Table) -> Result<Roles> {
        let mut roles = Roles(self.roles(&table.headers));
        for role in [Role::Video, Role::Frame, Role::Path, Role::Label] {
            let is_read_as_lists =
                |column: &usize| role == Role::Label && table.columns[*column].holds_lists();
            let plural = roles
                .plurals(role, &table.headers)
                .find(|column| table.is_of_arrays || is_read_as_lists(column));
            if let Some(column) = plural.filter(|_| !roles.has(role)) {
                roles.set(column, role);
            }
        }
        let has_no_frames = !roles.has(Role::Path) && !roles.has(Role::Frame);
        if self.is_for(Purpose::Labels) || (self.is_for(Purpose::Metadata) && has_no_frames) {
            roles.fall_back(Role::Label, &["finding"], &table.headers);
        }
        // In endolake's own tables the stills come last, and have only this key.
        if roles.get(Role::Video).is_none_or(|column| table.columns[column].text(table.len() - 1).is_empty())
        {
            roles.fall_back(Role::Path, &["framekey"], &table.headers);
        }
        self.assign_to_boxes(&mut roles, table);
        self.settle_unused(&mut roles, &table.headers);
        for (role, word, _) in ROLES {
            let candidates: Vec<&String> = roles.all(role).map(|column| &table.headers[column]).collect();
            // Columns of labels that the user has all named are several readers'.
            let are_readers = role == Role::Label && self.is_chosen(role) && roles.has_key();
            if candidates.len() > 1 && role != Role::Class && !are_readers {
                bail!(
                    "{}: the columns {} could each be the {word}; remove all but one, or choose with --column {word}=NAME",
                    table.origin.name,
                    text::list(candidates)
                );
            }
        }
        let found = table.headers.iter().filter_map(|header| self.chosen_for(header));
        self.found.borrow_mut().extend(found.map(|(_, name)| simplified(name)));
        self.seen.borrow_mut().extend(table.headers.iter().cloned());
        Ok(roles)
    }

    /// A table of boxes has further names for its image and its class.
    fn assign_to_boxes(&self, roles: &mut Roles, table: &Table) {
        let Some(columns) = roles.boxes(table) else { return };
        if !columns.is_ambiguous() {
            roles.claim(&columns.all(), BOX);
        }
        if !roles.has(Role::Frame) {
            roles.fall_back(Role::Path, &IMAGE_NAMES, &table.headers);
        }
        if let Some(column) = roles
            .class_of_boxes(&table.headers)
            .filter(|_| !self.is_for(Purpose::Predictions) && !roles.has(Role::Label))
        {
            roles.set(column, Role::Label);
        }
    }

    /// A usual name must not hide that nothing reads its column.
    fn settle_unused(&self, roles: &mut Roles, headers: &[String]) {
        let mut unused = Vec::new();
        if !self.is_for(Purpose::Predictions) {
            unused.extend([Role::Score, Role::Unknown, Role::OodScore]);
        }
        match [Role::Frame, Role::StartFrame, Role::EndFrame].map(|role| roles.get(role)) {
            [Some(frame), None, Some(end)] if self.chosen_for(&headers[end]).is_some() => {
                roles.set(frame, Role::StartFrame);
            }
            [Some(_), None, Some(end)] => roles.0[end] = None,
            [Some(_), ..] => unused.extend([Role::StartFrame, Role::EndFrame]),
            _ => {}
        }
        let columns: Vec<usize> = unused.into_iter().flat_map(|role| roles.all(role)).collect();
        roles.claim(&columns, "not used");
    }

    /// A name that no table has had is a slip, and must not fall back on the usual names.
    pub fn check_all_found(&self) -> Result<()> {
        match self.chosen.iter().find(|(_, name)| !self.found.borrow().contains(&simplified(name))) {
            Some((_, name)) => {
                bail!("no table has a column `{name}`. {}", text::suggest(name, &*self.seen.borrow()))
            }
            None => Ok(()),
        }
    }
}

impl Vocabulary for ColumnNames {
    fn count_known(&self, names: &[&str]) -> usize {
        let roles = self.roles(names);
        ROLES.iter().filter(|(role, ..)| roles.contains(&Some(*role))).count()
    }

    fn is_known(&self, name: &str) -> bool {
        self.role_by_any_name(name).is_some()
    }

    fn suitability(&self, headers: &[String]) -> Suitability {
        let roles = Roles(self.roles(headers));
        let has = |wanted: &[Role]| wanted.iter().any(|role| roles.has(*role));
        let has_key = has(&[Role::Path, Role::Video]);
        let may_have_classes = roles.others().count() >= 2 || has(&[Role::Class]);
        let has_hard_labels = roles.prediction(headers).is_some() || has(&[Role::StartFrame]);
        match self.purpose.get().unwrap_or(Purpose::OwnTable) {
            Purpose::Predictions if has(&[Role::Score]) && (has_key || has(&[Role::Label])) => {
                Suitability::Good
            }
            Purpose::Predictions
                if (may_have_classes || has_hard_labels) && (has_key || has(&[Role::Label])) =>
            {
                Suitability::Possible
            }
            Purpose::Labels | Purpose::Metadata if has_key && has(&[Role::Label]) => Suitability::Good,
            Purpose::Labels if has_key && may_have_classes => Suitability::Possible,
            Purpose::Metadata if has_key => Suitability::Possible,
            Purpose::OwnTable => Suitability::Possible,
            _ => Suitability::None,
        }
    }

    fn wants_lists(&self, name: &str, beside: &[&str]) -> bool {
        let role = self.role_by_any_name(name);
        let is_used = match role {
            Some(Role::Label) => !self.is_for(Purpose::OwnTable),
            _ => matches!(role, Some(Role::Score | Role::Prediction)) && self.is_for(Purpose::Predictions),
        };
        (is_used && !self.roles(beside).contains(&role))
            || (box_columns::is_list_name(name) && !self.is_for(Purpose::OwnTable))
    }

    fn can_spare(&self, headers: &[String], column: usize) -> bool {
        let (roles, values) =
            (self.roles(headers), if self.is_for(Purpose::Predictions) { Role::Score } else { Role::Label });
        // Without its boxes, a detector would be judged as a classifier.
        let may_be_boxes = self.is_for(Purpose::Predictions) && box_columns::is_list_name(&headers[column]);
        roles[column].map_or(!may_be_boxes, |role| role == Role::Attribute) && roles.contains(&Some(values))
    }
}

impl Roles {
    pub fn get(&self, role: Role) -> Option<usize> {
        self.all(role).next()
    }

    pub fn of(&self, column: usize) -> Option<Role> {
        self.0.get(column).copied().flatten()
    }

    pub fn has(&self, role: Role) -> bool {
        self.get(role).is_some()
    }

    pub fn all(&self, role: Role) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(move |column| self.0[*column] == Some(role))
    }

    /// The column of hard labels: one that is given that role, or that is named so.
    pub fn prediction(&self, headers: &[String]) -> Option<usize> {
        let is_named = |column: &usize| simplified(&headers[*column]) == "prediction";
        self.get(Role::Prediction).or_else(|| self.others().find(is_named))
    }

    pub fn boxes(&self, table: &Table) -> Option<BoxColumns> {
        let free = self.others().chain(self.all(Role::Claimed(BOX)));
        BoxColumns::find(table, &free.collect::<Vec<_>>())
    }

    /// In a table of boxes, the column of classes that is not its `label`.
    pub fn class_of_boxes(&self, headers: &[String]) -> Option<usize> {
        let named = self.named(&CLASS_NAMES, headers).next();
        // Ultralytics has the number in `class`, and its name in `name`.
        let beside_number = named.and_then(|_| self.named(&["name"], headers).next());
        self.get(Role::Class).or(self.prediction(headers)).or(beside_number).or(named)
    }

    /// The columns without a role.
    pub fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|column| self.0[*column].is_none())
    }

    /// The columns without a role that have one of these simplified names, in the order of the names.
    pub fn named<'a>(&'a self, names: &'a [&str], headers: &'a [String]) -> impl Iterator<Item = usize> + 'a {
        names.iter().flat_map(|name| self.others().filter(|column| simplified(&headers[*column]) == *name))
    }

    pub fn plurals<'a>(&'a self, role: Role, headers: &'a [String]) -> impl Iterator<Item = usize> + 'a {
        PLURALS
            .iter()
            .filter(move |(other, _)| *other == role)
            .flat_map(|(_, names)| self.named(names, headers))
    }

    /// Gives a role that no column has to one with a less usual name.
    pub fn fall_back(&mut self, role: Role, names: &[&str], headers: &[String]) {
        let found = self.named(names, headers).next().filter(|_| !self.has(role));
        found.into_iter().for_each(|column| self.set(column, role));
    }

    pub fn has_intervals(&self) -> bool {
        self.has(Role::StartFrame) && !self.has(Role::Frame)
    }

    /// Whether rows say which frame or image they are about, wholly or in part.
    pub fn has_key(&self) -> bool {
        [Role::Video, Role::Frame, Role::StartFrame, Role::Path].iter().any(|role| self.has(*role))
    }

    /// Also for a column that has just been added.
    pub fn set(&mut self, column: usize, role: Role) {
        self.0.resize(self.0.len().max(column + 1), None);
        self.0[column] = Some(role);
    }

    /// Claims every column that has none of these roles.
    pub fn keep_only(&mut self, kept: &[Role]) {
        self.0
            .iter_mut()
            .for_each(|role| *role = role.filter(|role| kept.contains(role)).or(Some(Role::Claimed(""))));
    }

    /// Keeps columns from becoming attributes.
    pub fn claim(&mut self, columns: &[usize], read_as: &'static str) {
        columns.iter().for_each(|column| self.set(*column, Role::Claimed(read_as)));
    }
}

/// The error for a table that lacks a role.
pub fn missing(table: &Table, role: Role, alternative: &str) -> anyhow::Error {
    let (_, word, names) = ROLES.iter().find(|(other, ..)| *other == role).expect("every role is listed");
    anyhow::anyhow!(
        "{} has no {word} column ({}){alternative}. Its columns are {}; name one with --column {word}=NAME",
        table.origin.name,
        names.join(", "),
        text::list(table.headers.iter().take(table.own_columns))
    )
}
