//! A gate as it is written.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use endolake_image::Stress;
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Gate, Part, Quantity, Selector, Test};
use crate::compare::drift::MEASURES;
use crate::study::CROSS;
use crate::{Better, Definition, Settings, definition_or_own, parse_value};

/// The longer spellings first, since they contain the shorter.
const OPERATORS: [(&str, Test); 4] = [(">=", f64::ge), ("<=", f64::le), (">", f64::gt), ("<", f64::lt)];
const EVERY_GROUP: &str = "*";
/// In place of a column.
const STRESS: &str = "stress";

impl FromStr for Gate {
    type Err = anyhow::Error;

    fn from_str(written: &str) -> Result<Self> {
        let squeezed = |part: &str| part.split_whitespace().collect::<String>();
        // A group's value keeps its spaces, and may hold an operator, as in [age=<50].
        let (text, plain, mut conditions) = match written.split_once('[') {
            None => (squeezed(written), squeezed(written), Vec::new()),
            Some((before, rest)) => {
                let parts =
                    rest.rsplit_once(']').and_then(|(inside, after)| Some((conditions(inside)?, after)));
                let (conditions, after) = parts.with_context(|| {
                    format!("in the gate `{written}`, write a group as in recall[site=north], or each as in recall[site=*]")
                })?;
                let (before, after, cross) = (squeezed(before), squeezed(after), CROSS.to_string());
                let inside =
                    conditions.iter().map(|(column, value)| format!("{column}={value}")).join(&cross);
                (format!("{before}[{inside}]{after}"), before + &after, conditions)
            }
        };
        let stress = conditions
            .extract_if(.., |(column, _)| column == STRESS)
            .map(|(_, pattern)| pattern)
            .at_most_one();
        let stress = stress.ok().with_context(|| format!("the gate `{written}` names `{STRESS}` twice"))?;
        stress.as_deref().map(Stress::matching).transpose()?;
        let selector = (!conditions.is_empty()).then(|| Selector {
            column: conditions.iter().map(|(column, _)| column).join(&CROSS.to_string()),
            values: conditions
                .into_iter()
                .map(|(_, value)| (value != EVERY_GROUP).then_some(value))
                .collect(),
        });
        let split = OPERATORS.iter().find_map(|(operator, test)| Some((plain.split_once(operator)?, *test)));
        let ((subject, bound), test) = split.with_context(|| {
            format!(
                "the gate `{written}` needs >=, <=, > or <, as in `auroc>=0.95` or `delta.recall.low>=-0.02`; \
                 in a shell, put it in quotes"
            )
        })?;
        let bound = bound.parse().ok().filter(|bound: &f64| bound.is_finite());
        let bound = bound.with_context(|| format!("the gate `{written}` must end in a number"))?;

        let subject = subject.to_lowercase();
        if let Some(name) = subject.strip_prefix("drift.") {
            let measure = MEASURES.into_iter().find(|measure| *measure == name).with_context(|| {
                format!("the gate `{written}` names no measure of drift. {}", text::suggest(name, MEASURES))
            })?;
            if selector.is_some() || stress.is_some() {
                bail!("the gate `{written}` is on drift, which has no groups; `_worst` gates each video");
            }
            return Self { text, quantity: Quantity::Drift(measure), selector, stress, test, bound }
                .checked();
        }
        let (is_delta, subject) =
            subject.strip_prefix("delta.").map_or((false, &subject[..]), |rest| (true, rest));
        let (name, part) = match subject.split_once('.') {
            None => (subject, Part::Value),
            Some((name, "low")) => (name, Part::Low),
            Some((name, "high")) => (name, Part::High),
            Some(_) => bail!(
                "in the gate `{written}`, only `delta.` may precede a metric, and only `.low` or `.high` follow it"
            ),
        };
        // A name that the catalog lacks may be one of the user's own; see `check_metric`.
        let definition = definition_or_own(name);
        if selector.is_some() && definition.is_macro() {
            bail!("the gate `{written}` is on a mean over findings, which has no groups");
        }
        let quantity =
            if is_delta { Quantity::Delta(definition, part) } else { Quantity::Own(definition, part) };
        Self { text, quantity, selector, stress, test, bound }.checked()
    }
}

/// Each column with its value. A comma starts another only where an equals sign follows it.
fn conditions(inside: &str) -> Option<Vec<(String, String)>> {
    let pieces = inside.split(CROSS).map(str::to_owned).coalesce(|before, next| {
        if before.contains('=') && next.contains('=') {
            Err((before, next))
        } else {
            Ok(format!("{before}{CROSS}{next}"))
        }
    });
    pieces
        .map(|piece| {
            piece.split_once('=').map(|(column, value)| (column.trim().to_owned(), value.trim().to_owned()))
        })
        .collect()
}

impl Gate {
    /// Refuses a name that is neither in the catalog nor among the settings' own metrics.
    pub fn check_metric(&self, settings: &Settings) -> Result<()> {
        let Some((own, part)) = self.metric().filter(|(definition, _)| definition.is_own()) else {
            return Ok(());
        };
        let (name, definitions) = (&own.name, settings.definitions());
        let definition =
            definitions.iter().find(|definition| definition.name == *name).with_context(|| {
                let names = definitions.iter().map(|definition| &definition.name);
                format!("the gate `{self}` names no metric `{name}`. {}", text::suggest(name, names))
            })?;
        // With no word on which way is better, the gate itself says so.
        let of_gate = if self.is_a_floor() { Better::Higher } else { Better::Lower };
        let better = if definition.better == Better::Neither { of_gate } else { definition.better };
        let quantity = Quantity::Own(Cow::Owned(Definition::own(name, better, 0)), part);
        Self { quantity, ..self.clone() }.checked().map(drop)
    }

    /// Refuses a gate that a worse model would pass more easily, and one that every model passes.
    fn checked(self) -> Result<Self> {
        let range = match &self.quantity {
            Quantity::Own(definition, _) => definition.range(),
            Quantity::Delta(definition, _) => {
                let [least, most] = definition.range();
                [least - most, most - least]
            }
            Quantity::Drift(_) => [-1.0, 1.0],
        };
        if let Some((definition, part)) =
            self.metric().filter(|(metric, _)| metric.better != Better::Neither && !metric.counts_unscored())
        {
            let (name, is_higher_better) = (&definition.name, definition.better == Better::Higher);
            let (better, operator, end) =
                if is_higher_better { ("higher", ">=", ".low") } else { ("lower", "<=", ".high") };
            ensure!(
                self.is_a_floor() == is_higher_better,
                "the gate `{self}` rewards being worse: a {better} {name} is better, so use {operator}"
            );
            ensure!(
                part != if is_higher_better { Part::High } else { Part::Low },
                "the gate `{self}` rewards being worse: fewer videos widen the interval, and then it passes. Use {end}"
            );
        }
        let [least, most] = range;
        ensure!(
            range.iter().any(|end| !(self.test)(end, &self.bound)),
            "the gate `{self}` cannot fail, since its value is always {}",
            if self.is_a_floor() { format!("at least {least}") } else { format!("at most {most}") }
        );
        Ok(self)
    }
}

impl PartialEq for Gate {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Serialize for Gate {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Gate {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}
