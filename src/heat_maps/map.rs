//! A network's maps by class, as one heat map on the whole frame.

use anyhow::{Context, Result};
use endolake_frames::classes::position;
use endolake_image::Rgb;
use endolake_lake::Lake;
use endolake_nn::{ClassMapper, ClassMaps, Precision};

use crate::infer::Compute;
use crate::model::{Model, Usage};

pub struct HeatMapper {
    mapper: ClassMapper,
    usage: Usage,
    /// By class.
    is_harmless: Vec<bool>,
}

/// Those of one frame.
pub struct HeatMaps<'a> {
    model: &'a HeatMapper,
    maps: ClassMaps,
    /// The left, top, right and bottom of the grid, as shares of the frame. The model's crop left out the rest.
    extent: [f64; 4],
}

pub struct HeatMap {
    grid: [usize; 2],
    extent: [f64; 4],
    /// Row by row.
    cells: Vec<f64>,
}

impl HeatMapper {
    /// It computes in f32, on the first chosen device.
    pub fn new(lake: &Lake, model: &Model, compute: &Compute) -> Result<Self> {
        let (usage, compute) =
            (model.card.usage.clone(), Compute { precision: Precision::F32, ..compute.clone() });
        let backend = compute.for_inference(model.card.architecture.as_ref())?.remove(0);
        Ok(Self {
            mapper: ClassMapper::new(&model.weights(lake)?, &usage.preprocessing, &backend)?,
            is_harmless: usage
                .lesion_odds()
                .context("a heat map needs a model with lesion classes")?
                .is_harmless,
            usage,
        })
    }

    pub fn is_by_occlusion(&self) -> bool {
        self.mapper.is_by_occlusion()
    }

    /// The frame may have any size.
    pub fn of(&mut self, frame: Rgb) -> Result<HeatMaps<'_>> {
        let framing = self.usage.preprocessing.framing();
        let kept = framing.kept_part([frame.width, frame.height]);
        let maps = self.mapper.maps(framing.apply(frame)?)?;
        let inset = |side: usize| kept[side] + maps.margin * (kept[(side + 2) % 4] - kept[side]);
        Ok(HeatMaps { model: self, extent: std::array::from_fn(inset), maps })
    }
}

impl HeatMaps<'_> {
    /// That of the lesion class with the highest logit.
    pub fn of_any_lesion(&self) -> HeatMap {
        self.of_output(self.likeliest(false).expect("the model has a lesion class"))
    }

    /// `None` if the model has no such lesion class.
    pub fn of_class(&self, class: &str) -> Option<HeatMap> {
        let output =
            position(class, &self.model.usage.classes).filter(|output| !self.model.is_harmless[*output])?;
        Some(self.of_output(output))
    }

    fn likeliest(&self, is_harmless: bool) -> Option<usize> {
        let outputs =
            (0..self.maps.logits.len()).filter(|output| self.model.is_harmless[*output] == is_harmless);
        outputs.max_by(|a, b| self.maps.logits[*a].total_cmp(&self.maps.logits[*b]))
    }

    /// A softmax ignores what raises all logits alike, so a class is taken against the likeliest harmless one.
    fn of_output(&self, output: usize) -> HeatMap {
        let rival = self.likeliest(true).filter(|_| !self.model.usage.multi_label);
        let lead = |cell: &[f32]| f64::from(cell[output] - rival.map_or(0.0, |rival| cell[rival]));
        let cells = self.maps.cells.chunks(self.maps.logits.len()).map(lead).collect();
        HeatMap { grid: self.maps.grid, extent: self.extent, cells }
    }
}

impl HeatMap {
    /// The centre of the highest cell, the first on a tie, as shares of the frame.
    pub fn peak(&self) -> [f64; 2] {
        let cell =
            (0..self.cells.len()).rev().max_by(|a, b| self.cells[*a].total_cmp(&self.cells[*b])).unwrap_or(0);
        let place = [cell % self.grid[0], cell / self.grid[0]];
        [0, 1].map(|axis| {
            let share = (place[axis] as f64 + 0.5) / self.grid[axis] as f64;
            self.extent[axis] + share * (self.extent[axis + 2] - self.extent[axis])
        })
    }

    /// The heat at any point of the frame, from 0 for the lowest cell and outside the grid, to 1 at the peak.
    pub fn scaled(&self) -> impl Fn([f64; 2]) -> f64 {
        let [lowest, highest] =
            [f64::min, f64::max].map(|pick| self.cells.iter().copied().fold(self.cells[0], pick));
        move |point| {
            let shares = [0, 1]
                .map(|axis| (point[axis] - self.extent[axis]) / (self.extent[axis + 2] - self.extent[axis]));
            if highest == lowest || shares.iter().any(|share| !(0.0..=1.0).contains(share)) {
                return 0.0;
            }
            let [x, y] = [0, 1].map(|axis| {
                (shares[axis] * self.grid[axis] as f64 - 0.5).clamp(0.0, self.grid[axis] as f64 - 1.0)
            });
            let along = |row: f64| {
                let [before, after] = [x.floor(), x.ceil()]
                    .map(|column| self.cells[row as usize * self.grid[0] + column as usize]);
                before + x.fract() * (after - before)
            };
            (along(y.floor()) + y.fract() * (along(y.ceil()) - along(y.floor())) - lowest)
                / (highest - lowest)
        }
    }
}
