//! Finds the `ffmpeg` program, and starts its commands.

use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, OnceLock};

use anyhow::{Context, Result};
use endolake_image::MAX_PIXELS;
use endolake_pip::{file_in, package_folders};

pub(super) const NO_FFMPEG: &str = "video needs the program `ffmpeg` (5.1 or later) on the PATH. Install it with \
    `apt install ffmpeg`, `brew install ffmpeg`, `winget install ffmpeg`, `conda install -c conda-forge ffmpeg` or `pip install imageio-ffmpeg`";

/// Containers only: a playlist that is named like a video could make ffmpeg read other files.
const CONTAINERS: &str = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,nut,h264,hevc";

/// The one on the PATH, or else the one of the wheel's `video` extra.
pub(super) static FFMPEG: LazyLock<PathBuf> = LazyLock::new(|| {
    let name = PathBuf::from(format!("ffmpeg{EXE_SUFFIX}"));
    if env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(&name).is_file()) {
        return name;
    }
    let binary = |folder: PathBuf| file_in(&folder.join("binaries"), |name| name.starts_with("ffmpeg-"));
    package_folders("imageio_ffmpeg").find_map(binary).unwrap_or(name)
});

/// A process asks once.
pub fn ffmpeg_version() -> Result<String> {
    static VERSION: OnceLock<String> = OnceLock::new();
    if let Some(version) = VERSION.get() {
        return Ok(version.clone());
    }
    let output = Command::new(&*FFMPEG).arg("-version").stdin(Stdio::null()).output().context(NO_FFMPEG)?;
    // It starts with "ffmpeg version 7.1".
    let version =
        String::from_utf8_lossy(&output.stdout).split_whitespace().nth(2).unwrap_or("unknown").to_owned();
    Ok(VERSION.get_or_init(|| version).clone())
}

/// The start of a command that reads one local video file.
pub(super) fn ffmpeg() -> Command {
    let mut command = Command::new(&*FFMPEG);
    command.args(["-nostdin", "-v", "error", "-xerror", "-protocol_whitelist", "file"]);
    command
        .args(["-format_whitelist", CONTAINERS, "-max_pixels", &MAX_PIXELS.to_string()])
        .stdin(Stdio::null());
    command
}

pub(super) fn input(path: &Path) -> OsString {
    let mut input = OsString::from("file:");
    input.push(path);
    input
}
