//! Brings weights into the lake: from a file, from Hugging Face, or drawn at random.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, identity};
use endolake_frames::{ClassRole, ClassRoles, kind};
use endolake_io::hash::sha256;
use endolake_io::{Location, text};
use endolake_lake::{Built, Lake, Recipe, split_reference};
use endolake_nn::{Preprocessing, Weights};
use serde::{Deserialize, Serialize};

use super::{Model, Usage, classes_with_role, hub, store};

const LOGIC: &str = "1";
pub(super) const METHOD: &str = "imported";

/// Where a model's weights come from, and how to use them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSource {
    /// Set by each command's own flag.
    #[arg(skip)]
    #[serde(skip_serializing)]
    pub weights: Option<String>,
    /// Layers of a ResNet that starts from random weights: 18, 34 or 50 [default: 18]
    #[arg(long)]
    pub depth: Option<usize>,
    /// The class of each output of the weights, in order
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    pub classes: Vec<String>,
    /// A class that is no lesion; may repeat [default: those that start with "normal"]
    #[arg(long, value_name = "CLASS")]
    pub normal: Vec<String>,
    /// Only these classes are lesions, and the others are context; may repeat
    #[arg(long, value_name = "CLASS")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lesion: Vec<String>,
    /// Each class has a sigmoid of its own, and a frame may have several classes
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub multi_label: bool,
    /// The size to which frames are resized, as 224 or 320x240 [default: 224]
    #[arg(long)]
    pub size: Option<Size>,
    /// Subtracted from each channel, on a scale of 0 to 1 [default: ImageNet's]
    #[arg(long, value_parser = channels, value_name = "R,G,B")]
    pub mean: Option<[f32; 3]>,
    /// Then divides each channel [default: ImageNet's]
    #[arg(long, value_parser = channels, value_name = "R,G,B")]
    pub std: Option<[f32; 3]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Size {
    width: usize,
    height: usize,
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (width, height) = text.split_once(['x', '×']).unwrap_or((text, text));
        match (width.trim().parse(), height.trim().parse()) {
            (Ok(width), Ok(height)) => Ok(Self { width, height }),
            _ => Err(format!("`{text}` is not a size such as 224 or \"320x240\"")),
        }
    }
}

impl TryFrom<toml::Value> for Size {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

fn channels(text: &str) -> Result<[f32; 3], &'static str> {
    let numbers: Option<Vec<f32>> = text.split(',').map(|number| number.trim().parse().ok()).collect();
    numbers.and_then(|numbers| numbers.try_into().ok()).ok_or("give three numbers, as in 0.5,0.5,0.5")
}

impl ModelSource {
    pub fn check(&self) -> Result<()> {
        ensure!(self.depth.is_none_or(|depth| [18, 34, 50].contains(&depth)), "`depth` is 18, 34 or 50");
        let distinct: BTreeSet<_> = self.classes.iter().map(|class| identity(class)).collect();
        ensure!(distinct.len() == self.classes.len(), "a class repeats in {}", text::list(&self.classes));
        self.roles().check()?;
        if !self.classes.is_empty() && self.names_roles() {
            self.roles().check_against(&self.classes)?;
        }
        self.preprocessing(Preprocessing::default()).check()
    }

    pub fn roles(&self) -> ClassRoles<'_> {
        ClassRoles { normal: &self.normal, lesion: &self.lesion }
    }

    /// For the weights that training starts from, whose outputs it replaces.
    pub fn without_classes(self) -> Self {
        Self { classes: Vec::new(), normal: Vec::new(), lesion: Vec::new(), multi_label: false, ..self }
    }

    fn names_roles(&self) -> bool {
        !self.normal.is_empty() || !self.lesion.is_empty()
    }

    /// Makes a weights file's path relative to `base`. Other kinds of reference stay as they are.
    pub fn resolve_paths(&mut self, base: &Location) {
        if let Some(weights) = self.weights.as_mut().filter(|weights| !weights.contains("://")) {
            let mut file = Location::parse(weights);
            file.resolve(base);
            let is_there = matches!(&file, Location::Local(path) if path.is_file());
            let is_path = weights.contains(['/', '\\']) || hub::is_weights_file(weights);
            if is_path && (is_there || !hub::is_name(weights)) {
                *weights = file.to_string();
            }
        }
    }

    /// The model that `weights` refers to: a name in the lake, else a file, else a Hugging Face name.
    /// Without `weights` it is random, from `seed`.
    pub fn import(&self, lake: &Lake, seed: u64) -> Result<Built> {
        self.check()?;
        let recipe = Recipe::new(kind::MODEL, LOGIC).settings(self)?;
        let Some(reference) = &self.weights else {
            return lake.build(recipe.input("seed", seed.to_string()), |draft| {
                let weights = Weights::random(self.depth.unwrap_or(18), self.classes.len().max(2), seed)?;
                store(draft, &weights, self.usage("random", weights.depth(), weights.classes(), None)?)
            });
        };
        if !lake.history(kind::MODEL, split_reference(reference).0)?.is_empty() {
            return self.adapt(lake, &Model::open(lake.resolve(kind::MODEL, reference)?)?);
        }
        let bytes = if reference.contains("://") || Path::new(reference).is_file() {
            Location::parse(reference).read()?.to_vec()
        } else if hub::is_name(reference) {
            std::fs::read(hub::fetch(reference)?)?
        } else {
            bail!(
                "`{reference}` is not a weights file, a Hugging Face name such as timm/resnet18.a1_in1k, or a model in the lake. {}",
                text::suggest(reference, lake.names(kind::MODEL)?)
            );
        };
        lake.build(recipe.input("weights", sha256(&bytes)), |draft| {
            let shown =
                reference.rsplit('/').next().and_then(|name| name.split('?').next()).unwrap_or_default();
            let weights =
                Weights::from_bytes(&bytes).with_context(|| format!("cannot use the weights `{shown}`"))?;
            let (source, weights) = self.with_two_outputs_at_least(weights)?;
            store(draft, &weights, source.usage(METHOD, weights.depth(), weights.classes(), None)?)
        })
    }

    /// `model` itself, or a copy of it with the classes and preprocessing given here.
    fn adapt(&self, lake: &Lake, model: &Model) -> Result<Built> {
        let before = &model.card.usage;
        let usage = self.usage(&before.method, model.card.depth, before.classes.len(), Some(before))?;
        if usage == *before {
            return Ok(Built { artifact: model.artifact.clone(), is_new: false });
        }
        let recipe = Recipe::new(kind::MODEL, LOGIC).input("model", &model.artifact.id).settings(&usage)?;
        lake.build(recipe, |draft| store(draft, &model.weights(lake)?, usage))
    }

    /// A lone output is a lesion logit. Beside a normal logit of 0, its softmax is its sigmoid.
    fn with_two_outputs_at_least(&self, weights: Weights) -> Result<(Self, Weights)> {
        if weights.classes() > 1 || self.classes.len() > 1 {
            return Ok((self.clone(), weights));
        }
        let (weight, bias) = weights.head()?;
        let weights = weights.with_head(&[vec![0.0; weight.len()], weight].concat(), &[0.0, bias[0]])?;
        let lesion = self.classes.first().map_or(BINARY_LESION, String::as_str);
        let classes = vec![BINARY_NORMAL.to_owned(), lesion.to_owned()];
        Ok((Self { classes, multi_label: false, ..self.clone() }, weights))
    }

    fn usage(&self, method: &str, depth: usize, outputs: usize, before: Option<&Usage>) -> Result<Usage> {
        if let Some(given) = self.depth.filter(|given| *given != depth) {
            bail!("`depth` is {given}, but the weights are those of a ResNet-{depth}");
        }
        let classes = match (&self.classes[..], before) {
            ([], Some(before)) => before.classes.clone(),
            ([], None) => (0..outputs).map(|index| format!("class {index}")).collect(),
            (classes, _) => classes.to_vec(),
        };
        if self.names_roles() {
            self.roles().check_against(&classes).context("name the weights' outputs with `classes`")?;
        }
        let [normal, context] = match before {
            Some(before) if !self.names_roles() && self.classes.is_empty() => {
                [before.normal.clone(), before.context.clone()]
            }
            _ => [ClassRole::Normal, ClassRole::Context]
                .map(|role| classes_with_role(&classes, self.roles(), role)),
        };
        Ok(Usage {
            method: method.to_owned(),
            classes,
            normal,
            context,
            multi_label: self.multi_label || before.is_some_and(|before| before.multi_label),
            preprocessing: self
                .preprocessing(before.map(|before| before.preprocessing.clone()).unwrap_or_default()),
            caveats: before.map(|before| before.caveats.clone()).unwrap_or_default(),
        })
    }

    fn preprocessing(&self, base: Preprocessing) -> Preprocessing {
        Preprocessing {
            width: self.size.map_or(base.width, |size| size.width),
            height: self.size.map_or(base.height, |size| size.height),
            mean: self.mean.unwrap_or(base.mean),
            std: self.std.unwrap_or(base.std),
        }
    }
}
