//! The shape of ResNet-18 to -152 (He et al., arXiv:1512.03385), as torchvision and timm build them.

use anyhow::{Result, bail};

pub const NORM_EPSILON: f64 = 1e-5;

/// A square convolution, padded by half its size.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub inputs: usize,
    pub outputs: usize,
    pub size: usize,
    pub stride: usize,
}

impl Geometry {
    pub fn padding(self) -> usize {
        self.size / 2
    }

    pub fn is_stem(self) -> bool {
        self.inputs == 3
    }

    pub fn kernel_length(self) -> usize {
        self.size * self.size * self.inputs * self.outputs
    }
}

/// A convolution and the batch norm after it, by the names that they have in a checkpoint.
#[derive(Clone, Debug)]
pub struct UnitSpec {
    pub conv: String,
    pub norm: String,
    pub geometry: Geometry,
}

impl UnitSpec {
    /// The names of the kernel, scale, shift, running mean and running variance.
    pub fn tensor_names(&self) -> [String; 5] {
        let Self { conv, norm, .. } = self;
        [
            format!("{conv}.weight"),
            format!("{norm}.weight"),
            format!("{norm}.bias"),
            format!("{norm}.running_mean"),
            format!("{norm}.running_var"),
        ]
    }
}

/// A residual block: `relu(last(relu(inner(x))…) + shortcut(x))`, where no shortcut means `x` itself.
pub struct Block<U> {
    pub inner: Vec<U>,
    pub last: U,
    pub shortcut: Option<U>,
}

impl<U> Block<U> {
    pub fn units(&self) -> impl Iterator<Item = &U> {
        self.inner.iter().chain([&self.last]).chain(&self.shortcut)
    }

    pub fn try_map<V>(&self, convert: &mut impl FnMut(&U) -> Result<V>) -> Result<Block<V>> {
        Ok(Block {
            inner: self.inner.iter().map(&mut *convert).collect::<Result<_>>()?,
            last: convert(&self.last)?,
            shortcut: self.shortcut.as_ref().map(convert).transpose()?,
        })
    }
}

/// Everything before the global pool, with a `U` for each convolution and its batch norm.
pub struct ResNetLayers<U> {
    pub stem: U,
    pub layers: Vec<Vec<Block<U>>>,
}

impl<U> ResNetLayers<U> {
    pub fn units(&self) -> impl Iterator<Item = &U> {
        [&self.stem].into_iter().chain(self.layers.iter().flatten().flat_map(Block::units))
    }

    pub fn try_map<V>(&self, mut convert: impl FnMut(&U) -> Result<V>) -> Result<ResNetLayers<V>> {
        let stem = convert(&self.stem)?;
        let layers =
            self.layers.iter().map(|blocks| blocks.iter().map(|block| block.try_map(&mut convert)).collect());
        Ok(ResNetLayers { stem, layers: layers.collect::<Result<_>>()? })
    }
}

pub fn feature_width(depth: usize) -> usize {
    if depth >= 50 { 2048 } else { 512 }
}

pub fn backbone(depth: usize) -> Result<ResNetLayers<UnitSpec>> {
    let block_counts = match depth {
        18 => [2, 2, 2, 2],
        34 | 50 => [3, 4, 6, 3],
        101 => [3, 4, 23, 3],
        152 => [3, 8, 36, 3],
        _ => bail!("ResNet-{depth} is not supported: the depth must be 18, 34, 50, 101 or 152"),
    };
    let stem = unit("conv1".into(), "bn1".into(), (3, 64, 7, 2));
    let mut channels = stem.geometry.outputs;
    let mut layers = Vec::new();
    for (layer, count) in block_counts.into_iter().enumerate() {
        let blocks = (0..count).map(|index| {
            let stride = if layer > 0 && index == 0 { 2 } else { 1 };
            let block =
                block(&format!("layer{}.{index}", layer + 1), depth >= 50, channels, 64 << layer, stride);
            channels = block.last.geometry.outputs;
            block
        });
        layers.push(blocks.collect());
    }
    Ok(ResNetLayers { stem, layers })
}

fn block(name: &str, bottleneck: bool, inputs: usize, width: usize, stride: usize) -> Block<UnitSpec> {
    let numbered = |number, shape| unit(format!("{name}.conv{number}"), format!("{name}.bn{number}"), shape);
    let (inner, last) = if bottleneck {
        let inner = vec![numbered(1, (inputs, width, 1, 1)), numbered(2, (width, width, 3, stride))];
        (inner, numbered(3, (width, 4 * width, 1, 1)))
    } else {
        (vec![numbered(1, (inputs, width, 3, stride))], numbered(2, (width, width, 3, 1)))
    };
    let outputs = last.geometry.outputs;
    let shortcut = (stride != 1 || inputs != outputs).then(|| {
        unit(format!("{name}.downsample.0"), format!("{name}.downsample.1"), (inputs, outputs, 1, stride))
    });
    Block { inner, last, shortcut }
}

fn unit(
    conv: String,
    norm: String,
    (inputs, outputs, size, stride): (usize, usize, usize, usize),
) -> UnitSpec {
    UnitSpec { conv, norm, geometry: Geometry { inputs, outputs, size, stride } }
}
