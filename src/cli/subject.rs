//! The arguments with which `fit` and `infer` name what they work on.

#[derive(clap::Args)]
pub struct Subject {
    /// A dataset in the lake
    #[arg(long)]
    pub dataset: String,
    /// A model in the lake, a safetensors or PyTorch file, or a Hugging Face name
    #[arg(long)]
    pub model: String,
    /// The model's name in the lake [default: its own, or the file's]
    #[arg(long)]
    pub name: Option<String>,
}
