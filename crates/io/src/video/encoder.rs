//! Writes frames as an mp4 file that any player opens.

use std::fs::File;
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use endolake_image::{Rgb, resize};

use super::messages::Messages;
use super::program::{FFMPEG, NO_FFMPEG, input};
use crate::TempFolder;

const FILE_NAME: &str = "video.mp4";

pub struct Encoder {
    ffmpeg: Child,
    size: [usize; 2],
    folder: TempFolder,
    messages: Messages,
}

impl Encoder {
    pub fn start([width, height]: [usize; 2], frames_a_second: u32) -> Result<Self> {
        let folder = TempFolder::new()?;
        let mut ffmpeg = Command::new(&*FFMPEG)
            .args(["-v", "error", "-y", "-f", "rawvideo", "-pix_fmt", "rgb24"])
            .args(["-s", &format!("{width}x{height}"), "-r", &frames_a_second.to_string(), "-i", "pipe:0"])
            // Players want subsampled chroma, which takes even sides.
            .args(["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-crf", "12", "-f", "mp4"])
            .arg(input(&folder.path().join(FILE_NAME)))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .context(NO_FFMPEG)?;
        Ok(Self { messages: Messages::of(&mut ffmpeg), ffmpeg, size: [width, height], folder })
    }

    /// A frame of another size is stretched to fit.
    pub fn push(&mut self, image: Rgb) -> Result<()> {
        let pixels = resize(image, self.size[0], self.size[1])?.pixels;
        let written = self.ffmpeg.stdin.as_mut().expect("standard input is piped").write_all(&pixels);
        written.or_else(|error| self.wait().and(Err(error.into())))
    }

    pub fn finish(mut self, out: &mut impl Write) -> Result<()> {
        self.wait()?;
        io::copy(&mut File::open(self.folder.path().join(FILE_NAME))?, out)?;
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let status = self.ffmpeg.wait()?;
        ensure!(status.success(), "ffmpeg cannot write the video: {}", self.messages.lines().join("\n"));
        Ok(())
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        self.ffmpeg.kill().ok();
        self.ffmpeg.wait().ok();
    }
}
