//! What each address gives.

use std::collections::HashMap;

use anyhow::{Context, Error, Result, bail};
use clap::ValueEnum;
use endolake_frames::{Code, kind};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::compare::{Gate, Terms, Verdict};

use super::frames::{FrameCache, Shown};
use crate::compare::{Compared, NamedPair};
use crate::pictures::Drawing;
use crate::report::{self, Report};
use crate::verdicts::{self, Record};

const HTML: &str = "text/html; charset=utf-8";
const SIMILAR_FRAMES: usize = 6;

pub struct Reply {
    pub status: u16,
    pub kind: &'static str,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(status: u16, text: &str) -> Self {
        Self { status, kind: "text/plain; charset=utf-8", body: text.into() }
    }
}

pub struct Routes {
    lake: Lake,
    gates: Vec<Gate>,
    accept: Vec<Code>,
    frames: FrameCache,
}

impl Routes {
    pub fn new(lake: Lake, gates: Vec<Gate>, accept: Vec<Code>) -> Self {
        Self { lake, gates, accept, frames: FrameCache::default() }
    }

    pub fn get(&self, address: &str) -> Result<Reply> {
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let query: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let given = |name: &str| query.get(name).map(AsRef::as_ref).filter(|value: &&str| !value.is_empty());
        let needed = |name: &str| given(name).with_context(|| format!("the address lacks `{name}`"));
        let evaluation = || self.lake.resolve(kind::EVALUATION, needed("evaluation")?);
        let shown = || {
            anyhow::Ok(Shown {
                pictures_of: evaluation()?,
                boxes_of: given("boxes")
                    .map_or_else(evaluation, |name| self.lake.resolve(kind::EVALUATION, name))?,
                drawing: given("draw")
                    .map_or(Ok(Drawing::Boxes), |word| Drawing::from_str(word, false))
                    .map_err(Error::msg)?,
            })
        };
        let (kind, body) = match path {
            "/" => (HTML, report::index_page(&self.lake)?.into()),
            "/report" => {
                (HTML, self.report(needed("evaluation")?, &evaluation()?, given("baseline"))?.into())
            }
            "/timeline" => (
                "application/json",
                report::exact_timeline(&self.lake, &evaluation()?, needed("video")?)?.into(),
            ),
            "/frame" => {
                let number = needed("frame")?.parse().context("`frame` is not a number")?;
                ("image/jpeg", self.frames.of_video(&self.lake, &shown()?, needed("video")?, number)?)
            }
            "/similar" => {
                let similar =
                    report::similar_frames(&self.lake, &evaluation()?, &[needed("key")?], SIMILAR_FRAMES)?;
                ("application/json", similar[0].to_string().into())
            }
            "/still" => ("image/jpeg", FrameCache::still(&self.lake, &shown()?, needed("key")?)?),
            _ => bail!("there is no such page"),
        };
        Ok(Reply { status: 200, kind, body })
    }

    fn report(&self, name: &str, evaluation: &Artifact, baseline: Option<&str>) -> Result<String> {
        let Self { lake, gates, accept, .. } = self;
        let Some(baseline) = baseline else {
            let gates: Vec<Gate> = gates.iter().filter(|gate| !gate.needs_baseline()).cloned().collect();
            let verdict = &verdicts::on_stored(lake, name, evaluation, &gates, accept)?;
            return Report { name, evaluation, verdict, comparison: None, history: &[] }.served_page(lake);
        };
        let terms = Terms { allow_unpaired: true, ..Terms::default() };
        let Compared { comparison, mut verdict, .. } =
            NamedPair { accept, terms, ..NamedPair::new(baseline, name, gates) }.compare(lake)?;
        if gates.is_empty() {
            let latest = |baseline| Record::latest(lake, name, evaluation, baseline);
            match (latest(Some(&comparison.baseline.artifact))?, latest(None)?) {
                (Some(of_both), _) => verdict = of_both.verdict,
                (None, Some(Record { verdict: own, .. })) => {
                    verdict =
                        Verdict { checks: own.checks.into_iter().chain(verdict.checks).collect(), ..own }
                }
                (None, None) => {}
            }
        }
        Report { name, evaluation, verdict: &verdict, comparison: Some(&comparison), history: &[] }
            .served_page(lake)
    }
}
