//! The feed on tiny synthetic images. The two routes of the CPU stand in for two devices.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use endolake_frames::{Frame, kind};
use endolake_image::{Rgb, encode_png};
use endolake_ingest::pixels;
use endolake_io::hash::hash_bytes;
use endolake_lake::Recipe;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

use super::schedule::Task;
use super::*;
use crate::infer::features::feature_values;

const SIDE: usize = 4;
const SHADES: usize = 7;

static WEIGHTS: LazyLock<Weights> = LazyLock::new(|| Weights::random(18, 2, 1).unwrap());

fn image(shade: usize) -> Rgb {
    Rgb {
        width: SIDE,
        height: SIDE,
        pixels: (0..SIDE * SIDE * 3).map(|at| (35 * shade + at) as u8).collect(),
    }
}

fn shade(video: usize, frame: usize) -> usize {
    (3 * video + frame) % SHADES
}

fn network(backend: Backend, batch_size: usize) -> Network {
    let size = Preprocessing { width: SIDE, height: SIDE, ..Preprocessing::default() };
    Network::new(&WEIGHTS, &size, backend, Precision::F32, NonZeroUsize::new(batch_size)).unwrap()
}

fn recipe(video: usize) -> Recipe {
    Recipe::new(kind::FEATURES, "test").input("video", video.to_string())
}

fn unit(video: usize, frames: Vec<Frame>) -> Unit {
    Unit { frames, versions: vec![Version { recipe: recipe(video), stress: None }] }
}

fn on_cores<T: Send>(cores: usize, work: impl FnOnce() -> T + Send) -> T {
    // The feed only asks the pool for its size. Its threads use the global pool.
    rayon::ThreadPoolBuilder::new().num_threads(cores).build().unwrap().install(work)
}

struct Videos {
    lake: Lake,
    folder: TempDir,
}

impl Videos {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        for shade in 0..SHADES {
            std::fs::write(folder.path().join(format!("{shade}.png")), encode_png(&image(shade)).unwrap())
                .unwrap();
        }
        Self {
            lake: Lake::create(folder.path().join("lake").to_str().unwrap(), &endolake_metrics::TABLES)
                .unwrap(),
            folder,
        }
    }

    fn unit(&self, video: usize, length: usize) -> Unit {
        let frame = |frame| {
            let path = self.folder.path().join(format!("{}.png", shade(video, frame)));
            Frame {
                frame_key: format!("{video}_{frame}"),
                content_hash: Some(hash_bytes(&std::fs::read(&path).unwrap())),
                source: Some(path.display().to_string()),
                ..Frame::default()
            }
        };
        unit(video, (0..length).map(frame).collect())
    }

    fn infer(&self, networks: &mut [Network], units: Vec<Unit>) -> Result<()> {
        let frames = units.iter().map(|unit| unit.frames.len()).sum();
        run(&self.lake, networks, units.into_iter().map(Ok), frames, &Progress::new("", 0, "frames"))
    }

    fn is_stored(&self, video: usize) -> bool {
        self.lake.find(&recipe(video)).unwrap().is_some()
    }
}

#[test]
fn every_frame_gets_its_own_features_however_videos_share_batches_and_devices() {
    let mut networks = [network(Backend::cpu(), 1), network(Backend::plain_cpu(), 1)];
    let alone: Vec<_> =
        (0..SHADES).map(|shade| networks[0].classifier.run(&[image(shade)]).unwrap().features).collect();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for (cores, devices, batch_size) in [(1, 1, 1), (3, 1, 5), (1, 2, 16), (8, 2, 9), (5, 1, 1000)] {
        let videos = Videos::new();
        let lengths: Vec<usize> =
            (0..24).map(|video| random.random_range(1..if video % 8 == 1 { 40 } else { 4 })).collect();
        let units = lengths.iter().enumerate().map(|(video, &length)| videos.unit(video, length)).collect();
        networks.iter_mut().for_each(|network| network.batch_size = batch_size);
        on_cores(cores, || videos.infer(&mut networks[..devices], units)).unwrap();

        let mut all_routes = BTreeSet::new();
        for (video, &length) in lengths.iter().enumerate() {
            let artifact = videos.lake.find(&recipe(video)).unwrap().unwrap();
            let batch = videos.lake.read_batches(&artifact, "features", &[]).next().unwrap().unwrap();
            assert_eq!(batch.num_rows(), length);
            for (frame, features) in feature_values(&batch).chunks(512).enumerate() {
                assert_eq!(batch["frame_key"].as_string::<i32>().value(frame), format!("{video}_{frame}"));
                assert!(features.iter().zip(&alone[shade(video, frame)]).all(|(a, b)| (a - b).abs() < 1e-5));
            }
            let routes =
                BTreeSet::from_iter(batch["route"].as_string::<i32>().iter().flatten().map(str::to_owned));
            assert_eq!(routes.len(), 1, "a video stays on one device");
            all_routes.extend(routes);
        }
        assert_eq!(all_routes.len(), devices);
    }
}

#[test]
fn the_first_unreadable_video_is_the_error_and_those_before_it_are_kept() {
    let mut networks = [network(Backend::cpu(), 4)];
    for cores in [1, 6] {
        let videos = Videos::new();
        let mut units: Vec<_> = (0..6).map(|video| videos.unit(video, 30)).collect();
        for (video, frame) in [(2, 29), (4, 0)] {
            units[video].frames[frame].source = Some(format!("/absent/{video}.png"));
        }
        let error = on_cores(cores, || videos.infer(&mut networks, units)).unwrap_err();
        assert!(format!("{error:#}").contains("absent/2.png"), "{error:#}");
        assert_eq!([0, 1, 2, 4].map(|video| videos.is_stored(video)), [true, true, false, false]);
    }
}

#[test]
fn a_failing_device_or_lake_ends_the_run_with_its_error() {
    let videos = Videos::new();
    let units = || (0..40).map(|video| videos.unit(video, 20)).collect();
    let mut overflowing = network(Backend::cpu(), 4);
    overflowing.preprocessing.std = [f32::MIN_POSITIVE; 3];
    overflowing.classifier =
        Classifier::new(&WEIGHTS, &overflowing.preprocessing, &Backend::cpu(), Precision::F32).unwrap();
    let error = on_cores(3, || videos.infer(&mut [overflowing], units())).unwrap_err();
    assert!(error.to_string().contains("NaN or infinity"), "{error:#}");

    std::fs::write(videos.folder.path().join("lake/data"), "not a folder").unwrap();
    let error = on_cores(3, || videos.infer(&mut [network(Backend::cpu(), 4)], units())).unwrap_err();
    assert!(format!("{error:#}").contains("cannot write"), "{error:#}");
    assert!(!videos.is_stored(0));
}

#[test]
fn the_oldest_video_keeps_the_queue_while_the_network_is_the_slower_side() {
    let task = |order| Task::whole(Arc::new(unit(order, Vec::new())), order, 1);
    let (queue, [older, younger]) = (Queue::new(2), [0, 1].map(task));
    let [mut first, mut second] = [queue.producer(), queue.producer()];
    first.begin(&older);
    second.begin(&younger);
    let next_owners =
        || Some(queue.next_batch()?.0.iter().map(|place| place.attempt.order).collect::<Vec<_>>());
    assert!(first.push(&older, 0, 0, vec![image(0); 4]));
    thread::scope(|scope| {
        scope.spawn(move || second.push(&younger, 0, 0, vec![image(1); 2]));
        for _ in 0..200 {
            assert_eq!(next_owners().unwrap(), [0, 0]);
            thread::yield_now();
            assert!(first.push(&older, 0, 0, vec![image(0); 2]));
        }
        drop(first);
        assert_eq!(Vec::from_iter(iter::from_fn(next_owners)), [[0, 0], [0, 0], [1, 1]]);
    });
}

#[test]
fn a_video_gets_its_share_of_the_cores() {
    let videos = Videos::new();
    let units = [(0, 24), (1, 7), (2, 1)].map(|(video, length)| Ok(videos.unit(video, length)));
    let schedule = Schedule::new(&videos.lake, units.into_iter(), 32, 8);
    let first = schedule.next().unwrap();
    assert_eq!([first.cores, schedule.next().unwrap().cores], [6, 2]);
    schedule.decoded(&first, Ok(vec![image(0); 24]));
    assert_eq!(schedule.next().unwrap().cores, 1);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_long_video_is_shared_in_sections_and_read_whole_if_they_fail() {
    let videos = Videos::new();
    // Synthetic. After a seek into the second, a gradual refresh holds back the first frames.
    for (video, (encoding, can_be_cut)) in
        [("keyint=100", true), ("keyint=100:intra-refresh=1", false)].into_iter().enumerate()
    {
        let path = videos.folder.path().join(format!("{video}.mp4"));
        let arguments = format!(
            "-v error -f lavfi -i testsrc=size=128x32:duration=48 -pix_fmt yuv420p -x264-params {encoding}"
        );
        assert!(
            std::process::Command::new("ffmpeg")
                .args(arguments.split(' '))
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        let hash = endolake_io::video::hash_file(&endolake_io::PinnedFile::new(&path)).unwrap();
        let frame = |index| Frame {
            frame_key: format!("{index}"),
            source: Some(path.display().to_string()),
            content_hash: Some(format!("{hash}#{index}")),
            ..Frame::default()
        };
        let frames: Vec<_> = (0..1200).step_by(11).map(frame).collect();
        let sections = pixels::sections(&frames, 500).unwrap();
        let succeeds = |section: &pixels::Section| {
            section
                .batches(&frames, endolake_image::Framing::whole([SIDE; 2]), 8)
                .unwrap()
                .all(|batch| batch.is_ok())
        };
        assert!(sections.len() > 1 && sections.iter().all(succeeds) == can_be_cut, "{encoding}");

        let mut networks = [network(Backend::cpu(), 8), network(Backend::cpu(), 8)];
        let images = pixels::for_network(&frames, endolake_image::Framing::whole([SIDE; 2]), frames.len(), 1)
            .next()
            .unwrap()
            .unwrap();
        let expected = networks[0].classifier.run(&images).unwrap().features;
        on_cores(3, || videos.infer(&mut networks, vec![unit(video, frames)])).unwrap();
        let artifact = videos.lake.find(&recipe(video)).unwrap().unwrap();
        let batch = videos.lake.read_batches(&artifact, "features", &[]).next().unwrap().unwrap();
        assert!(feature_values(&batch) == expected, "{encoding}");
    }
}
