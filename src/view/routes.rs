//! What each address gives.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use endolake_frames::kind;
use endolake_lake::{Artifact, Lake};
use endolake_metrics::DEFAULT_DRAWS;
use endolake_metrics::compare::{Gate, summary_for_gates};

use super::frames::FrameCache;
use crate::compare::{Compared, NamedPair};
use crate::report::{self, Report};

const HTML: &str = "text/html; charset=utf-8";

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
    frames: FrameCache,
}

impl Routes {
    pub fn new(lake: Lake, gates: Vec<Gate>) -> Self {
        Self { lake, gates, frames: FrameCache::default() }
    }

    pub fn get(&self, address: &str) -> Result<Reply> {
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let query: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let given = |name: &str| query.get(name).map(AsRef::as_ref).filter(|value: &&str| !value.is_empty());
        let needed = |name: &str| given(name).with_context(|| format!("the address lacks `{name}`"));
        let evaluation = || self.lake.resolve(kind::EVALUATION, needed("evaluation")?);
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
                ("image/jpeg", self.frames.of_video(&self.lake, &evaluation()?, needed("video")?, number)?)
            }
            "/still" => ("image/jpeg", FrameCache::still(&self.lake, &evaluation()?, needed("key")?)?),
            _ => bail!("there is no such page"),
        };
        Ok(Reply { status: 200, kind, body })
    }

    fn report(&self, name: &str, evaluation: &Artifact, baseline: Option<&str>) -> Result<String> {
        let plain = Report { name, evaluation, gates: &[], comparison: None, history: &[] };
        let Some(baseline) = baseline else {
            let gates: Vec<Gate> = self.gates.iter().filter(|gate| !gate.needs_baseline()).cloned().collect();
            let summary = summary_for_gates(&self.lake, evaluation, &gates)?;
            let gates: Vec<_> = gates.iter().map(|gate| gate.judge(&summary, None)).collect();
            return Report { gates: &gates, ..plain }.served_page(&self.lake);
        };
        let pair = NamedPair {
            baseline,
            candidate: name,
            gates: &self.gates,
            by: &[],
            allow_unpaired: true,
            bootstrap: DEFAULT_DRAWS,
            seed: 0,
        };
        let Compared { candidate, comparison, gates } = pair.compare(&self.lake)?;
        Report { evaluation: &candidate, gates: &gates, comparison: Some(&comparison), ..plain }
            .served_page(&self.lake)
    }
}
