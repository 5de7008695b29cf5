//! What timm's or transformers' `config.json` says of a network. Each key is used, harmless, refused or named as a doubt.

mod keys;
mod sizes;
mod transforms;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::{Value, json};

use self::transforms::read;
use super::foreign;
use super::imported::unused;
use super::labels::Labels;
use super::layouts::{Family, Origin};
use crate::{Architecture, Pooling, Preprocessing, Weights};

/// timm's names for exactly our ResNets.
static TIMM_RESNET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(tv_|ssl_|swsl_|gluon_)?resnet(18|34|50|101|152)(_v1b)?$").expect("the pattern is valid")
});
/// Finds keys even in what Python wrote with `NaN`, which is no JSON.
static KEYS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"]+)"\s*:"#).expect("the pattern is valid"));
/// Keys that only timm and transformers write.
const MARKS: [&str; 6] =
    ["pretrained_cfg", "crop_pct", "transformers_version", "architectures", "id2label", "label_names"];
/// Each `model_type` of transformers that runs here, and how the names of its classes start.
const MODEL_TYPES: [(&str, &str); 4] = [
    ("resnet", "ResNet"),
    ("vit", "ViT"),
    ("dinov2", "Dinov2"),
    ("dinov2_with_registers", "Dinov2WithRegisters"),
];
const KEEP_APART: &str = "if it is another model's, keep the two apart";

/// Each part is null where there is none.
#[derive(Default)]
pub struct Config {
    model: Value,
    preprocessor: Value,
    /// Those of some other program's `config.json` that may bear on the scores.
    foreign_keys: BTreeSet<String>,
}

impl Config {
    /// From the texts of `config.json` and `preprocessor_config.json`.
    pub fn parse(model: Option<&str>, preprocessor: Option<&str>) -> Result<Self> {
        ensure!(!model.is_some_and(|text| text.trim().is_empty()), "config.json is empty: save it again");
        let mut keys: BTreeSet<_> =
            KEYS.captures_iter(model.unwrap_or("")).map(|key| key[1].to_owned()).collect();
        let model = model.filter(|_| MARKS.iter().any(|mark| keys.contains(*mark)));
        keys.retain(|key| model.is_none() && !keys::is_of_training(key));
        let parse = |text: Option<&str>| text.map_or(Ok(Value::Null), serde_json::from_str);
        Ok(Self {
            model: parse(model).context("cannot read config.json")?,
            preprocessor: parse(preprocessor).context("cannot read preprocessor_config.json")?,
            foreign_keys: keys,
        })
    }

    /// All that was read, for a fingerprint.
    pub fn to_json(&self) -> Value {
        let parts = [self.model.clone(), self.preprocessor.clone()];
        parts.into_iter().chain(self.foreign_keys.iter().map(|key| json!(key))).collect()
    }

    fn timm_name(&self) -> Option<&str> {
        self.model["architecture"].as_str()
    }

    fn model_type(&self) -> Option<&str> {
        self.model["model_type"].as_str().filter(|_| self.timm_name().is_none())
    }

    fn name(&self) -> Option<&str> {
        self.timm_name().or(self.model_type())
    }

    /// timm's `model_args`, over those that the network's name stands for.
    fn arguments(&self) -> Value {
        let mut all = self.timm_name().and_then(sizes::timm_arguments).unwrap_or(json!({}));
        for (key, value) in self.model["model_args"].as_object().into_iter().flatten() {
            all[key] = value.clone();
        }
        all
    }

    pub fn preprocessing(&self) -> Result<Option<Preprocessing>> {
        let has_transform = |part: &&Value| {
            ["input_size", "crop_pct", "mean", "std"].iter().any(|key| part.get(key).is_some())
        };
        let data_config = &self.preprocessor["data_config"];
        let found = [data_config, &self.model["pretrained_cfg"], &self.model].into_iter().find(has_transform);
        let of_timm = found.map(|part| transforms::of_timm(part, &self.model["model_args"]));
        let of_timm = of_timm.transpose().context("in config.json")?;
        if !self.preprocessor.is_object() || !data_config.is_null() {
            return Ok(of_timm);
        }
        let own = transforms::of_transformers(&self.preprocessor, self.model_type())
            .context("in preprocessor_config.json")?;
        match of_timm.filter(|other| *other != own) {
            Some(other) => bail!("config.json takes {other}, and preprocessor_config.json takes {own}"),
            None => Ok(Some(own)),
        }
    }

    pub fn classes(&self) -> Result<Labels> {
        let of = |part: &Value, key: &str| (format!("config.json's `{key}`"), Labels::from_json(&part[key]));
        // `pretrained_cfg` may still have the classes of the weights that training started from.
        let has_names = |part: &&Value| !part["label_names"].is_null() || !part["labels"].is_null();
        let count = |part: &Value| part["num_classes"].as_u64();
        let is_current =
            |part: &&Value| count(part).zip(count(&self.model)).is_none_or(|(own, now)| own == now);
        let inner = Some(&self.model["pretrained_cfg"]).filter(is_current);
        let of_timm = Some(&self.model).filter(has_names).or(inner).unwrap_or(&Value::Null);
        let named =
            Labels::merged([of(of_timm, "label_names"), of(of_timm, "labels"), of(&self.model, "id2label")])?;
        // A stale `label2id` is common. It matters where it moves a name, or gives the only names.
        let (key, inverse) = of(&self.model, "label2id");
        let inverse = inverse.map(|mut inverse| {
            inverse.0.retain(|_, name| named.0.is_empty() || named.0.values().any(|own| own == name));
            inverse
        });
        Labels::merged([(String::new(), Ok(named)), (key, inverse)])
    }

    /// Whether each output has a sigmoid of its own, where the file tells.
    pub fn is_multi_label(&self) -> Option<bool> {
        match self.model["problem_type"].as_str()? {
            "multi_label_classification" => Some(true),
            "single_label_classification" => Some(false),
            _ => None,
        }
    }

    pub(super) fn heads(&self) -> Result<Option<usize>> {
        let stated = read(&self.model, "num_attention_heads")?.or(read(&self.arguments(), "num_heads")?);
        // transformers takes 12 at any width.
        Ok(stated.or(self.model_type().map(|_| 12)))
    }

    pub(super) fn epsilon(&self) -> Result<Option<f32>> {
        read(&self.model, "layer_norm_eps")
    }

    /// The key that states at which width and height a transformer's positions were learnt, and that size.
    pub(super) fn image_size(&self) -> Result<Option<(&'static str, [usize; 2])>> {
        let pretrained = &self.model["pretrained_cfg"];
        let fixed =
            read::<[usize; 3]>(pretrained, "input_size")?.filter(|_| pretrained["fixed_input_size"] == true);
        let stated = [
            ("image_size", transforms::sides(&self.model, "image_size")?),
            ("img_size", transforms::sides(&self.model["model_args"], "img_size")?),
            ("input_size", fixed.map(|[_, height, width]| [width, height])),
        ];
        Ok(stated.into_iter().find_map(|(key, size)| Some((key, size?))))
    }

    fn global_pool(&self) -> Result<Option<String>> {
        Ok(read(&self.model["model_args"], "global_pool")?.or(read(&self.model, "global_pool")?))
    }

    pub(super) fn pooling(&self) -> Result<Option<Pooling>> {
        match self.global_pool()?.as_deref() {
            None => Ok(None),
            Some("token") => Ok(Some(Pooling::Class)),
            Some("avg") => Ok(Some(Pooling::Mean)),
            Some(other) => bail!("it pools by `{other}`"),
        }
    }

    /// Whether it names code whose pooling the tensors then show.
    pub(super) fn names_code(&self) -> bool {
        self.timm_name().is_some()
            || (self.model_type().is_some() && self.model["architectures"][0].is_string())
    }

    /// The class that saved the weights, unless it is transformers' own and accounts for any head.
    pub(super) fn unknown_class(&self, has_head: bool) -> Option<&str> {
        let of_type = MODEL_TYPES.iter().find(|(name, _)| Some(*name) == self.model_type());
        let start = of_type.map_or("TimmWrapper", |(_, start)| start);
        let is_known = |class: &str| match class.strip_prefix(start) {
            Some("ForImageClassification") => true,
            Some("Model" | "Backbone") => !has_head,
            _ => false,
        };
        self.model["architectures"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str)
            .find(|class| !is_known(class))
    }

    /// The keys whose other values give another network with the same tensors.
    fn usual_values(&self) -> [(&'static str, Value); 7] {
        let is_resnet = self.name().is_some_and(|name| name.contains("resnet"));
        [
            ("hidden_act", json!(if is_resnet { "relu" } else { "gelu" })),
            ("downsample_in_first_stage", json!(false)),
            ("downsample_in_bottleneck", json!(false)),
            ("use_swiglu_ffn", json!(false)),
            ("do_pooling", json!(true)),
            ("interpolate_antialias", json!(self.model_type() == Some("dinov2_with_registers"))),
            ("interpolate_offset", json!(0)),
        ]
    }

    /// Refuses what no tensor would show, such as a blur before each stride or another activation.
    pub(super) fn check_is_supported(&self) -> Result<()> {
        let Some(name) = self.name() else { return Ok(()) };
        let is_of_timm = TIMM_RESNET.is_match(name) || sizes::timm_arguments(name).is_some();
        if !is_of_timm && MODEL_TYPES.iter().all(|(known, _)| *known != name) {
            return Err(foreign::lacking(&format!("`{name}`")));
        }
        let changed = self.usual_values().into_iter().filter_map(|(key, usual)| {
            Some((key, self.model.get(key).filter(|value| !sizes::agree(value, &usual))?))
        });
        let arguments = keys::unknown(&self.model["model_args"], &keys::OF_MODEL_ARGS);
        let pool =
            self.global_pool()?.filter(|pool| name.contains("resnet") && pool != "avg").map(Value::from);
        let first = changed.chain(arguments).next();
        match first.or(pool.as_ref().map(|pool| ("global_pool", pool))) {
            Some((key, value)) => Err(foreign::lacking(&format!("`{name}` with {key} = {value}"))),
            None => Ok(()),
        }
    }

    /// Refuses the configuration of another network than that of these tensors.
    pub(super) fn check_describes(&self, weights: &Weights, family: Family) -> Result<()> {
        let (architecture, arguments) = (weights.architecture(), self.arguments());
        if let Some(name) = self.name() {
            let has_layer_scale = weights.get("blocks.0.ls1.gamma").is_some();
            let is_named_for_it = name.contains("dinov2") || name.starts_with("deit3");
            let needs_layer_scale =
                arguments.get("init_values").map_or(is_named_for_it, |scale| !scale.is_null());
            let origin = if self.timm_name().is_some() { Origin::Timm } else { Origin::Transformers };
            let fits = match architecture {
                Architecture::ResNet { depth } => {
                    name == "resnet" || name.contains(&format!("resnet{depth}"))
                }
                _ => {
                    !name.contains("resnet")
                        && family == Family::Transformer { origin }
                        && has_layer_scale == needs_layer_scale
                }
            };
            ensure!(
                fits,
                "the config.json beside it describes `{name}`, but these tensors of {architecture} are not that network's: {KEEP_APART}"
            );
        }
        for (keys, shown) in sizes::shown_by(weights)? {
            for (key, part) in keys.iter().flat_map(|key| [(key, &self.model), (key, &arguments)]) {
                let stated = &part[key];
                ensure!(
                    stated.is_null() || sizes::agree(stated, &shown),
                    "by the config.json beside it `{key}` is {stated}, but the tensors have {shown}: {KEEP_APART}"
                );
            }
        }
        if let (Architecture::Vit(spec), Some((key, size @ [width, height]))) =
            (architecture, self.image_size()?)
        {
            let [across, down] = spec.grid.map(|patches| patches * spec.patch);
            ensure!(
                size.map(|side| side / spec.patch) == spec.grid,
                "by the config.json beside it `{key}` is {width}×{height}, but the tensors have positions for {across}×{down}: {KEEP_APART}"
            );
        }
        self.check_outputs(weights.classes())
    }

    /// Refuses a count of classes that is not the head's.
    pub(super) fn check_outputs(&self, outputs: usize) -> Result<()> {
        let stated = [
            (&self.model, "num_classes"),
            (&self.model["model_args"], "num_classes"),
            (&self.model, "num_labels"),
        ];
        // timm's 0 stands for a backbone, on which a head of one's own may sit.
        match stated.into_iter().find_map(|(part, key)| Some((key, part[key].as_u64()?))) {
            Some((key, count)) if outputs > 0 && count > 0 && count != outputs as u64 => {
                bail!(
                    "by the config.json beside it `{key}` is {count}, but the head has {outputs}: {KEEP_APART}"
                )
            }
            _ => Ok(()),
        }
    }

    /// A doubt for each file with settings that nothing here accounts for.
    pub(super) fn leftovers(&self, architecture: &Architecture) -> Vec<String> {
        let is_graph = matches!(architecture, Architecture::Onnx(_));
        // A graph has every setting of its network built in, and each `model_type` has keys of its own for them.
        let top = if is_graph && self.model_type().is_some() { &Value::Null } else { &self.model };
        let is_checked =
            |key: &str| self.name().is_some() && self.usual_values().iter().any(|(usual, _)| *usual == key);
        let problem = self
            .model
            .get("problem_type")
            .filter(|problem| !problem.is_null() && self.is_multi_label().is_none());
        let of_model = keys::unknown(top, &keys::OF_MODEL)
            .filter(|(key, _)| !is_checked(key))
            .chain(keys::unknown(&self.model["pretrained_cfg"], &keys::OF_PRETRAINED_CFG))
            .chain(problem.map(|problem| ("problem_type", problem)));
        let is_off = |key: &str, value: &Value| {
            *value == false && (key.starts_with("do_") || key == "use_square_size")
        };
        let of_preprocessor = keys::unknown(&self.preprocessor, &keys::OF_PREPROCESSOR)
            .filter(|(key, value)| !is_off(key, value))
            .chain(keys::unknown(&self.preprocessor["data_config"], &keys::OF_PRETRAINED_CFG));
        let of_foreign = unused("config.json", self.foreign_keys.iter().map(String::as_str))
            .map(|doubt| format!("{doubt}. The file is neither timm's nor transformers', so state its settings and move it away"));
        [
            unused("config.json", of_model.map(|(key, _)| key)),
            unused("preprocessor_config.json", of_preprocessor.map(|(key, _)| key)),
            of_foreign,
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_another_type_is_refused_and_not_left_to_a_default() {
        let config = |key: &str, value: &str| {
            Config::parse(Some(&format!(r#"{{"architectures": [], "{key}": {value}}}"#)), None).unwrap()
        };
        assert_eq!(config("num_attention_heads", "2").heads().unwrap(), Some(2));
        for value in ["2.0", r#""2""#, "-2", "[2]"] {
            let error = config("num_attention_heads", value).heads().unwrap_err();
            assert_eq!(error.to_string(), "cannot use `num_attention_heads`");
        }
        assert!(config("model_args", r#"{"num_heads": "2"}"#).heads().is_err());
        assert!(config("layer_norm_eps", r#""1e-6""#).epsilon().is_err());
    }
}
