//! The keys of a model's `train` table, and the flags of `endolake train`.

use anyhow::{Result, ensure};
use endolake_nn::Precision;
use endolake_nn::training::{HeadKind, LongTail, Mixup, OptimiserKind, Recipe, Steadiness};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::augment::AugmentSettings;
use super::layers::Layers;
use super::selection::SelectSettings;

const STEADINESS: Steadiness = Steadiness { jitter: 2.0, burst: 0.5 };
const CLIP_FRAMES: usize = 4;
const MOST_EPOCHS: usize = 10_000;
const MOST_HIDDEN: usize = 16_384;
const ADAMW_LEARNING_RATE: f64 = 1e-4;
const ADAMW_WEIGHT_DECAY: f64 = 0.05;

#[derive(Clone, Debug, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct TrainSettings {
    /// What to train: the whole network, a head on frozen features, or the last N stages or blocks
    #[arg(long, value_name = "all|head|N", default_value = "all")]
    pub layers: Layers,
    /// For `--layers head`: the units of a hidden layer [default: none]
    #[arg(long, value_name = "UNITS")]
    pub hidden: Option<usize>,
    /// For a linear head without mixup: the penalty on its weights, 1/C in scikit-learn
    #[arg(long, default_value_t = Self::default().l2)]
    pub l2: f64,
    /// Seeds random weights, the order of batches and augmentation
    #[arg(long, default_value_t = Self::default().seed)]
    pub seed: u64,
    /// Passes over the train split. Of all but a head, the best on validation is kept
    #[arg(long, default_value_t = Self::default().epochs)]
    pub epochs: usize,
    /// What that best epoch is judged by
    #[arg(long, value_enum, default_value_t = Self::default().best_epoch)]
    pub best_epoch: BestEpoch,
    /// How far rare classes are evened out: from 0, not at all, to 1, where every class counts alike
    #[arg(long, default_value_t = Self::default().balance)]
    pub balance: f64,
    /// The most frames in a step
    #[arg(long, default_value_t = Self::default().batch_size)]
    pub batch_size: usize,
    /// What updates the weights [default: adamw for a transformer's blocks, and otherwise sgd]
    #[arg(long, value_enum, visible_alias = "optimizer")]
    #[serde(alias = "optimizer")]
    pub optimiser: Option<Optimiser>,
    /// The highest rate, which then falls along half a cosine [default: 0.1 for sgd, 0.0001 for adamw]
    #[arg(long)]
    pub learning_rate: Option<f64>,
    /// The epochs over which the rate first rises
    #[arg(long, value_name = "EPOCHS", default_value_t = Self::default().warmup)]
    pub warmup: f64,
    /// Each stage or block gets this share of the rate of the one above it
    #[arg(long, value_name = "SHARE", default_value_t = Self::default().layer_decay)]
    pub layer_decay: f64,
    /// Keep a mean of the weights, in which each step counts this share of the next, such as 0.99
    #[arg(long, value_name = "SHARE", default_value_t = Self::default().average)]
    pub average: f64,
    /// Nesterov momentum, or AdamW's first beta
    #[arg(long, default_value_t = Self::default().momentum)]
    pub momentum: f64,
    /// The pull of the weights towards 0 [default: 0.00001 for sgd, 0.05 for adamw]
    #[arg(long)]
    pub weight_decay: Option<f64>,
    #[command(flatten)]
    pub augment: AugmentSettings,
    /// Keep the batch-norm statistics of pretrained weights, which helps detectors tell foreign images
    #[arg(long)]
    pub freeze_norm: bool,
    /// The layers that turn features into logits
    #[arg(long, value_enum, default_value_t = Self::default().output)]
    pub output: Output,
    #[command(flatten)]
    pub mixup: MixupSettings,
    #[command(flatten)]
    pub long_tail: Option<LongTailSettings>,
    #[command(flatten)]
    pub steady: Option<SteadySettings>,
    #[command(flatten)]
    pub select: SelectSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Optimiser {
    Sgd,
    Adamw,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum BestEpoch {
    /// The mean recall over classes
    BalancedAccuracy,
    Accuracy,
    /// The last, whatever validation says
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Output {
    Linear,
    /// Beside a second head that learns a confidence
    Confbranch,
    /// Class cosines over a learnt divisor
    GOdin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { kind = \"vanilla\", alpha = 0.2 }")]
pub struct MixupSettings {
    /// How pairs of frames are mixed
    #[arg(long = "mixup-kind", visible_alias = "mixup", value_enum, default_value_t)]
    kind: MixupKind,
    /// Shares are drawn from Beta(alpha, alpha) [default: 0.2 for vanilla, 0.1 for uncertainty-aware]
    #[arg(long = "mixup-alpha")]
    alpha: Option<f64>,
    /// For uncertainty-aware: the least gap between a pair's two shares [default: 0.5]
    #[arg(long = "mixup-margin")]
    margin: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum MixupKind {
    #[default]
    None,
    Vanilla,
    UncertaintyAware,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { beta = 0.05 }")]
pub struct LongTailSettings {
    /// Long-tailed calibration: train a teacher, then a student of it. The next three imply this
    #[arg(long = "long-tail")]
    #[serde(skip)]
    _asked: bool,
    /// Added to the commonest class's temperature [default: 0.05]
    #[arg(long = "long-tail-beta")]
    beta: Option<f64>,
    /// Added to the commonest class's label smoothing [default: 0.01]
    #[arg(long = "long-tail-gamma")]
    gamma: Option<f64>,
    /// The label smoothing of every class [default: 0.1]
    #[arg(long = "long-tail-smoothing")]
    smoothing: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { jitter = 1 }")]
pub struct SteadySettings {
    /// Train on clips of neighbouring frames, against flicker and lasting false alarms. The next three imply this
    #[arg(id = "steady", long = "steady")]
    #[serde(skip)]
    _asked: bool,
    /// The weight of a change of alert between neighbours with one label [default: 2]
    #[arg(long = "steady-jitter")]
    jitter: Option<f64>,
    /// The weight of alerts on two normal frames in a row [default: 0.5]
    #[arg(long = "steady-burst")]
    burst: Option<f64>,
    /// The most frames in a clip [default: 4]
    #[arg(long = "steady-clip")]
    clip: Option<usize>,
}

impl Default for TrainSettings {
    fn default() -> Self {
        let Recipe { momentum, layer_decay, average, seed, .. } = Recipe::plain(1, 1);
        Self {
            layers: Layers::All,
            hidden: None,
            l2: 1.0,
            seed,
            epochs: 100,
            best_epoch: BestEpoch::BalancedAccuracy,
            balance: 0.0,
            batch_size: 128,
            optimiser: None,
            learning_rate: None,
            warmup: 0.0,
            layer_decay,
            average,
            momentum,
            weight_decay: None,
            augment: AugmentSettings::default(),
            freeze_norm: false,
            output: Output::Linear,
            mixup: MixupSettings::default(),
            long_tail: None,
            steady: None,
            select: SelectSettings::default(),
        }
    }
}

impl TrainSettings {
    pub fn check(&self) -> Result<()> {
        let Self { l2, epochs, batch_size, mixup, .. } = *self;
        ensure!(l2 > 0.0 && l2.is_finite(), "`l2` must be above 0, not {l2}");
        ensure!((1..=MOST_EPOCHS).contains(&epochs), "`epochs` is from 1 to {MOST_EPOCHS}, not {epochs}");
        ensure!((0.0..=1.0).contains(&self.balance), "`balance` is from 0 to 1, not {}", self.balance);
        ensure!(
            self.balance == 0.0 || self.steadiness().is_none(),
            "`balance` draws single frames and `steady` needs clips, so give one of them"
        );
        ensure!(batch_size >= 2, "`batch_size` must be 2 or more for batch norm, not {batch_size}");
        ensure!(
            mixup.kind != MixupKind::None || mixup.alpha.is_none(),
            "mixup's `alpha` needs its `kind`: vanilla or uncertainty-aware"
        );
        ensure!(
            mixup.kind == MixupKind::UncertaintyAware || mixup.margin.is_none(),
            "mixup's `margin` is for the kind uncertainty-aware"
        );
        if let Some((weights, clip)) = self.steadiness() {
            weights.check()?;
            ensure!(
                (2..=batch_size).contains(&clip),
                "steady's `clip` is from 2 to `batch_size`, not {clip}"
            );
        }
        let is_plain = self.select.goal()?.is_none()
            && mixup.kind != MixupKind::UncertaintyAware
            && self.long_tail.is_none()
            && self.steady.is_none()
            && self.output == Output::Linear;
        ensure!(
            self.layers != Layers::Head || is_plain,
            "uncertainty-aware `mixup`, `long_tail`, `steady`, `select` and `output` are for the whole network, so they need layers = \"all\" or a number"
        );
        let tunes_network = self.optimiser == Some(Optimiser::Adamw)
            || self.warmup != 0.0
            || self.layer_decay != 1.0
            || self.average != 0.0
            || self.augment.has_more();
        ensure!(
            self.layers != Layers::Head || !tunes_network,
            "AdamW, `warmup`, `layer_decay`, `average` and the keys of `augment` are not for a head, so they need layers = \"all\" or a number"
        );
        ensure!(
            (0.0..epochs as f64).contains(&self.warmup),
            "`warmup` is at least 0 and under `epochs`, not {}",
            self.warmup
        );
        ensure!(
            self.augment.augment || !self.augment.has_more(),
            "`rotate`, `scale` and `colour` do not go with `--augment false`"
        );
        if let Some(hidden) = self.hidden {
            ensure!(self.layers == Layers::Head, "`hidden` is for a head, so it needs layers = \"head\"");
            ensure!((1..=MOST_HIDDEN).contains(&hidden), "`hidden` is from 1 to {MOST_HIDDEN}, not {hidden}");
        }
        ensure!(
            !self.head_takes_sgd() || l2 == Self::default().l2,
            "a head with `hidden` or `mixup` takes `weight_decay`, and not `l2`"
        );
        if let Some(long_tail) = self.long_tail() {
            ensure!(self.output == Output::Linear, "`long_tail` needs output = \"linear\"");
            long_tail.check()?;
        }
        self.recipe(1, Precision::F32).check()
    }

    pub(super) fn head_takes_sgd(&self) -> bool {
        self.layers == Layers::Head && (self.hidden.is_some() || self.mixup.kind != MixupKind::None)
    }

    pub fn check_multi_label(&self) -> Result<()> {
        ensure!(
            self.long_tail.is_none() && self.steady.is_none() && self.output == Output::Linear,
            "`long_tail`, `steady` and `output` are defined for a softmax, so they do not go with `multi_label`"
        );
        Ok(())
    }

    pub(super) fn recipe(&self, steps_per_epoch: usize, precision: Precision) -> Recipe {
        let Self { momentum, layer_decay, average, freeze_norm, seed, .. } = *self;
        let paper = Recipe::plain(1, seed);
        let (optimiser, learning_rate, weight_decay) = match self.optimiser {
            Some(Optimiser::Adamw) => (OptimiserKind::AdamW, ADAMW_LEARNING_RATE, ADAMW_WEIGHT_DECAY),
            _ => (paper.optimiser, paper.learning_rate, paper.weight_decay),
        };
        let MixupSettings { kind, alpha, margin } = self.mixup;
        Recipe {
            mixup: match kind {
                MixupKind::None => Mixup::None,
                MixupKind::Vanilla => Mixup::Vanilla { alpha: alpha.unwrap_or(0.2) },
                MixupKind::UncertaintyAware => {
                    Mixup::UncertaintyAware { alpha: alpha.unwrap_or(0.1), margin: margin.unwrap_or(0.5) }
                }
            },
            head: match self.output {
                Output::Linear => HeadKind::Linear,
                Output::Confbranch => HeadKind::ConfBranch,
                Output::GOdin => HeadKind::GOdin,
            },
            total_steps: (self.epochs * steps_per_epoch) as u64,
            warmup_steps: (self.warmup * steps_per_epoch as f64) as u64,
            last_stages: if let Layers::Last(count) = self.layers { Some(count.get()) } else { None },
            optimiser,
            learning_rate: self.learning_rate.unwrap_or(learning_rate),
            layer_decay,
            average,
            momentum,
            weight_decay: self.weight_decay.unwrap_or(weight_decay),
            freeze_norm,
            precision,
            augment: self.augment.for_recipe(),
            seed,
        }
    }

    pub(super) fn long_tail(&self) -> Option<LongTail> {
        let paper = LongTail::default();
        self.long_tail.map(|given| LongTail {
            beta: given.beta.unwrap_or(paper.beta),
            gamma: given.gamma.unwrap_or(paper.gamma),
            smoothing: given.smoothing.unwrap_or(paper.smoothing),
        })
    }

    /// The weights and the length of a clip. With weights of 0, training is plain in its batches too.
    pub(super) fn steadiness(&self) -> Option<(Steadiness, usize)> {
        let SteadySettings { jitter, burst, clip, .. } = self.steady?;
        let weights = Steadiness {
            jitter: jitter.unwrap_or(STEADINESS.jitter),
            burst: burst.unwrap_or(STEADINESS.burst),
        };
        (weights.jitter != 0.0 || weights.burst != 0.0)
            .then(|| (weights, clip.unwrap_or(CLIP_FRAMES.min(self.batch_size))))
    }

    /// For a fingerprint: only the settings that count, with their defaults spelled out.
    pub(super) fn as_used(&self) -> Value {
        let is_regression = self.layers == Layers::Head && !self.head_takes_sgd();
        let mut used =
            if is_regression { json!({"layers": self.layers, "l2": self.l2}) } else { self.as_used_by_sgd() };
        if self.balance > 0.0 {
            used["balance"] = self.balance.into();
        }
        used
    }

    fn as_used_by_sgd(&self) -> Value {
        let recipe = self.recipe(1, Precision::F32);
        let mixup = match recipe.mixup {
            Mixup::None => Value::Null,
            Mixup::Vanilla { alpha } => json!({"kind": "vanilla", "alpha": alpha}),
            Mixup::UncertaintyAware { alpha, margin } => {
                json!({"kind": "uncertainty-aware", "alpha": alpha, "margin": margin})
            }
        };
        let long_tail =
            |tail: LongTail| json!({"beta": tail.beta, "gamma": tail.gamma, "smoothing": tail.smoothing});
        let mut used = json!({
            "layers": self.layers, "seed": self.seed, "epochs": self.epochs, "batch_size": self.batch_size,
            "learning_rate": recipe.learning_rate, "momentum": self.momentum, "weight_decay": recipe.weight_decay,
            "augment": self.augment.augment, "output": self.output, "mixup": mixup,
            "long_tail": self.long_tail().map(long_tail),
        });
        if let Some(hidden) = self.hidden {
            used["hidden"] = hidden.into();
        }
        if recipe.optimiser != OptimiserKind::Sgd {
            used["optimiser"] = json!(self.optimiser);
        }
        if self.augment.has_more() {
            used["augment"] = json!(self.augment.more);
        }
        for (key, value, off) in [
            ("warmup", self.warmup, 0.0),
            ("layer_decay", self.layer_decay, 1.0),
            ("average", self.average, 0.0),
        ] {
            if value != off {
                used[key] = value.into();
            }
        }
        if self.freeze_norm {
            used["freeze_norm"] = true.into();
        }
        if let Some((Steadiness { jitter, burst }, clip)) = self.steadiness() {
            used["steady"] = json!({"jitter": jitter, "burst": burst, "clip": clip});
        }
        if let Ok(Some(goal)) = self.select.goal() {
            used["select"] = json!(goal);
        } else if self.layers != Layers::Head && self.best_epoch != BestEpoch::Accuracy {
            used["best_epoch"] = json!(self.best_epoch);
        }
        used
    }

    pub(super) fn method(&self) -> String {
        let method = match (self.layers, self.output, self.mixup.kind) {
            (Layers::Head, _, MixupKind::None) if self.hidden.is_some() => "head with a hidden layer",
            (Layers::Head, ..) if self.hidden.is_some() => "head with a hidden layer and mixup",
            (Layers::Head, _, MixupKind::None) => "linear head",
            (Layers::Head, ..) => "linear head with mixup",
            (_, Output::Confbranch, _) => "ConfBranch",
            (_, Output::GOdin, _) => "G-ODIN",
            (.., MixupKind::None) => "cross-entropy",
            (.., MixupKind::Vanilla) => "vanilla mixup",
            (.., MixupKind::UncertaintyAware) => "uncertainty-aware mixup",
        };
        let calibration = if self.long_tail.is_some() { " with long-tailed calibration" } else { "" };
        format!("{method}{calibration}{}", if self.steadiness().is_some() { " on steady clips" } else { "" })
    }
}
