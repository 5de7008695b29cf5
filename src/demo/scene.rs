//! Cartoons of capsule video. They are not realistic; they only have what makes alerts flicker:
//! lesions that fade and slip behind bubbles, and harmless folds that look a little like blood.

use std::f32::consts::TAU;

use endolake_image::Rgb;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SIDE: usize = 64;

type Colour = [f32; 3];

const BLOOD: Colour = [150.0, 15.0, 25.0];
const ULCER: Colour = [240.0, 228.0, 175.0];
const BUBBLE: Colour = [205.0, 175.0, 120.0];

/// All that decides one frame.
#[derive(Clone)]
pub struct Scene {
    class: &'static str,
    mucosa: Colour,
    fold_angle: f32,
    fold_phase: f32,
    fold_frequency: f32,
    /// The waves of light and shade that keep any two frames apart: two frequencies and a phase each.
    shading: [[f32; 3]; 3],
    spots: Vec<Spot>,
}

/// A soft disc. Positions run from -1 to 1.
#[derive(Clone)]
struct Spot {
    centre: [f32; 2],
    radius: f32,
    colour: Colour,
    opacity: f32,
}

/// Normal stretches that alternate with a bleed and an ulcer.
pub fn video(seed: u64) -> Vec<Scene> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut scene = Scene::empty(&mut random);
    let mut lesions = [("Bleeding", BLOOD), ("Ulcer", ULCER)];
    lesions.rotate_left(seed as usize % 2);
    let mut scenes = Vec::new();
    for lesion in lesions.into_iter().flat_map(|lesion| [None, Some(lesion)]) {
        let length = random.random_range(32..48);
        let red_fold_start = random.random_range(0..2 * length);
        let mut spot = Spot::somewhere(&mut random, lesion.map_or(BLOOD, |(_, colour)| colour));
        for frame in 0..length {
            scene.drift(&mut random);
            spot.drift(&mut random);
            scene.class = lesion.map_or("Normal", |(class, _)| class);
            scene.spots.clear();
            if lesion.is_some() {
                scene.spots.push(spot.clone());
            } else if (red_fold_start..red_fold_start + 6).contains(&frame) {
                scene.spots.push(Spot { opacity: 0.55 * spot.opacity, ..spot.clone() });
            }
            if random.random_bool(0.12) {
                scene.spots.push(Spot { radius: 0.6, ..Spot::somewhere(&mut random, BUBBLE) });
            }
            scenes.push(scene.clone());
        }
    }
    scenes
}

impl Scene {
    fn empty(random: &mut ChaCha8Rng) -> Self {
        Self {
            class: "Normal",
            mucosa: [200.0, 120.0, 90.0].map(|channel| channel + random.random_range(-8.0..8.0)),
            fold_angle: random.random_range(0.0..TAU),
            fold_phase: 0.0,
            fold_frequency: random.random_range(5.0..11.0),
            shading: shading(random),
            spots: Vec::new(),
        }
    }

    /// Something that no video has: a swallowed blue or green object.
    pub fn unseen(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(!seed);
        let colour = [40.0, random.random_range(80.0..190.0), random.random_range(80.0..220.0)];
        Self {
            class: "Foreign body",
            spots: vec![Spot::somewhere(&mut random, colour)],
            ..Self::empty(&mut random)
        }
    }

    pub fn class(&self) -> &'static str {
        self.class
    }

    fn drift(&mut self, random: &mut ChaCha8Rng) {
        self.fold_angle += random.random_range(-0.3..0.3);
        self.fold_phase += random.random_range(0.0..0.8);
        self.fold_frequency = (self.fold_frequency + random.random_range(-0.5..0.5)).clamp(5.0, 11.0);
        self.shading = shading(random);
    }

    pub fn render(&self) -> Rgb {
        let position = |pixel: usize| (2 * pixel + 1) as f32 / SIDE as f32 - 1.0;
        let (sine, cosine) = self.fold_angle.sin_cos();
        let mut pixels = Vec::with_capacity(3 * SIDE * SIDE);
        for at in 0..SIDE * SIDE {
            let (x, y) = (position(at % SIDE), position(at / SIDE));
            let [mut red, mut green, mut blue] = self.mucosa;
            for Spot { centre, radius, colour, opacity } in &self.spots {
                let distance = (x - centre[0]).hypot(y - centre[1]) / radius;
                let share = opacity * (3.0 * (1.0 - distance)).clamp(0.0, 1.0);
                red += share * (colour[0] - red);
                green += share * (colour[1] - green);
                blue += share * (colour[2] - blue);
            }
            let (along, across) = (x * cosine + y * sine, y * cosine - x * sine);
            let fold = (self.fold_frequency * along + 1.5 * (3.0 * across).sin() + self.fold_phase).sin();
            let shade: f32 = self.shading.iter().map(|[a, b, phase]| (a * x + b * y + phase).sin()).sum();
            let light = (0.85 + 0.08 * fold + 0.05 * shade) * (1.0 - 0.25 * (x * x + y * y));
            pixels.extend_from_slice(&[(light * red) as u8, (light * green) as u8, (light * blue) as u8]);
        }
        Rgb { width: SIDE, height: SIDE, pixels }
    }
}

fn shading(random: &mut ChaCha8Rng) -> [[f32; 3]; 3] {
    [(); 3].map(|()| {
        [random.random_range(-9.0..9.0), random.random_range(-9.0..9.0), random.random_range(0.0..TAU)]
    })
}

impl Spot {
    fn somewhere(random: &mut ChaCha8Rng, colour: Colour) -> Self {
        Self {
            centre: [random.random_range(-0.5..0.5), random.random_range(-0.5..0.5)],
            radius: random.random_range(0.4..0.6),
            colour,
            opacity: random.random_range(0.7..1.0),
        }
    }

    fn drift(&mut self, random: &mut ChaCha8Rng) {
        self.centre = self.centre.map(|axis| (axis + random.random_range(-0.2..0.2)).clamp(-0.6, 0.6));
        self.opacity = (0.4 + 0.5 * self.opacity + random.random_range(-0.25..0.25)).clamp(0.0, 1.0);
    }
}
