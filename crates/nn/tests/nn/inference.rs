//! What a classifier promises, and how devices are chosen.

use anyhow::Result;
use endolake_image::Rgb;
use endolake_nn::candle_core::{Device, Tensor};
use endolake_nn::{Backend, Classifier, DeviceChoice, Outputs, Precision, Preprocessing, ResNet, Trainable};

use crate::support::*;

fn classifier(preprocessing: &Preprocessing) -> Result<Classifier> {
    Classifier::new(&RESNET18, preprocessing, &Backend::cpu(), Precision::F32)
}

#[test]
fn a_frame_does_not_depend_on_the_batch_its_neighbours_or_the_threads() -> Result<()> {
    // The first size takes Winograd's route in every layer; the second is mostly padding.
    for (width, height) in [(101, 130), (20, 9)] {
        let images = noise_images(7, width, height);
        let mut classifier = classifier(&sized(width, height))?;
        let alone = images
            .chunks(1)
            .map(|image| on_threads(1, || classifier.run(image)))
            .collect::<Result<Vec<_>>>()?;
        assert_ne!(alone[0], alone[1]);
        for (threads, order) in
            [(1, &[0, 1, 2, 3, 4, 5, 6][..]), (2, &[6, 6, 0, 3, 1]), (5, &[4]), (16, &[5, 2, 0])]
        {
            let batch: Vec<_> = order.iter().map(|&index| images[index].clone()).collect();
            let expected = Outputs {
                features: order.iter().flat_map(|&index| alone[index].features.clone()).collect(),
                logits: order.iter().flat_map(|&index| alone[index].logits.clone()).collect(),
            };
            assert!(
                on_threads(threads, || classifier.run(&batch))? == expected,
                "{threads} threads, {order:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_classifier_is_the_trainable_network_in_evaluation_mode() -> Result<()> {
    let (images, size) = (noise_images(2, 45, 33), sized(45, 33));
    let network = ResNet::frozen(&RESNET18, &Backend::cpu(), Precision::F32)?;
    let x = network.input(&images, &size)?;
    let mut classifier = classifier(&size)?;
    let outputs = classifier.run(&images)?;
    assert_close(&outputs.logits, &values(&network.head(&network.features(&x, false)?)?), 1e-4, "logits");
    assert_eq!(classifier.run_normalised(&x)?, outputs);

    let pixel = Rgb { width: 1, height: 1, pixels: vec![0, 51, 255] };
    let preprocessing = Preprocessing {
        width: 1,
        height: 1,
        mean: [0.5, 0.1, 0.0],
        std: [0.25, 0.5, 2.0],
        ..Preprocessing::default()
    };
    assert_within(&values(&network.input(&[pixel], &preprocessing)?), &[-2.0, 0.2, 0.5], 1e-6, "input");
    Ok(())
}

#[test]
fn bad_input_is_an_error_and_no_input_is_none() -> Result<()> {
    let mut classifier = classifier(&sized(8, 6))?;
    assert_eq!(classifier.run(&[])?, Outputs::default());
    assert!(error_of(classifier.run(&noise_images(1, 6, 8))).contains("is 6x8, but the network takes 8x6"));
    assert!(
        error_of(classifier.run(&[Rgb { width: 8, height: 6, pixels: vec![0; 5] }]))
            .contains("needs 144 bytes")
    );
    let broken = (uniform(&[1, 6, 8, 3], 0.0..1.0, 1)? * f64::NAN)?;
    assert!(error_of(classifier.run_normalised(&broken)).contains("NaN"));
    assert!(error_of(sized(0, 8).check()).contains("no pixels"));
    assert!(error_of(Preprocessing { std: [1.0, 0.0, 1.0], ..sized(8, 8) }.check()).contains("std"));
    assert!(
        error_of(Preprocessing { mean: [123.7, 116.3, 103.5], ..sized(8, 8) }.check()).contains("0 to 1")
    );
    Ok(())
}

#[test]
fn one_nan_anywhere_in_a_batch_is_an_error_on_every_route() -> Result<()> {
    let routes = tuned_routes().into_iter().map(|route| (route, Precision::F32));
    for (route, precision) in routes.chain(Precision::ALL.map(|precision| (Backend::plain_cpu(), precision)))
    {
        let mut classifier = Classifier::new(&RESNET18, &sized(9, 8), &route, precision)?;
        for at in [0, 100, 2 * 8 * 9 * 3 - 1] {
            let batch = (0..2 * 8 * 9 * 3).map(|index| if index == at { f32::NAN } else { 0.5 });
            let batch = Tensor::from_iter(batch, &Device::Cpu)?.reshape((2, 8, 9, 3))?;
            assert!(error_of(classifier.run_normalised(&batch)).contains("NaN"), "{route}, {precision}");
        }
    }
    Ok(())
}

#[test]
fn an_overflow_in_f16_is_an_error_whose_advice_works() -> Result<()> {
    // The largest f16 is 65,504.
    let batch = uniform(&[1, 8, 9, 3], -6e4..6e4, 1)?;
    let mut weights = RESNET18.clone();
    weights.insert("conv1.weight", (RESNET18.get("conv1.weight").unwrap() * 50.0)?);
    let run = |precision| {
        Classifier::new(&weights, &sized(9, 8), &Backend::plain_cpu(), precision)?.run_normalised(&batch)
    };
    assert!(error_of(run(Precision::F16)).contains("try bf16 or f32"));
    assert_close(&run(Precision::Bf16)?.features, &run(Precision::F32)?.features, 3e-2, "features");
    Ok(())
}

#[test]
fn devices_are_named_and_an_absent_one_is_an_error() -> Result<()> {
    for name in ["auto", "cpu", "cuda:3", "cuda:2,0", "cuda:all"] {
        let choice: DeviceChoice = serde_json::from_value(name.into())?;
        assert_eq!(serde_json::to_value(choice)?, name);
    }
    for name in ["gpu", "cuda:", "cuda:-1", "cuda:0,", ""] {
        assert!(error_of(name.parse::<DeviceChoice>()).contains("use auto, cpu or cuda:N"));
    }
    assert!(error_of(DeviceChoice::Gpus(vec![999]).processors()).contains("cuda:999"));
    assert!(error_of("cuda:1,1".parse::<DeviceChoice>()).contains("twice"));
    assert!(on_threads(3, || Backend::cpu().to_string()).ends_with(", 3 threads, tuned route"));
    for name in ["f32", "f16", "bf16"] {
        assert_eq!(name.parse::<Precision>()?.to_string(), name);
        assert_eq!(serde_json::from_value::<Precision>(name.into())?.to_string(), name);
    }
    assert!(error_of("f8".parse::<Precision>()).contains("use f32, f16 or bf16"));
    Ok(())
}
