//! Agreement with pytorch-ood, PyTorch and scikit-learn, through `oracle.py`.

use std::collections::HashMap;
use std::process::Command;

use candle_core::{Device, Tensor};
use endolake_image::Rgb;
use endolake_nn::training::{HeadKind, Readout, Recipe, Trainer};
use endolake_nn::{Backend, Classifier, Precision, Preprocessing, Weights};
use endolake_ood::{Detector, Fitter, GradientNetwork, Images, Kind, Matrix, Model, Samples, Separation};

use crate::support::{Case, assert_close, cluster_head, clusters, images, settings};

const SIDE: usize = 40;

/// Runs one part of the script on named tensors, and returns its named lists.
fn ask(part: &str, inputs: Vec<(&str, Tensor)>) -> HashMap<String, Vec<f64>> {
    let python = std::env::var_os("ENDOLAKE_TEST_PYTHON").expect("ENDOLAKE_TEST_PYTHON is not set");
    let file = tempfile::NamedTempFile::new().unwrap();
    candle_core::safetensors::save(&inputs.into_iter().collect(), file.path()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ood/oracle.py");
    let output = Command::new(python).args([script, part]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn tensor(matrix: &Matrix) -> Tensor {
    Tensor::from_slice(matrix.values(), (matrix.len(), matrix.width()), &Device::Cpu).unwrap()
}

fn bytes(values: impl IntoIterator<Item = u8>) -> Tensor {
    Tensor::from_iter(values, &Device::Cpu).unwrap()
}

fn pixels(images: &[Rgb]) -> Tensor {
    let pixels = bytes(images.iter().flat_map(|image| image.pixels.iter().copied()));
    pixels.reshape((images.len(), SIDE, SIDE, 3)).unwrap()
}

#[test]
#[ignore = "needs Python with pytorch-ood"]
fn feature_detectors_and_metrics_agree_with_pytorch_ood() {
    let (case, (weight, bias)) = (Case::clusters(500, 40), cluster_head(40));
    let test = case.set(clusters(200, 40, 1.3, 2));
    let expected = ask(
        "features",
        vec![
            ("train", tensor(&case.train.features)),
            ("labels", Tensor::from_iter(case.labels.iter().map(|&y| i64::from(y)), &Device::Cpu).unwrap()),
            ("test", tensor(&test.features)),
            ("weight", tensor(&weight)),
            ("bias", Tensor::new(&bias, &Device::Cpu).unwrap()),
        ],
    );
    let ridges = "mds.delta=2e-9 rmds.delta=2e-9 mahalanobis++.delta=2e-9";
    let score = |kind, fixed: &str| case.fit(kind, fixed).unwrap().score(test.samples()).unwrap();
    for kind in crate::support::feature_kinds().filter(|&kind| kind != Kind::Ncdd) {
        println!("{kind}");
        assert_close(&score(kind, ridges), &expected[&kind.name()], 1e-4);
    }
    for variant in ["p", "s"] {
        let found = score(Kind::Ash, &format!("ash.variant={variant}"));
        assert_close(&found, &expected[&format!("ash-{variant}")], 1e-4);
    }
    let m = Separation::of(&expected["id_scores"], &expected["ood_scores"]).unwrap();
    let found = [m.auroc, m.fpr95_ood, m.aupr_in_trapz, m.aupr_out_trapz, m.aupr_in, m.aupr_out];
    assert_close(&found, &expected["metrics"], 1e-6);
}

#[test]
#[ignore = "needs Python with pytorch-ood"]
fn network_detectors_and_training_agree_with_pytorch() {
    let (backend, start) = (Backend::cpu(), Weights::random(18, 3, 1).unwrap());
    let preprocessing = Preprocessing { width: SIDE, height: SIDE, ..Preprocessing::default() };
    let sets = [(24, 60, 1), (9, 60, 2), (9, 90, 3)];
    let sets = sets.map(|(count, noise, seed)| images(count, SIDE, noise, seed));
    let labels: Vec<u32> = (0..24).map(|number| number % 3).collect();

    let train = |head| {
        let recipe =
            Recipe { head, augment: None, learning_rate: 1e-3, weight_decay: 0.5, ..Recipe::plain(3, 1) };
        let mut trainer = Trainer::new(&start, &preprocessing, &recipe, &backend).unwrap();
        let first = trainer.checkpoint().unwrap();
        let mut loader = trainer.loader();
        let batches = [(); 3].map(|()| loader.load(sets[0].clone(), labels.clone()).unwrap());
        let losses = batches.map(|batch| trainer.step(batch, None).unwrap().loss);
        (bytes(first), losses, trainer.weights().unwrap())
    };
    let (plain_start, plain_losses, plain) = train(HeadKind::Linear);
    let (cosine_start, cosine_losses, cosine) = train(HeadKind::GOdin);
    let expected = ask(
        "network",
        vec![
            ("plain_start", plain_start),
            ("cosine_start", cosine_start),
            ("plain", bytes(plain.to_safetensors().unwrap())),
            ("cosine", bytes(cosine.to_safetensors().unwrap())),
            ("train", pixels(&sets[0])),
            ("id", pixels(&sets[1])),
            ("ood", pixels(&sets[2])),
        ],
    );
    assert_close(&plain_losses, &expected["plain_losses"], 2e-3);
    assert_close(&cosine_losses, &expected["cosine_losses"], 2e-3);
    let mut classifier = Classifier::new(&cosine, &preprocessing, &backend, Precision::F32).unwrap();
    let features = classifier.run(&sets[2]).unwrap().features;
    let logits = Readout::new(&cosine).unwrap().logits(&features).unwrap();
    let logits: Vec<f64> = logits.into_iter().map(f64::from).collect();
    assert_close(&logits, &expected["cosine_logits"], 2e-3);

    let ridge = format!("mdsens.delta={}", 1e-6 / 24.0);
    for (name, weights, kind, fixed) in [
        ("odin", &plain, Kind::Odin, "odin.temperature=1000 odin.epsilon=0.0014"),
        ("odin-strong", &plain, Kind::Odin, "odin.temperature=2 odin.epsilon=0.02"),
        ("g-odin", &cosine, Kind::GOdin, "g-odin.epsilon=0.02"),
        ("mdsens", &plain, Kind::MdsEns, ""),
        ("mdsens-nudged", &plain, Kind::MdsEns, "mdsens.epsilon=0.002"),
        ("mdsens-openood", &plain, Kind::MdsEns, "mdsens.preset=openood"),
        ("mdsens-tuned", &plain, Kind::MdsEns, ""),
    ] {
        let network = GradientNetwork::new(weights, &preprocessing, &backend).unwrap();
        let streams = sets.each_ref().map(|set| {
            move |visit: &mut dyn FnMut(&[Rgb]) -> anyhow::Result<()>| set.chunks(5).try_for_each(visit)
        });
        let [train, id, ood] = streams.each_ref().map(|batches| Samples {
            images: Some(Images { network: &network, batches }),
            ..Samples::default()
        });
        let model = Model::from_weights(weights).unwrap();
        let mut fitter = Fitter::new(&model, train, Some(&labels)).unwrap();
        if name == "mdsens-tuned" {
            fitter = fitter.with_validation(id, Some(ood)).unwrap();
        }
        let detector = fitter.fit(kind, &settings(&format!("{fixed} {ridge}")));
        let saved = detector.unwrap().save().unwrap();
        let found = Detector::load(&saved.json, &saved.safetensors).unwrap().score(ood).unwrap();

        // Softened probabilities all lie near 1/3, so errors are judged against the scores' range.
        let bound = |pick: fn(f64, f64) -> f64| expected[name].iter().copied().reduce(pick).unwrap();
        let (low, range) = (bound(f64::min), bound(f64::max) - bound(f64::min));
        let scaled = |scores: &[f64]| scores.iter().map(|s| (s - low) / range).collect::<Vec<_>>();
        println!("{name}");
        assert_close(&scaled(&found), &scaled(&expected[name]), 0.01);
    }
}
