//! Which classes are lesions, which are normal, and which only give context.

use anyhow::{Result, bail, ensure};
use endolake_io::text;

use crate::classes::{BINARY_LESION, BINARY_NORMAL, is_among, is_normal, normal_mask};

/// As the list of lesions, for classes of which none is one.
pub const NO_LESIONS: &str = "none";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClassRole {
    Lesion,
    Normal,
    /// Such as an organ. A frame that has no lesion beside it is normal.
    Context,
}

impl ClassRole {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lesion => "lesion",
            Self::Normal => "normal",
            Self::Context => "context",
        }
    }
}

/// The user's two lists. Without a list of lesions, every class that is not normal is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClassRoles<'a> {
    pub normal: &'a [String],
    pub lesion: &'a [String],
}

impl ClassRoles<'_> {
    pub fn of(self, class: &str) -> ClassRole {
        if is_among(class, self.lesion) && self.has_lesions() {
            ClassRole::Lesion
        } else if is_normal(class, self.normal) {
            ClassRole::Normal
        } else if self.lesion.is_empty() || (class == BINARY_LESION && self.has_lesions()) {
            ClassRole::Lesion
        } else {
            ClassRole::Context
        }
    }

    pub fn is_lesion(self, class: &str) -> bool {
        self.of(class) == ClassRole::Lesion
    }

    /// Whether a frame with these labels is a lesion.
    pub fn has_lesion(self, labels: &[String]) -> bool {
        labels.iter().any(|class| self.is_lesion(class))
    }

    /// False under `--lesion none`.
    pub fn has_lesions(self) -> bool {
        !self.lesion.iter().any(|name| name.eq_ignore_ascii_case(NO_LESIONS))
    }

    /// The name for a frame that is known to have no class.
    pub fn plain_normal(self) -> String {
        self.normal.first().map_or(BINARY_NORMAL, String::as_str).to_owned()
    }

    /// Refuses lists that are wrong whatever the classes.
    pub fn check(self) -> Result<()> {
        ensure!(self.has_lesions() || self.lesion.len() == 1, "`lesion` lists classes, or is `none` alone");
        match self.lesion.iter().find(|name| is_among(name, self.normal)) {
            Some(name) => bail!("`{name}` is listed both as a lesion and as normal"),
            None => Ok(()),
        }
    }

    /// Refuses a listed name that is none of `classes`, and classes of which all would be lesions.
    pub fn check_against(self, classes: &[String]) -> Result<()> {
        self.check()?;
        if self.lesion.is_empty() || !self.normal.is_empty() {
            normal_mask(classes, self.normal)?;
        }
        match self.lesion.iter().find(|name| self.has_lesions() && !is_among(name, classes)) {
            Some(name) => {
                bail!(
                    "`{name}` is listed as a lesion, but no class has that name. {}",
                    text::suggest(name, classes)
                )
            }
            None => Ok(()),
        }
    }

    /// For each class, whether it is no lesion.
    pub fn harmless(self, classes: &[String]) -> Vec<bool> {
        classes.iter().map(|class| !self.is_lesion(class)).collect()
    }
}
