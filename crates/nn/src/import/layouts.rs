//! The names that each library gives a network's tensors, and ours for them, which are timm's.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    ResNet,
    Transformer { origin: Origin },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Or DINOv2's own code, which has the same names.
    Timm,
    Transformers,
    Torchvision,
}

pub struct Layout {
    pub family: Family,
    /// Two names by which the network is found, after any prefix.
    pub marks: [&'static str; 2],
    /// Matches the start of every name in the backbone.
    backbone: Regex,
    /// Applied in turn.
    renames: Vec<(Regex, &'static str)>,
}

impl Layout {
    fn new(
        family: Family,
        marks: [&'static str; 2],
        backbone: &str,
        renames: &[(&str, &'static str)],
    ) -> Self {
        let regex = |pattern: &str| Regex::new(pattern).expect("the pattern is valid");
        let renames = renames.iter().map(|&(pattern, name)| (regex(pattern), name)).collect();
        Self { family, marks, backbone: regex(&format!(r"^({backbone})(\.|$)")), renames }
    }

    /// `None` for a tensor outside the backbone.
    pub fn rename(&self, name: &str) -> Option<String> {
        let replace =
            |name: String, (pattern, new): &(Regex, &str)| pattern.replace(&name, *new).into_owned();
        self.backbone.is_match(name).then(|| self.renames.iter().fold(name.to_owned(), replace))
    }

    /// Whether its names are ours already.
    pub fn is_plain_resnet(&self) -> bool {
        self.family == Family::ResNet && self.renames.is_empty()
    }
}

pub static LAYOUTS: LazyLock<[Layout; 6]> = LazyLock::new(|| {
    let transformer = |origin| Family::Transformer { origin };
    [
        Layout::new(
            Family::ResNet,
            ["layer1.0.conv1.weight", "layer4.0.conv1.weight"],
            "conv1|bn1|layer[1-4]",
            &[],
        ),
        // `nn.Sequential(*resnet.children())`
        Layout::new(
            Family::ResNet,
            ["4.0.conv1.weight", "7.0.downsample.0.weight"],
            "[0-7]",
            &[
                (r"^0\.", "conv1."),
                (r"^1\.", "bn1."),
                (r"^[23]\.", "conv1.$0"),
                (r"^4\.", "layer1."),
                (r"^5\.", "layer2."),
                (r"^6\.", "layer3."),
                (r"^7\.", "layer4."),
            ],
        ),
        Layout::new(
            Family::ResNet,
            ["embedder.embedder.convolution.weight", "encoder.stages.0.layers.0.layer.0.convolution.weight"],
            "embedder|encoder",
            &[
                (r"^embedder\.embedder", "layer.0"),
                (r"^encoder\.stages\.0\.layers", "layer1"),
                (r"^encoder\.stages\.1\.layers", "layer2"),
                (r"^encoder\.stages\.2\.layers", "layer3"),
                (r"^encoder\.stages\.3\.layers", "layer4"),
                (r"^encoder", "layer4.encoder"),
                (r"shortcut\.convolution", "downsample.0"),
                (r"shortcut\.normalization", "downsample.1"),
                (r"layer\.(\d)\.convolution", "conv#$1"),
                (r"layer\.(\d)\.normalization", "bn#$1"),
                ("#0", "1"),
                ("#1", "2"),
                ("#2", "3"),
            ],
        ),
        Layout::new(
            transformer(Origin::Timm),
            ["pos_embed", "blocks.0.attn.qkv.weight"],
            r"\w+_tokens?|pos_embed|patch_embed|blocks|norm\w*|fc_norm|rope|attn_pool|pre_logits",
            &[("^register_tokens", "reg_token")],
        ),
        Layout::new(
            transformer(Origin::Transformers),
            ["embeddings.position_embeddings", "embeddings.patch_embeddings.projection.weight"],
            "embeddings|encoder|layers|layernorm|pooler",
            &[
                (r"^embeddings\.", ""),
                ("^position_embeddings", "pos_embed"),
                ("^register_tokens", "reg_token"),
                (r"^patch_embeddings\.projection", "patch_embed.proj"),
                (r"^(encoder\.layer|layers)\.", "blocks."),
                ("^layernorm", "norm"),
                ("layernorm_before", "norm1"),
                ("layernorm_after", "norm2"),
                (r"attention\.(attention\.query|q_proj)", "attn.q"),
                (r"attention\.(attention\.key|k_proj)", "attn.k"),
                (r"attention\.(attention\.value|v_proj)", "attn.v"),
                (r"attention\.(output\.dense|o_proj)", "attn.proj"),
                (r"intermediate\.dense", "mlp.fc1"),
                (r"output\.dense", "mlp.fc2"),
                (r"layer_scale(\d)\.lambda1", "ls$1.gamma"),
            ],
        ),
        Layout::new(
            transformer(Origin::Torchvision),
            ["class_token", "encoder.pos_embedding"],
            "class_token|conv_proj|encoder",
            &[
                ("^class_token", "cls_token"),
                ("^conv_proj", "patch_embed.proj"),
                (r"^encoder\.pos_embedding", "pos_embed"),
                (r"^encoder\.layers\.encoder_layer_", "blocks."),
                (r"^encoder\.ln", "norm"),
                ("ln_", "norm"),
                (r"self_attention\.in_proj_", "attn.qkv."),
                (r"self_attention\.out_proj", "attn.proj"),
                (r"mlp\.(0|linear_1)", "mlp.fc1"),
                (r"mlp\.(3|linear_2)", "mlp.fc2"),
            ],
        ),
    ]
});
