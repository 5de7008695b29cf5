//! Decodes a selection of a video's frames.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use endolake_image::Rgb;

use super::messages::{self, Messages};
use super::packets::Keyframe;
use super::program::{NO_FFMPEG, ffmpeg, input};
use super::streams::VIDEO_STREAM;
use crate::{PinnedFile, shutdown};

/// More threads than this do not speed up one video.
const MAX_THREADS: usize = 16;
/// ffmpeg gives the edge of a picture more weight than our resize does. For sides of at least this many pixels, that
/// moves the mean pixel by about half a grey level or less.
const SMALLEST_SCALED_SIDE: usize = 64;

/// The frames `first`, `first + step` and so on, counted from 0. The others are decoded, but never converted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Selection {
    pub first: i64,
    pub step: i64,
    /// Decoding starts at this keyframe, which is selected too.
    pub after: Option<Keyframe>,
    /// Decoding ends at this keyframe's time. It is selected too, and so is any frame beyond its index.
    pub until: Option<Keyframe>,
}

impl Selection {
    pub const ALL: Self = Self { first: 0, step: 1, after: None, until: None };

    pub fn holds(&self, index: i64) -> bool {
        let is_seam = [self.after, self.until].iter().flatten().any(|keyframe| keyframe.index == index);
        is_seam || (index >= self.first && (index - self.first) % self.step == 0)
    }

    /// Options for ffmpeg's input.
    fn seek(&self) -> Vec<String> {
        let mut options = Vec::from_iter(self.after.or(self.until).map(|_| "-copyts".to_owned()));
        if let Some(Keyframe { time, time_base: [numerator, denominator], .. }) = self.after {
            // Rounded up, since a moment too early would land on the keyframe before.
            let microseconds = (1e6 * time as f64 * numerator as f64 / denominator as f64).ceil();
            options.extend(["-noaccurate_seek", "-seek_timestamp", "1", "-ss"].map(str::to_owned));
            options.push(format!("{microseconds}us"));
        }
        options
    }

    fn filters(&self) -> String {
        let origin = self.after.map_or(0, |keyframe| keyframe.index);
        let (first, step) = (self.first - origin, self.step);
        let (mut filters, mut wanted) = (String::new(), format!("gte(n,{first})*not(mod(n-{first},{step}))"));
        if let Some(Keyframe { time, time_base: [numerator, denominator], .. }) = self.after {
            filters += &format!("settb={numerator}/{denominator},trim=start_pts={time},");
            wanted += "+eq(n,0)";
        }
        if let Some(Keyframe { index, time, time_base: [numerator, denominator] }) = self.until {
            filters += &format!("settb={numerator}/{denominator},trim=end_pts={},", time.saturating_add(1));
            wanted += &format!("+gte(n,{})", index - origin);
        }
        format!("{filters}select='{wanted}'")
    }
}

/// Options for ffmpeg's input. Where the picture's size changes, the count of frames goes on, as a [`Selection`] needs,
/// and later frames are scaled to the first one's size. A video that is also rotated would come out garbled.
pub(super) const KEEP_FILTERS: &[&str] = &["-reinit_filter", "0"];

pub struct Decoder {
    ffmpeg: Child,
    frames: BufReader<ChildStdout>,
    messages: Messages,
    file: PinnedFile,
}

impl Decoder {
    /// With a `size`, ffmpeg scales frames before it converts their colours, which is several times faster.
    ///
    /// The caller must still resize them. A side under [`SMALLEST_SCALED_SIDE`] comes three times as long or more, and
    /// a video with full chroma comes unscaled, so that a lossless one gives the very pixels of its images.
    pub fn open(
        file: &PinnedFile,
        selection: Selection,
        size: Option<[usize; 2]>,
        threads: usize,
    ) -> Result<Self> {
        let side = |own: &str, wanted: Option<usize>| {
            let scaled = match wanted {
                None => own.to_owned(),
                Some(wanted @ SMALLEST_SCALED_SIDE..) => wanted.to_string(),
                Some(wanted) => format!("min({own},{})", (3 * wanted).max(96)),
            };
            format!("'if(eq(hsub,1),{own},{scaled})'")
        };
        let (width, height) = (side("iw", size.map(|size| size[0])), side("ih", size.map(|size| size[1])));
        // Chroma is interpolated, as a JPEG decoder does it. ffmpeg has fast exact code only for planar RGB, so the
        // second `scale` interleaves that.
        let scale =
            format!("scale={width}:{height}:flags=bilinear+full_chroma_int+accurate_rnd,format=gbrp,scale");
        Self::start(file, selection, &scale, threads, KEEP_FILTERS)
    }

    pub(super) fn start(
        file: &PinnedFile,
        selection: Selection,
        scale: &str,
        threads: usize,
        input_options: &[&str],
    ) -> Result<Self> {
        let filters = format!("{},settb=1,setpts=N,{scale}", selection.filters());
        let mut ffmpeg = ffmpeg()
            .args(["-threads", &threads.min(MAX_THREADS).to_string(), "-filter_threads", "1"])
            .args(input_options)
            .args(selection.seek())
            .arg("-i")
            .arg(input(file.path()))
            // Frames are renumbered and passed through, so that timing neither repeats nor drops one.
            .args(["-map", VIDEO_STREAM, "-vf", &filters, "-fps_mode", "passthrough"])
            .args(["-enc_time_base", "1:1", "-pix_fmt", "rgb24", "-c:v", "ppm", "-threads", "1"])
            // Unbuffered, a frame is one write.
            .args(["-avioflags", "direct", "-f", "image2pipe", "pipe:1"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context(NO_FFMPEG)?;
        let frames = BufReader::new(ffmpeg.stdout.take().expect("standard output is piped"));
        Ok(Self { messages: Messages::of(&mut ffmpeg), ffmpeg, frames, file: file.clone() })
    }

    pub fn next_frame(&mut self) -> Result<Option<Rgb>> {
        let mut header = String::new();
        for _ in 0..3 {
            self.frames.read_line(&mut header)?;
        }
        let ["P6", width, height, "255"] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            ensure!(header.is_empty(), "ffmpeg wrote something other than a frame");
            return self.finish().map(|()| None);
        };
        let (width, height): (usize, usize) = (width.parse()?, height.parse()?);
        let mut pixels = vec![0; width * height * 3];
        if let Err(error) = self.frames.read_exact(&mut pixels) {
            return self.finish().and(Err(error.into()));
        }
        // For each frame, since a caller may stop at any.
        self.file.check()?;
        Ok(Some(Rgb { width, height, pixels }))
    }

    /// Ends the decoding early. It is an error if ffmpeg has reported damage so far.
    pub fn stop(&mut self) -> Result<()> {
        self.ffmpeg.kill()?;
        self.ffmpeg.wait()?;
        self.remark(false).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        let status = self.ffmpeg.wait()?;
        self.remark(!status.success())?;
        ensure!(status.success(), "ffmpeg failed with {status}");
        Ok(())
    }

    pub(super) fn remark(&mut self, has_failed: bool) -> Result<Option<String>> {
        shutdown::pause_if_ending();
        self.file.check()?;
        messages::check(self.messages.lines(), has_failed)
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        self.ffmpeg.kill().ok();
        self.ffmpeg.wait().ok();
    }
}
