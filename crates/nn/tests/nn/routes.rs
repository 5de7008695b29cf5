//! The tuned route, on every instruction set, against the network that a GPU runs, here on the plain route.

use anyhow::Result;
use endolake_nn::candle_core::{DType, Device, Tensor, Var};
use endolake_nn::{Backend, Classifier, Precision, ResNet, Size, Trainable, Weights, Work};

use crate::support::*;

fn assert_inference_agrees(
    weights: &Weights,
    routes: &[Backend],
    (count, width, height): (usize, usize, usize),
) -> Result<()> {
    let images = noise_images(count, width, height);
    let run = |route| Classifier::new(weights, &sized(width, height), &route, Precision::F32)?.run(&images);
    let expected = run(Backend::plain_cpu())?;
    for route in routes {
        let (actual, what) = (run(route.clone())?, format!("{route} at {width}x{height}"));
        assert_close(&actual.features, &expected.features, 1e-4, &what);
        assert_close(&actual.logits, &expected.logits, 1e-4, &what);
    }
    Ok(())
}

#[test]
fn inference_agrees_on_odd_and_tiny_inputs() -> Result<()> {
    assert_inference_agrees(&RESNET18, &tuned_routes(), (3, 67, 50))?;
    for shape in [(1, 1, 1), (2, 2, 37), (1, 130, 97)] {
        assert_inference_agrees(&RESNET18, &[Backend::cpu()], shape)?;
    }
    Ok(())
}

/// A stage's output, the gradients of its input and parameters, by name.
fn differentiate(network: &ResNet, stage: usize, x: &Tensor, train: bool) -> Result<Vec<(String, Vec<f32>)>> {
    let x = Var::from_tensor(x)?;
    let output = network.stage(stage, &x, train)?;
    let gradients = (&output * uniform(output.dims(), -1.0..1.0, 9)?)?.sum_all()?.backward()?;
    let variables = [("input".to_owned(), x)].into_iter().chain(network.parameters());
    let found = variables.filter_map(|(name, variable)| Some((name, values(gradients.get(&variable)?))));
    Ok([("output".to_owned(), values(&output))].into_iter().chain(found).collect())
}

fn assert_gradients_agree(
    weights: &Weights,
    routes: &[Backend],
    cases: &[(usize, [usize; 4])],
) -> Result<()> {
    let plain = ResNet::new(weights, &Backend::plain_cpu(), Precision::F32)?;
    let tuned = routes.iter().map(|route| ResNet::new(weights, route, Precision::F32));
    let tuned = tuned.collect::<Result<Vec<_>>>()?;
    for (stage, shape) in cases {
        let x = uniform(shape, -1.0..1.0, 3)?;
        // Training goes first, so that evaluation also compares the running statistics that it left.
        for train in [true, false] {
            let expected = differentiate(&plain, *stage, &x, train)?;
            for (network, route) in tuned.iter().zip(routes) {
                let actual = differentiate(network, *stage, &x, train)?;
                assert!(actual.len() == expected.len() && actual.len() >= 5);
                for ((name, actual), (_, expected)) in actual.iter().zip(&expected) {
                    assert_close(
                        actual,
                        expected,
                        1e-3,
                        &format!("{route}, {shape:?}, train {train}, {name}"),
                    );
                }
            }
        }
    }
    Ok(())
}

#[test]
fn gradients_agree_on_odd_and_tiny_inputs() -> Result<()> {
    let cases = [
        (0, [2, 13, 18, 3]),
        (0, [4, 1, 2, 3]),
        (1, [2, 5, 7, 64]),
        (1, [3, 1, 3, 64]),
        (2, [2, 7, 10, 64]),
        (3, [5, 3, 2, 128]),
    ];
    assert_gradients_agree(&RESNET18, &tuned_routes(), &cases)
}

#[test]
fn bottleneck_blocks_agree() -> Result<()> {
    let (weights, best) = (varied_weights(50)?, [Backend::cpu()]);
    assert_inference_agrees(&weights, &best, (2, 35, 44))?;
    assert_gradients_agree(&weights, &best, &[(1, [2, 4, 5, 64]), (2, [2, 3, 4, 256])])
}

#[test]
fn gradients_agree_where_sums_are_split_into_parts_and_blocks() -> Result<()> {
    let cases = [(0, [3, 30, 41, 3]), (2, [9, 18, 21, 64]), (1, [70, 5, 5, 64]), (3, [2, 7, 9, 128])];
    assert_gradients_agree(&smooth_weights(18)?, &[Backend::cpu()], &cases)
}

#[test]
fn equal_maxima_share_no_gradient() -> Result<()> {
    // Away from the border, a flat image makes every pooling window a nine-way tie.
    let x = Tensor::ones((1, 24, 26, 3), DType::F32, &Device::Cpu)?;
    let run = |route| differentiate(&ResNet::new(&RESNET18, &route, Precision::F32)?, 0, &x, false);
    for ((name, actual), (_, expected)) in run(Backend::cpu())?.iter().zip(run(Backend::plain_cpu())?) {
        assert_close(actual, &expected, 1e-4, name);
    }
    Ok(())
}

#[test]
fn half_precision_is_close_and_is_refused_on_the_tuned_route() -> Result<()> {
    let (images, size) = (noise_images(1, 20, 17), sized(20, 17));
    let expected = Classifier::new(&RESNET18, &size, &Backend::cpu(), Precision::F32)?.run(&images)?;
    let half = Classifier::new(&RESNET18, &size, &Backend::plain_cpu(), Precision::F16)?.run(&images)?;
    assert_within(&half.logits, &expected.logits, 0.01, "logits");
    assert!(
        error_of(Classifier::new(&RESNET18, &size, &Backend::cpu(), Precision::F16)).contains("needs a GPU")
    );
    Ok(())
}

#[test]
fn the_plain_route_passes_the_check_of_a_gpu_in_every_precision() -> Result<()> {
    for work in
        [Work::Training(Precision::F32), Work::Inference(Precision::F16), Work::Training(Precision::Bf16)]
    {
        for agreement in Backend::plain_cpu().check(work, Size::Tiny)? {
            println!("{agreement}");
            assert!(agreement.holds(), "{agreement}");
        }
    }
    Ok(())
}

#[test]
fn a_frozen_network_gives_the_input_gradient_through_all_its_stages() -> Result<()> {
    let (weights, x) = (smooth_weights(18)?, Var::from_tensor(&uniform(&[2, 21, 34, 3], -2.0..2.0, 15)?)?);
    let gradient = |route: Backend| {
        let features = ResNet::frozen(&weights, &route, Precision::F32)?.features(&x, false)?;
        anyhow::Ok(values(
            (&features * uniform(features.dims(), -1.0..1.0, 9)?)?.sum_all()?.backward()?.get(&x).unwrap(),
        ))
    };
    assert_close(&gradient(Backend::plain_cpu())?, &gradient(Backend::cpu())?, 1e-3, "input gradient");
    Ok(())
}

#[test]
#[ignore = "slow: it runs batches at 224x224 on the plain route"]
fn full_batches_in_half_precision_pass_the_check() -> Result<()> {
    for agreement in Backend::plain_cpu().check(Work::Training(Precision::Bf16), Size::Full)? {
        assert!(agreement.holds(), "{agreement}");
    }
    Ok(())
}
