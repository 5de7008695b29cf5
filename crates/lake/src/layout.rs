//! Where a lake keeps its records, and the version of that format.

use object_store::path::Path;

pub const FORMAT_VERSION: u32 = 1;
pub const MANIFESTS: &str = "manifests";
pub const NAMES: &str = "names";

pub fn manifest_path(id: &str) -> Path {
    Path::from(format!("{MANIFESTS}/{id}.json"))
}

pub fn id_in(folder: &str, path: &str) -> Option<String> {
    let id = path.strip_prefix(folder)?.strip_prefix('/')?.strip_suffix(".json")?;
    id.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| id.to_owned())
}
