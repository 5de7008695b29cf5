//! Writes frames as an mp4 file that any player opens.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use endolake_image::{Rgb, resize};
use tempfile::NamedTempFile;

use super::{FFMPEG, NO_FFMPEG, input};

pub struct Encoder {
    ffmpeg: Child,
    size: [usize; 2],
    video: NamedTempFile,
    messages: File,
}

impl Encoder {
    pub fn start([width, height]: [usize; 2], frames_a_second: u32) -> Result<Self> {
        let (video, messages) = (NamedTempFile::new()?, tempfile::tempfile()?);
        let ffmpeg = Command::new(&*FFMPEG)
            .args(["-v", "error", "-y", "-f", "rawvideo", "-pix_fmt", "rgb24"])
            .args(["-s", &format!("{width}x{height}"), "-r", &frames_a_second.to_string(), "-i", "pipe:0"])
            // Players want subsampled chroma, which takes even sides.
            .args(["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-crf", "12", "-f", "mp4"])
            .arg(input(video.path()))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(messages.try_clone()?)
            .spawn()
            .context(NO_FFMPEG)?;
        Ok(Self { ffmpeg, size: [width, height], video, messages })
    }

    /// A frame of another size is stretched to fit.
    pub fn push(&mut self, image: Rgb) -> Result<()> {
        let pixels = resize(image, self.size[0], self.size[1])?.pixels;
        let written = self.ffmpeg.stdin.as_mut().expect("standard input is piped").write_all(&pixels);
        written.or_else(|error| self.wait().and(Err(error.into())))
    }

    pub fn finish(mut self, out: &mut impl Write) -> Result<()> {
        self.wait()?;
        io::copy(&mut self.video.reopen()?, out)?;
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let status = self.ffmpeg.wait()?;
        let mut messages = String::new();
        self.messages.rewind()?;
        self.messages.read_to_string(&mut messages)?;
        ensure!(status.success(), "ffmpeg cannot write the video: {}", messages.trim());
        Ok(())
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        self.ffmpeg.kill().ok();
        self.ffmpeg.wait().ok();
    }
}
