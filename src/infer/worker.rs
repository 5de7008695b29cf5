//! How an executor does a task of inference. Results go to the lake.

use std::sync::{Arc, Mutex};
use std::{iter, slice};

use anyhow::Context;
use endolake_cluster::Worker;
use endolake_frames::Frame;
use endolake_io::progress::Progress;
use endolake_io::text;
use endolake_lake::Lake;
use endolake_metrics::TABLES;

use super::feed::{self, Network};
use super::tasks::{Task, Work};
use super::{Compute, Scorer, pending};
use crate::model::{Fit, Model};

#[derive(Default)]
struct ExecutorDevice {
    /// Those not in use, by model and settings: loading one takes longer than a short video.
    idle: Mutex<Vec<(String, Network)>>,
    /// Each running task holds a clone.
    tasks: Arc<()>,
}

/// What an executor does with a task. `own` chooses its devices, of which there are `devices`.
pub fn worker(own: Compute, devices: usize) -> Worker {
    let own_devices: Vec<ExecutorDevice> = iter::repeat_with(ExecutorDevice::default).take(devices).collect();
    let choosing = Mutex::new(());
    Arc::new(move |task| {
        let Task { lake, model, work } = serde_json::from_str(task)?;
        let lake = Lake::open(&lake, &TABLES)
            .context("an executor needs the same lake as its client, by the same path")?;
        let model = Model::open(lake.artifact(&model)?)?;
        match work {
            Work::Infer { frames_path, stresses, precision, batch_size } => {
                let frames: Vec<Frame> = serde_json::from_slice(&lake.read_temp_object(&frames_path)?)?;
                let (device, _running) = {
                    let _alone = choosing.lock();
                    let least_busy =
                        (0..devices).min_by_key(|&device| Arc::strong_count(&own_devices[device].tasks));
                    least_busy
                        .map(|device| (device, own_devices[device].tasks.clone()))
                        .context("there is no device")?
                };
                let idle = || own_devices[device].idle.lock().expect("the list does not panic");
                let key = format!("{} {precision} {batch_size:?}", model.artifact.id);
                let compute = Compute { precision: precision.parse()?, batch_size, ..own.clone() };
                let load = || {
                    let backends = compute.for_inference(model.card.architecture.as_ref())?;
                    // ONNX Runtime may reach fewer devices.
                    let backend = backends[device % backends.len()].clone();
                    pending::network(&model, &model.weights(&lake)?, backend, &compute)
                };
                let loaded = idle().pop().filter(|(other, _)| *other == key);
                let mut network = loaded.map_or_else(load, |(_, network)| Ok(network))?;
                let first = frames.first().map_or("", |frame| &frame.frame_key);
                tracing::info!(
                    "inferring {} from `{first}` on {}",
                    text::count(frames.len(), "frame"),
                    network.backend
                );
                let (count, unit) =
                    (frames.len(), pending::unit(frames, &stresses, &model, compute.precision));
                let progress = Progress::new("inferring", (count * stresses.len()) as u64, "frames");
                feed::run(&lake, slice::from_mut(&mut network), iter::once(unit), count, &progress)?;
                idle().push((key, network));
                Ok(())
            }
            Work::Score { features, temperature, fit } => {
                let fit = fit.map(|id| Fit::open(lake.artifact(&id)?)).transpose()?;
                let scorer = match &fit {
                    Some(fit) => Scorer::new(&model, Some(fit)),
                    None => Scorer::calibrated(&model, temperature),
                };
                features.iter().try_for_each(|id| scorer.score_unit(&lake, &lake.artifact(id)?).map(drop))
            }
        }
    })
}
