//! Gradients against finite differences, and what training promises about repeating and resuming.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use endolake_nn::candle_core::{Device, Tensor, Var};
use endolake_nn::{Backend, Optimiser, Precision, ResNet, STAGES, SgdSettings, Trainable, Weights};

use crate::support::*;

const SHAPES: [[usize; 4]; STAGES] =
    [[2, 9, 12, 3], [2, 5, 6, 64], [2, 7, 8, 64], [3, 3, 4, 128], [3, 4, 3, 256]];

fn dot(left: &Tensor, right: &Tensor) -> f64 {
    values(left).iter().zip(values(right)).map(|(left, right)| f64::from(*left) * f64::from(right)).sum()
}

/// Checks the gradient of each variable that `function` depends on along a random direction, and returns their names.
fn check_against_differences(
    variables: &[(String, Var)],
    relative_step: f64,
    function: impl Fn() -> Result<Tensor>,
) -> Result<Vec<String>> {
    let output = function()?;
    let probe = uniform(output.dims(), -1.0..1.0, 11)?;
    let gradients = (output * &probe)?.sum_all()?.backward()?;
    let mut checked = Vec::new();
    for (name, variable) in variables {
        let Some(gradient) = gradients.get(variable) else { continue };
        let start = variable.as_detached_tensor().copy()?;
        let direction = uniform(start.dims(), -1.0..1.0, 12)?;
        let step = relative_step * f64::from(start.sqr()?.mean_all()?.to_scalar::<f32>()?).sqrt();
        let at = |step: f64| {
            variable.set(&(&start + (&direction * step)?)?)?;
            anyhow::Ok(dot(&function()?, &probe))
        };
        let measured = (at(step)? - at(-step)?) / (2.0 * step);
        variable.set(&start)?;
        let derived = f64::from((gradient * &direction)?.sum_all()?.to_scalar::<f32>()?);
        // The slope along a random direction is typically this large, though any one may be near zero.
        let typical = f64::from(gradient.sqr()?.sum_all()?.to_scalar::<f32>()? / 3.0).sqrt();
        assert!(
            (measured - derived).abs() < 0.02 * typical,
            "{name}: {measured} against {derived}, of {typical}"
        );
        checked.push(name.clone());
    }
    Ok(checked)
}

fn check_stages(route: Backend, stages: usize) -> Result<(ResNet, BTreeSet<String>)> {
    let network = ResNet::new(&smooth_weights(18)?, &route, Precision::F32)?;
    let mut checked = BTreeSet::new();
    for (stage, shape) in SHAPES.iter().enumerate().take(stages) {
        let x = Var::from_tensor(&uniform(shape, -1.0..1.0, 13)?)?;
        let variables = [network.parameters(), vec![("input".to_owned(), x.clone())]].concat();
        for (train, step) in [(false, 5e-2), (true, 1e-2)] {
            // Long steps rise above rounding, but batch statistics bend the function, and the max-pool has kinks.
            let step = if stage == 0 { 2e-3 } else { step };
            let names = check_against_differences(&variables, step, || network.stage(stage, &x, train))?;
            assert!(names.iter().any(|name| name == "input"));
            checked.extend(names);
        }
    }
    Ok((network, checked))
}

#[test]
fn every_gradient_matches_finite_differences() -> Result<()> {
    let (network, mut checked) = check_stages(Backend::cpu(), STAGES)?;
    let x = Var::from_tensor(&uniform(&[2, 2, 3, 512], -1.0..1.0, 14)?)?;
    let variables = [network.parameters(), vec![("pooled input".to_owned(), x.clone())]].concat();
    checked.extend(check_against_differences(&variables, 3e-2, || network.head(&network.pool(&x)?))?);
    // 20 convolutions with a batch norm each, and the head.
    assert_eq!(variables.len(), 20 * 3 + 2 + 1);
    assert!(variables.iter().all(|(name, _)| checked.contains(name)));
    Ok(())
}

#[test]
fn the_plain_route_matches_finite_differences() -> Result<()> {
    // The later stages repeat the operations of stage 2.
    assert_eq!(check_stages(Backend::plain_cpu(), 3)?.1.len(), 10 * 3 + 1);
    Ok(())
}

#[test]
fn a_frozen_network_gives_the_same_input_gradient_any_number_of_times() -> Result<()> {
    let (frozen, trainable) = (
        ResNet::frozen(&RESNET18, &Backend::cpu(), Precision::F32)?,
        ResNet::new(&RESNET18, &Backend::cpu(), Precision::F32)?,
    );
    assert!(frozen.parameters().is_empty());
    let x = Var::from_tensor(&uniform(&[2, 21, 34, 3], -2.0..2.0, 15)?)?;
    let gradient = |loss: &Tensor| anyhow::Ok(values(loss.backward()?.get(&x).unwrap()));
    let expected = gradient(&trainable.features(&x, false)?.sum_all()?)?;
    let loss = frozen.features(&x, false)?.sum_all()?;
    for _ in 0..2 {
        assert_close(&gradient(&loss)?, &expected, 0.0, "input gradient");
    }
    Ok(())
}

type Checkpoint = (Weights, Option<HashMap<String, Tensor>>);

fn train((weights, velocity): Checkpoint, steps: usize) -> Result<Checkpoint> {
    let network = ResNet::new(&weights, &Backend::cpu(), Precision::F32)?;
    let settings = SgdSettings { learning_rate: 0.01, momentum: 0.9, nesterov: true, weight_decay: 1e-3 };
    let mut sgd = Optimiser::sgd(network.parameters(), settings, network.backend())?;
    velocity.iter().try_for_each(|velocity| sgd.restore(velocity, 0))?;
    let x = network.input(&noise_images(13, 70, 52), &sized(70, 52))?;
    for _ in 0..steps {
        sgd.minimise(&network.head(&network.features(&x, true)?)?.sqr()?.mean_all()?)?;
    }
    Ok((network.weights()?, Some(sgd.state()?.into_iter().collect())))
}

#[test]
fn training_is_the_same_to_the_bit_on_any_threads_and_after_resuming() -> Result<()> {
    let start = (RESNET18.clone(), None);
    let straight = on_threads(1, || train(start.clone(), 2))?.0.to_safetensors()?;
    let halfway = on_threads(3, || train(start, 1))?;
    assert!(halfway.0.to_safetensors()? != straight);
    assert!(on_threads(8, || train(halfway, 1))?.0.to_safetensors()? == straight);
    Ok(())
}

#[test]
fn minimising_is_a_step_even_when_a_kernel_is_used_many_times() -> Result<()> {
    let x = uniform(&SHAPES[0], -1.0..1.0, 17)?;
    let kernel_after = |descend: fn(&mut Optimiser, &Tensor) -> Result<()>| {
        let network = ResNet::new(&RESNET18, &Backend::cpu(), Precision::F32)?;
        let (_, kernel) = network.parameters().swap_remove(0);
        let pass = |x: &Tensor| anyhow::Ok(network.stage(0, x, true)?.sqr()?.mean_all()?);
        let loss = ((pass(&x)? + pass(&x.sqr()?)?)? + kernel.sqr()?.sum_all()?)?;
        let settings = SgdSettings { learning_rate: 0.3, momentum: 0.0, nesterov: false, weight_decay: 0.0 };
        descend(&mut Optimiser::sgd(network.parameters(), settings, network.backend())?, &loss)?;
        anyhow::Ok(values(&kernel))
    };
    let expected = kernel_after(|sgd, loss| sgd.step(&loss.backward()?))?;
    assert_close(&kernel_after(Optimiser::minimise)?, &expected, 1e-6, "kernel");
    Ok(())
}

#[test]
fn exempt_parameters_do_not_decay() -> Result<()> {
    let variables =
        ["decays", "exempt"].map(|name| (name.to_owned(), Var::new(&[2f32], &Device::Cpu).unwrap()));
    let settings = SgdSettings { learning_rate: 9.0, momentum: 0.0, nesterov: false, weight_decay: 0.25 };
    let mut sgd = Optimiser::sgd(variables.to_vec(), settings, &Backend::cpu())?;
    sgd.exempt_from_decay(|name, _| name == "exempt");
    sgd.set_learning_rate(0.5);
    sgd.step(&variables[0].1.add(&variables[1].1)?.sum_all()?.backward()?)?;
    assert_eq!(variables.map(|(_, variable)| values(&variable)[0]), [2.0 - 0.5 * 1.5, 2.0 - 0.5]);
    assert!(error_of(sgd.restore(&HashMap::new(), 0)).contains("lacks `decays`"));
    Ok(())
}

#[test]
fn unusable_batches_are_errors() -> Result<()> {
    let network = ResNet::frozen(&RESNET18, &Backend::cpu(), Precision::F32)?;
    let x = uniform(&[1, 32, 32, 3], -1.0..1.0, 16)?;
    assert!(error_of(network.features(&x, true)).contains("one value a channel"));
    assert!(error_of(network.stage(1, &x, false)).contains("(images, height, width, 64)"));
    assert!(error_of(network.stage(STAGES, &x, false)).contains("no stage 5"));
    assert!(error_of(network.input(&[], &sized(8, 8))).contains("at least one image"));
    Ok(())
}
