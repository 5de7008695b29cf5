//! Work on an Apache DataFusion Ballista cluster: the [`Cluster`] that a command talks to, and its [`server`]s.
//!
//! Tables travel as lists of files in the lake, and other work as calls of one SQL function. S3 keys never travel.
//! Every connection is mutual TLS, with the cluster's own [`Key`].

mod client;
mod codec;
mod key;
pub mod server;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::datatypes::DataType;
use ballista_core::utils::default_session_builder;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::prelude::SessionConfig;
use endolake_io::{describe_error, runtime};
use endolake_metrics::sql::Stores;
use serde::{Deserialize, Deserializer};

pub use self::client::Cluster;
pub use self::key::Key;

const DEFAULT_PORT: u16 = 50050;
/// Where a scheduler gives the count of its executors.
const EXECUTORS_PATH: &str = "/executors";

/// Where a scheduler listens. It is reached by TLS, however its scheme is spelt.
#[derive(Clone, Debug)]
pub struct Address {
    host: String,
    port: u16,
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = "a scheduler's address is like https://localhost:50050, with no password";
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let url = url::Url::parse(&format!("df://{rest}")).ok().context(wrong)?;
        ensure!(["https", "http", "df"].contains(&scheme) && !rest.contains('@'), wrong);
        Ok(Self { host: url.host_str().context(wrong)?.to_owned(), port: url.port().unwrap_or(DEFAULT_PORT) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "https://{}:{}", self.host, self.port)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}

/// What an executor does with the JSON of a task.
pub type Worker = Arc<dyn Fn(&str) -> Result<()> + Send + Sync>;

/// `endolake_task(version, task)` gives NULL, or why the task failed. Only an executor has a `worker`.
fn task_function(worker: Option<Worker>) -> ScalarUDF {
    let call = move |arguments: &[ColumnarValue]| {
        let text = |argument: &ColumnarValue| match argument {
            ColumnarValue::Scalar(ScalarValue::Utf8(Some(text))) => Some(text.clone()),
            _ => None,
        };
        let (Some(worker), Some(version), Some(task)) = (&worker, text(&arguments[0]), text(&arguments[1]))
        else {
            return Err(DataFusionError::Execution("only an executor runs tasks".to_owned()));
        };
        let own = env!("CARGO_PKG_VERSION");
        let done = runtime::on_own_thread(|| {
            ensure!(version == own, "the executor is endolake {own}, and this is {version}");
            worker(&task)
        });
        Ok(ColumnarValue::Scalar(ScalarValue::Utf8(done.err().map(|error| describe_error(&error)))))
    };
    create_udf("endolake_task", vec![DataType::Utf8; 2], DataType::Utf8, Volatility::Volatile, Arc::new(call))
}

/// The same on the client and on the scheduler.
fn session(config: SessionConfig) -> datafusion::error::Result<SessionState> {
    let state = default_session_builder(config)?;
    let mut functions: Vec<_> = state.scalar_functions().values().cloned().collect();
    functions.push(Arc::new(task_function(None)));
    let state = SessionStateBuilder::new_from_existing(state).with_runtime_env(Stores::runtime()?);
    Ok(state.with_scalar_functions(functions).build())
}
