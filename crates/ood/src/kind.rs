//! The list of detectors.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};

use crate::methods::{self, Method};

/// Something that a detector cannot work without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Logits,
    Features,
    /// The classes of the training samples.
    Labels,
    Head,
    /// The images themselves and the network, for inner layers or input gradients.
    Images,
    ConfBranchTraining,
    GOdinTraining,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Logits => "logits",
            Self::Features => "features",
            Self::Labels => "the labels of the training samples",
            Self::Head => "the model's head",
            Self::Images => "the images and the network",
            Self::ConfBranchTraining => "a model trained with the ConfBranch head",
            Self::GOdinTraining => "a model trained with the G-ODIN head",
        })
    }
}

macro_rules! kinds {
    ($($kind:ident $title:literal $module:ident [$($need:ident),*];)*) => {
        /// A detection method.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind),* }

        impl Kind {
            /// The twelve of the EndoOOD paper in the order of its table, then the others.
            pub const ALL: &[Kind] = &[$(Self::$kind),*];

            /// The name as papers print it.
            pub fn title(self) -> &'static str {
                match self { $(Self::$kind => $title),* }
            }

            pub fn needs(self) -> &'static [Need] {
                match self { $(Self::$kind => &[$(Need::$need),*]),* }
            }

            pub(crate) fn method(self) -> &'static dyn Method {
                match self { $(Self::$kind => &methods::$module::$kind),* }
            }
        }
    };
}

kinds! {
    ConfBranch "ConfBranch" conf_branch [ConfBranchTraining, Features];
    GOdin "G-ODIN" g_odin [GOdinTraining, Head, Images];
    Msp "MSP" logit [Logits];
    Odin "ODIN" odin [Head, Images];
    Mds "MDS" mahalanobis [Features, Labels];
    MdsEns "MDSEns" mds_ensemble [Images, Labels];
    Rmds "RMDS" mahalanobis [Features, Labels];
    React "ReAct" shaping [Features, Head];
    Vim "ViM" vim [Features, Head, Logits];
    Knn "KNN" knn [Features];
    Dice "DICE" shaping [Features, Head];
    Ash "ASH" shaping [Features, Head];
    MaxLogit "MaxLogit" logit [Logits];
    Energy "Energy" logit [Logits];
    Gen "GEN" logit [Logits];
    Residual "Residual" vim [Features, Head];
    MahalanobisPlusPlus "Mahalanobis++" mahalanobis [Features, Labels];
    Scale "SCALE" shaping [Features, Head];
    Fdbd "fDBD" fdbd [Features, Head];
    Ncdd "NCDD" ncdd [Features, Labels];
}

impl Kind {
    /// The name in settings, tables and JSON: the title in lower case.
    pub fn name(self) -> String {
        self.title().to_lowercase()
    }

    pub fn needs_images(self) -> bool {
        self.needs().contains(&Need::Images)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.title())
    }
}

impl FromStr for Kind {
    type Err = Error;

    /// Ignores case, `-` and `_`, and takes `pp` for `++`, which a bare TOML key cannot hold.
    fn from_str(text: &str) -> Result<Self> {
        let plain = |name: &str| name.replace(['-', '_'], "").replace('+', "p");
        let wanted = plain(&text.trim().to_lowercase());
        if let Some(&kind) = Self::ALL.iter().find(|kind| plain(&kind.name()) == wanted) {
            return Ok(kind);
        }
        let names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
        bail!("unknown detector `{text}`; the detectors are {}", names.join(", "))
    }
}
