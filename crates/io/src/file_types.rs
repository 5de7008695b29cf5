//! What a file's name says about it.

pub const IMAGES: &[&str] = &["jpg", "jpeg", "png"];
pub const VIDEOS: &[&str] =
    &["mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "wmv", "ts", "mts", "flv"];
pub const ARCHIVES: &[&str] = &["zip", "tar", "tar.gz", "tgz"];
pub const OTHER_IMAGES: &[&str] = &["bmp", "tif", "tiff", "webp", "gif", "heic", "dcm"];
pub const PARQUET: &[&str] = &["parquet", "pq"];
pub const TEXT_TABLES: &[&str] = &["csv", "tsv", "txt", "json", "jsonl", "xml"];
pub const OTHER_TABLES: &[&str] =
    &["xlsx", "npy", "npz", "csv.gz", "tsv.gz", "txt.gz", "json.gz", "jsonl.gz"];
pub const METADATA: &str = "metadata.csv";

/// Hidden files and what macOS, Windows and Office leave behind.
pub fn is_litter(path: &str) -> bool {
    path.split('/').any(|name| {
        name.starts_with('.')
            || name.starts_with("~$")
            || ["__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"].contains(&name)
    })
}

/// Whether a file name ends in one of the extensions, in any letter case.
pub fn has_extension(name: &str, extensions: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    extensions.iter().any(|extension| name.strip_suffix(extension).is_some_and(|stem| stem.ends_with('.')))
}
