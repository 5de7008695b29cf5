//! Accounts, in every part, for the labels that have no score.

use anyhow::Result;
use endolake_frames::{Accounting, ClassRoles, MissingLabels, Omissions, Silence};
use serde::{Deserialize, Serialize};

use super::collection::{Change, Edits, Parts};
use super::part::Contents;

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    normal: Vec<String>,
    lesion: Vec<String>,
    accounting: Accounting,
}

impl Change for Account {
    const NAME: &str = "Looking for labels with no score";
    type Output = Omissions;

    fn apply(&self, (scored, missing): Contents) -> Result<(Contents, Omissions)> {
        let roles = ClassRoles { normal: &self.normal, lesion: &self.lesion };
        let (scored, omissions) = scored.account_for(missing, roles, self.accounting)?;
        Ok(((scored, MissingLabels::default()), omissions))
    }

    fn edits(&self) -> Edits {
        if self.accounting.has_overlapping_ids { Edits::LabelsAndAttributes } else { Edits::Nothing }
    }
}

impl Parts {
    /// Raises the checks on what the model left out, unless `silence` settles that.
    pub fn account_for(self, roles: ClassRoles, silence: Silence) -> Result<Self> {
        let account = Account {
            normal: roles.normal.to_vec(),
            lesion: roles.lesion.to_vec(),
            accounting: self.overview.accounting(silence),
        };
        let (mut parts, omissions) = self.change(account)?;
        if silence == Silence::Nothing {
            parts.checks.extend(omissions.into_iter().fold(Omissions::default(), Omissions::merge).checks());
        }
        Ok(parts)
    }
}
