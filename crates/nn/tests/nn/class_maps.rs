//! Heat maps against PyTorch's, which `peers/pytorch_class_maps.py` computes.

use anyhow::Result;
use endolake_image::Rgb;
use endolake_nn::candle_core::{Device, safetensors};
use endolake_nn::import::{CheckpointOptions, Config, checkpoint};
use endolake_nn::{Backend, ClassMapper, Pooling};

use crate::support::*;

#[test]
#[ignore = "needs Python with timm, a download and real data"]
fn activation_and_occlusion_maps_match() -> Result<()> {
    let folder = run_peer("pytorch_class_maps.py")?;
    for (name, pooling) in [("resnet", None), ("mean_vit", Some(Pooling::Mean)), ("token_vit", None)] {
        let expected = safetensors::load(folder.join(format!("{name}-maps.safetensors")), &Device::Cpu)?;
        let ((height, width, _), (rows, columns, _)) =
            (expected["pixels"].dims3()?, expected["cells"].dims3()?);
        let options = CheckpointOptions { pooling, size: Some([width, height]), ..Default::default() };
        let bytes = std::fs::read(folder.join(format!("{name}.safetensors")))?;
        let weights = checkpoint(&bytes, &Config::default(), options)?.weights;
        for route in [Backend::cpu(), Backend::plain_cpu()] {
            let mut mapper = ClassMapper::new(&weights, &sized(width, height), &route)?;
            let maps =
                mapper.maps(Rgb { width, height, pixels: expected["pixels"].flatten_all()?.to_vec1()? })?;
            assert_eq!((mapper.is_by_occlusion(), maps.grid), (name == "token_vit", [columns, rows]));
            assert_within(&maps.cells, &values(&expected["cells"]), 1e-3, &format!("{name}, {route}"));
            assert_within(&maps.logits, &values(&expected["logits"]), 1e-3, &format!("{name}, {route}"));
        }
    }
    Ok(())
}
