//! Models by their Hugging Face name, with the variables, token and cache of its own client.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use endolake_io::download::{cached, download, refusal_status};
use endolake_io::file_types::has_extension;
use endolake_io::hash::sha256;
use endolake_io::{cache, describe_error};
use regex::Regex;

/// The first that is there is taken.
pub const WEIGHT_FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
pub const CONFIG_FILES: [&str; 2] = ["config.json", "preprocessor_config.json"];

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?$").expect("the pattern is valid")
});

/// Whether the text has the form `OWNER/MODEL[@REVISION]`, and not that of a weights file.
pub fn is_name(text: &str) -> bool {
    NAME.is_match(text) && !is_weights_file(text)
}

pub fn is_weights_file(text: &str) -> bool {
    has_extension(text, &["safetensors", "pt", "pth", "bin", "ckpt", "tar", "onnx"])
}

/// An empty variable counts as none.
fn variable(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn home() -> Option<PathBuf> {
    let caches =
        || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches()?.join("huggingface")))
}

fn token() -> Option<String> {
    let saved = || {
        let path = variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home()?.join("token")))?;
        Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
    };
    let token = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved);
    token.filter(|_| !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

/// Where each of a model's files lies on this machine, by its name.
pub type Files = BTreeMap<&'static str, PathBuf>;

/// The weights and any configuration. They are downloaded once, and need no network after that.
pub fn fetch(name: &str) -> Result<Files> {
    let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
    let repository = Repository { id, revision };
    if let Some(files) = repository.fetched_before()? {
        return Ok(files);
    }
    let online =
        if is_set("HF_HUB_OFFLINE") { Err(anyhow!("HF_HUB_OFFLINE is set")) } else { repository.download() };
    let error = match online {
        Ok(Some(files)) => return Ok(files),
        Ok(None) => bail!(
            "`{name}` is no file, and Hugging Face has no model of that name with {}",
            WEIGHT_FILES.join(" or ")
        ),
        Err(error) => error,
    };
    // The hub does not tell a model that is not there from one that may not be seen.
    if let Some(status @ (401 | 403)) = refusal_status(&error) {
        bail!(
            "`{name}` is no file, and Hugging Face answered {status}: check the name's spelling, and for a private or gated model run `hf auth login` or set HF_TOKEN"
        );
    }
    let copy =
        repository.in_clients_cache()?.map_or_else(|| repository.in_own_cache(), |files| Ok(Some(files)))?;
    let reason = describe_error(&error);
    let files = copy.with_context(|| {
        format!("`{name}` is no file and in no cache, and Hugging Face did not give it: {reason}")
    })?;
    tracing::info!("using the cached copy of `{name}`: {reason}");
    Ok(files)
}

struct Repository<'a> {
    id: &'a str,
    revision: &'a str,
}

impl Repository<'_> {
    fn url(&self, file: &str) -> String {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        format!(
            "{}/{}/resolve/{}/{file}",
            endpoint.trim_end_matches('/'),
            self.id,
            self.revision.replace('/', "%2F")
        )
    }

    /// Lists the files that the model has, once all have been downloaded.
    fn list_path(&self) -> Result<PathBuf> {
        Ok(cache::folder("hub")?.join(&sha256(self.url(""))[..32]))
    }

    fn fetched_before(&self) -> Result<Option<Files>> {
        let Ok(list) = fs::read_to_string(self.list_path()?) else { return Ok(None) };
        Ok(self.in_own_cache()?.filter(|files| files.keys().copied().eq(list.lines())))
    }

    fn download(&self) -> Result<Option<Files>> {
        let token = token();
        let files = gather(|file| match download(&self.url(file), token.as_deref()) {
            Err(error) if refusal_status(&error) == Some(404) => Ok(None),
            path => path.map(Some),
        })?;
        if let Some(files) = &files {
            fs::write(self.list_path()?, Vec::from_iter(files.keys().copied()).join("\n"))?;
        }
        Ok(files)
    }

    fn in_own_cache(&self) -> Result<Option<Files>> {
        gather(|file| cached(&self.url(file)))
    }

    fn in_clients_cache(&self) -> Result<Option<Files>> {
        let Some(cache) = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")))
        else {
            return Ok(None);
        };
        let folder = cache.join(format!("models--{}", self.id.replace('/', "--")));
        let commit = fs::read_to_string(folder.join("refs").join(self.revision));
        let snapshot = folder.join("snapshots").join(commit.as_deref().map_or(self.revision, str::trim));
        gather(|file| Ok(Some(snapshot.join(file)).filter(|path| path.is_file())))
    }
}

/// `None` without weights.
fn gather(find: impl Fn(&str) -> Result<Option<PathBuf>>) -> Result<Option<Files>> {
    let found = |file: &'static str| find(file).transpose().map(|path| path.map(|path| (file, path)));
    let Some(weights) = WEIGHT_FILES.into_iter().find_map(found).transpose()? else { return Ok(None) };
    CONFIG_FILES.into_iter().filter_map(found).chain([Ok(weights)]).collect::<Result<_>>().map(Some)
}
