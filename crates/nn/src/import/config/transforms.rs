//! The preprocessing that timm's and transformers' configurations stand for.

use anyhow::{Context, Result, bail, ensure};
use endolake_image::{Crop, CropOffset, Filter, Resize};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Preprocessing;

pub fn read<T: DeserializeOwned>(config: &Value, key: &str) -> Result<Option<T>> {
    serde_json::from_value(config[key].clone()).with_context(|| format!("cannot use `{key}`"))
}

/// A width and height, from one number or from a height and width.
pub fn sides(config: &Value, key: &str) -> Result<Option<[usize; 2]>> {
    match config[key].as_u64() {
        Some(side) => Ok(Some([side as usize; 2])),
        None => Ok(read::<[usize; 2]>(config, key)?.map(|[height, width]| [width, height])),
    }
}

/// As `timm.data.create_transform` makes it for evaluation. `arguments` are the `model_args`.
pub fn of_timm(config: &Value, arguments: &Value) -> Result<Preprocessing> {
    let [_, height, width]: [usize; 3] = read(config, "input_size")?.context("there is no `input_size`")?;
    // `input_size` may still be that of the weights that training started from.
    let own @ [across, down] = sides(arguments, "img_size")?.unwrap_or([width, height]);
    ensure!(
        own == [width, height] || arguments["dynamic_img_size"] != true,
        "`img_size` is {across}×{down} and `input_size` {width}×{height}, and the network runs at either"
    );
    let [width, height] = own;
    let share: f64 = read(config, "crop_pct")?.unwrap_or(0.875);
    let resized = [width, height].map(|side| (side as f64 / share) as usize);
    let resize = match read::<String>(config, "crop_mode")?.as_deref() {
        None | Some("center") if width == height => Resize::ShorterSide(resized[0]),
        Some("squash") => Resize::To(resized),
        mode => bail!("the crop `{}` to {width}×{height} is not supported", mode.unwrap_or("center")),
    };
    let usual = Preprocessing::default();
    Ok(Preprocessing {
        width,
        height,
        mean: read(config, "mean")?.unwrap_or(usual.mean),
        std: read(config, "std")?.unwrap_or(usual.std),
        filter: read(config, "interpolation")?.unwrap_or(Filter::Bicubic),
        crop: Some(Crop { resize, offset: CropOffset::Round }),
    })
}

/// As the image processor of transformers that the file names does it with Pillow, defaults included.
pub fn of_transformers(config: &Value, model_type: Option<&str>) -> Result<Preprocessing> {
    let name =
        config["image_processor_type"].as_str().or(config["feature_extractor_type"].as_str()).or(model_type);
    let name = name.context("it names no image processor")?;
    let endings = ["ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"];
    let kind = endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name).to_lowercase();
    let halves = [[0.5; 3]; 2];
    let clip = [[0.481_454_66, 0.457_827_5, 0.408_210_73], [0.268_629_54, 0.261_302_6, 0.275_777_1]];
    let (is_square, crops, filter, [mean, std]) = match kind.as_str() {
        "vit" | "swin" => (true, false, Filter::Bilinear, halves),
        "deit" => (true, true, Filter::Bicubic, halves),
        "bit" | "clip" | "dinov2" => (false, true, Filter::Bicubic, clip),
        "convnext" | "resnet" => (false, false, Filter::Bicubic, halves),
        _ => bail!("`{name}` is not supported"),
    };
    let flag = |key, usual| anyhow::Ok(read(config, key)?.unwrap_or(usual && config.get(key).is_none()));
    ensure!(
        !flag("do_pad", false)? && !flag("use_square_size", false)?,
        "`do_pad` and `use_square_size` are not supported"
    );
    let is_square = flag("default_to_square", is_square)?;
    ensure!(flag("do_resize", true)?, "`do_resize` is false, but frames come in any size");

    let cropped = |resize, size| (size, Some(Crop { resize, offset: CropOffset::Floor }));
    let ([width, height], crop) = match size(config, "size", is_square)? {
        Resize::ShorterSide(side) if ["convnext", "resnet"].contains(&kind.as_str()) => {
            ensure!(!flag("do_center_crop", false)?, "`do_center_crop` after `crop_pct` is not supported");
            let share: f64 = read(config, "crop_pct")?.unwrap_or(0.875);
            let resize = Resize::ShorterSide((side as f64 / share) as usize);
            if side < 384 { cropped(resize, [side; 2]) } else { ([side; 2], None) }
        }
        resize if flag("do_center_crop", crops)? => match size(config, "crop_size", true)? {
            Resize::To(size) => cropped(resize, size),
            Resize::ShorterSide(_) => bail!("cannot use `crop_size`"),
        },
        Resize::To(size) => (size, None),
        Resize::ShorterSide(_) => {
            bail!("without a crop, frames would keep their proportions and differ in size")
        }
    };
    let filter = match read::<u8>(config, "resample")? {
        None => filter,
        Some(number @ 0..4) => {
            [Filter::Nearest, Filter::Lanczos, Filter::Bilinear, Filter::Bicubic][usize::from(number)]
        }
        Some(other) => bail!("Pillow's filter {other} is not supported"),
    };
    let [mean, std]: [[f32; 3]; 2] = match flag("do_normalize", true)? {
        true => {
            [channels(config, "image_mean")?.unwrap_or(mean), channels(config, "image_std")?.unwrap_or(std)]
        }
        false => [[0.0; 3], [1.0; 3]],
    };
    let factor =
        if flag("do_rescale", true)? { read(config, "rescale_factor")?.unwrap_or(1.0 / 255.0) } else { 1.0 };
    let [mean, std] =
        [mean, std].map(|values| values.map(|value| (f64::from(value) / (255.0 * factor)) as f32));
    Ok(Preprocessing { width, height, mean, std, filter, crop })
}

fn channels(config: &Value, key: &str) -> Result<Option<[f32; 3]>> {
    config[key].as_f64().map_or_else(|| read(config, key), |all| Ok(Some([all as f32; 3])))
}

/// `is_square` tells what a bare number means.
fn size(config: &Value, key: &str, is_square: bool) -> Result<Resize> {
    let side = |value: &Value| value.as_u64().map(|side| side as usize);
    let given = &config[key];
    match (
        side(given),
        side(&given["shortest_edge"]),
        side(&given["width"]).zip(side(&given["height"])).or(side(&given[1]).zip(side(&given[0]))),
    ) {
        (Some(side), ..) if is_square => Ok(Resize::To([side; 2])),
        (Some(side), ..) | (_, Some(side), None) if given["longest_edge"].is_null() => {
            Ok(Resize::ShorterSide(side))
        }
        (_, None, Some(size)) => Ok(Resize::To(size.into())),
        _ => bail!("cannot use `{key}`, which is {given}"),
    }
}
