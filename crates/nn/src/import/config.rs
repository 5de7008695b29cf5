//! What timm's or transformers' `config.json` says of a network.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Value, json};

use super::foreign;
use super::transforms::{self, read};
use crate::{Architecture, Pooling, Preprocessing};

/// timm's names for exactly our networks.
static TIMM_NAMES: LazyLock<Regex> = LazyLock::new(|| {
    let resnet = r"(tv_|ssl_|swsl_|gluon_)?resnet(18|34|50|101|152)(_v1b)?";
    let vit = r"(vit|deit3?)_(tiny|small|medium|base|large|huge)_patch\d+(_reg4)?_(\d+|dinov2)(_miil|_in21k|_dino)?";
    Regex::new(&format!("^({resnet}|{vit})$")).expect("the pattern is valid")
});
const MODEL_TYPES: [&str; 4] = ["resnet", "vit", "dinov2", "dinov2_with_registers"];
/// Those of timm's `model_args` that are read here, show in the tensors, or matter only in training.
const KNOWN_ARGUMENTS: [&str; 11] = [
    "num_classes",
    "global_pool",
    "num_heads",
    "img_size",
    "dynamic_img_size",
    "patch_size",
    "embed_dim",
    "depth",
    "init_values",
    "in_chans",
    "zero_init_last",
];

/// Each part is null where there is none.
#[derive(Default)]
pub struct Config {
    model: Value,
    preprocessor: Value,
}

impl Config {
    /// From the texts of `config.json` and `preprocessor_config.json`. Some other program's `config.json` is ignored.
    pub fn parse(model: Option<&str>, preprocessor: Option<&str>) -> Result<Self> {
        ensure!(!model.is_some_and(|text| text.trim().is_empty()), "config.json is empty: save it again");
        let marks = ["pretrained_cfg", "crop_pct", "transformers_version", "architectures"];
        let model = model.filter(|text| marks.iter().any(|mark| text.contains(&format!("\"{mark}\""))));
        let parse = |text: Option<&str>| text.map_or(Ok(Value::Null), serde_json::from_str);
        Ok(Self {
            model: parse(model).context("cannot read config.json")?,
            preprocessor: parse(preprocessor).context("cannot read preprocessor_config.json")?,
        })
    }

    /// Both parts, for a fingerprint.
    pub fn to_json(&self) -> Value {
        json!([self.model, self.preprocessor])
    }

    pub(super) fn is_there(&self) -> bool {
        self.timm_name().or(self.model_type()).is_some()
    }

    fn timm_name(&self) -> Option<&str> {
        self.model["architecture"].as_str()
    }

    fn model_type(&self) -> Option<&str> {
        self.model["model_type"].as_str().filter(|_| self.timm_name().is_none())
    }

    pub fn preprocessing(&self) -> Result<Option<Preprocessing>> {
        let of_timm = [&self.preprocessor["data_config"], &self.model["pretrained_cfg"], &self.model];
        if self.preprocessor.is_object() && of_timm[0].is_null() {
            return transforms::of_transformers(&self.preprocessor, self.model_type())
                .map(Some)
                .context("in preprocessor_config.json");
        }
        let found =
            of_timm.into_iter().find(|part| part["input_size"].is_array() || part.get("crop_pct").is_some());
        found.map(transforms::of_timm).transpose().context("in config.json")
    }

    /// The names of the outputs, unless they are placeholders.
    pub fn classes(&self) -> Option<Vec<String>> {
        let names: Vec<&Value> = match (&self.model["label_names"], &self.model["id2label"]) {
            (Value::Array(names), _) => names.iter().collect(),
            (_, Value::Object(names)) => {
                (0..names.len()).map(|index| names.get(&index.to_string())).collect::<Option<_>>()?
            }
            _ => return None,
        };
        names
            .into_iter()
            .map(|name| name.as_str().filter(|name| !name.starts_with("LABEL_")).map(str::to_owned))
            .collect()
    }

    pub fn is_multi_label(&self) -> bool {
        self.model["problem_type"] == "multi_label_classification"
    }

    pub(super) fn heads(&self) -> Result<Option<usize>> {
        Ok(read(&self.model, "num_attention_heads")?.or(read(&self.model["model_args"], "num_heads")?))
    }

    pub(super) fn epsilon(&self) -> Result<Option<f32>> {
        read(&self.model, "layer_norm_eps")
    }

    fn global_pool(&self) -> Result<Option<String>> {
        Ok(read(&self.model["model_args"], "global_pool")?.or(read(&self.model, "global_pool")?))
    }

    pub(super) fn pooling(&self) -> Result<Option<Pooling>> {
        match self.global_pool()?.as_deref() {
            None => Ok(None),
            Some("token") => Ok(Some(Pooling::Class)),
            Some("avg") => Ok(Some(Pooling::Mean)),
            Some(other) => anyhow::bail!("it pools by `{other}`"),
        }
    }

    /// Refuses what no tensor would show, such as a blur before each stride or another activation.
    pub(super) fn check_is_supported(&self) -> Result<()> {
        let Some(name) = self.timm_name().or(self.model_type()) else { return Ok(()) };
        if !TIMM_NAMES.is_match(name) && !MODEL_TYPES.contains(&name) {
            return Err(foreign::lacking(&format!("`{name}`")));
        }
        let is_resnet = name.contains("resnet");
        let usual = [
            ("hidden_act", json!(if is_resnet { "relu" } else { "gelu" })),
            ("downsample_in_first_stage", json!(false)),
            ("downsample_in_bottleneck", json!(false)),
            ("use_swiglu_ffn", json!(false)),
        ];
        let changed = usual
            .iter()
            .filter_map(|(key, usual)| Some((*key, self.model.get(key).filter(|value| *value != usual)?)));
        let arguments = self.model["model_args"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value));
        let arguments = arguments.filter(|(key, _)| !KNOWN_ARGUMENTS.contains(key) && !key.contains("drop"));
        let pool = self.global_pool()?.filter(|pool| is_resnet && pool != "avg").map(Value::from);
        match changed.chain(arguments).chain(pool.iter().map(|pool| ("global_pool", pool))).next() {
            Some((key, value)) => Err(foreign::lacking(&format!("`{name}` with {key} = {value}"))),
            None => Ok(()),
        }
    }

    pub(super) fn check_describes(&self, architecture: &Architecture) -> Result<()> {
        let Some(name) = self.timm_name().or(self.model_type()) else { return Ok(()) };
        let fits = match architecture {
            Architecture::ResNet { depth } => name == "resnet" || name.contains(&format!("resnet{depth}")),
            _ => !name.contains("resnet"),
        };
        ensure!(
            fits,
            "the config.json beside it describes `{name}`, but it is {architecture}: keep the two apart"
        );
        Ok(())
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
