//! The keys of a configuration that are accounted for: each is read, checked against the tensors, or changes no score.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

fn any_of(patterns: &[&str]) -> Regex {
    let all = patterns.join(" ").split_whitespace().collect::<Vec<_>>().join("|");
    Regex::new(&format!("^({all})$")).expect("the pattern is valid")
}

const LABELS: &str = "num_classes num_labels labels label_names label_descriptions id2label label2id";
const PRETRAINED: &str = "input_size fixed_input_size interpolation crop_pct crop_mode mean std \
    test_input_size test_crop_pct min_input_size pool_size test_pool_size first_conv classifier custom_load \
    architecture tag url file hf_hub_id hf_hub_filename source license description origin_url paper_name paper_ids notes";

/// At the top of `config.json`, where older versions of timm also put what is now `pretrained_cfg`.
pub static OF_MODEL: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        LABELS,
        PRETRAINED,
        "pretrained_cfg model_args num_features global_pool model_type architectures problem_type",
        "hidden_size num_hidden_layers num_attention_heads intermediate_size mlp_ratio image_size patch_size",
        "num_channels qkv_bias num_register_tokens layer_norm_eps depths hidden_sizes embedding_size layer_type",
        // Only training uses these.
        r"\w*drop(out)?_(prob|rate|path_rate) initializer_range layerscale_value gradient_checkpointing finetuning_task",
        // These shape outputs that a classifier does not use.
        "encoder_stride use_mask_token pooler_act pooler_output_size _?out_features _?out_indices stage_names",
        "apply_layernorm reshape_hidden_states output_hidden_states output_attentions return_dict",
        // These tell where the file came from, or how PyTorch schedules its work.
        r"transformers_version (torch_)?dtype _name_or_path _commit_hash _?attn_implementation\w* use_cache",
        "chunk_size_feed_forward tie_word_embeddings is_encoder_decoder torchscript",
    ])
});

pub static OF_PRETRAINED_CFG: LazyLock<Regex> = LazyLock::new(|| any_of(&[LABELS, PRETRAINED]));

pub static OF_MODEL_ARGS: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "num_classes global_pool num_heads img_size dynamic_img_size patch_size embed_dim depth mlp_ratio",
        "qkv_bias reg_tokens init_values in_chans",
        // Only training uses these.
        r"\w*drop\w*_rate zero_init_last weight_init fix_init",
    ])
});

pub static OF_PREPROCESSOR: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "image_processor_type feature_extractor_type data_config size crop_size crop_pct default_to_square resample",
        "do_resize do_center_crop do_rescale rescale_factor do_normalize image_mean image_std",
        // Frames are always RGB, and the rest tells how tensors are handed over.
        "do_convert_rgb (input_)?data_format return_tensors device disable_grouping",
        "_?processor_class _valid_processor_keys architecture transformers_version",
    ])
});

/// Words that mark a key of a training script's own configuration as one of training or bookkeeping.
static OF_TRAINING: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "lr learning epochs? steps batch seed optimizer optim decay momentum loss scheduler warmup patience dropout",
        "workers device gpus? amp dir path log logging wandb project run experiment folds? train training val",
    ])
});

pub fn is_of_training(key: &str) -> bool {
    key.to_lowercase().split(['_', '-']).any(|word| OF_TRAINING.is_match(word))
}

/// The entries of `part` that say something, and that `known` does not match.
pub fn unknown<'a>(part: &'a Value, known: &'a Regex) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    let entries = part.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
    entries.filter(move |(key, value)| !known.is_match(key) && !is_empty(value))
}
