//! Sends queries and tasks to a scheduler, and gives up when nothing is there to run them.

use std::fs::File;
use std::io::Seek;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, lit};
use endolake_io::runtime::{block_on, spawn};
use endolake_metrics::sql::Remote;
use futures::StreamExt;
use futures::future::{Either, select};
use futures::stream::{self, FuturesUnordered};
use serde::Serialize;
use tonic::transport::Endpoint;
use tower::ServiceExt;

use super::codec::Codec;
use super::{Address, EXECUTORS_PATH, Key, session, task_function};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a scheduler may be silent, or without executors, unless `ENDOLAKE_CLUSTER_WAIT` says otherwise.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// The scheduler repeats the tasks of a lost executor, but not a job whose finished result was on one.
const ATTEMPTS: usize = 3;
const TASKS_QUEUED_PER_EXECUTOR: usize = 8;
/// A query on many videos lists many files.
pub(super) const LARGEST_MESSAGE: u32 = 256 << 20;

#[derive(Clone)]
pub struct Cluster {
    address: Address,
    key: Key,
    scheduler: Endpoint,
    wait: Duration,
}

impl Cluster {
    /// Fails at once if no scheduler answers. Executors may still be on their way.
    pub fn connect(address: &Address) -> Result<Self> {
        let wait = std::env::var("ENDOLAKE_CLUSTER_WAIT")
            .ok()
            .map(|seconds| seconds.parse().map(Duration::from_secs));
        let key = Key::read().with_context(|| format!("cannot reach the scheduler {address}"))?;
        let cluster = Self {
            address: address.clone(),
            scheduler: key.endpoint(&format!("{}:{}", address.host, address.port))?,
            key,
            wait: wait.unwrap_or(Ok(DEFAULT_WAIT)).context("ENDOLAKE_CLUSTER_WAIT is a count of seconds")?,
        };
        block_on(cluster.executors())?;
        Ok(cluster)
    }

    async fn executors(&self) -> Result<usize> {
        let ask = async {
            let request = Request::get(EXECUTORS_PATH).body(tonic::body::Body::empty())?;
            let reply = self.scheduler.connect().await?.oneshot(request).await?;
            anyhow::Ok(to_bytes(Body::new(reply.into_body()), 64).await?)
        };
        let reply = tokio::time::timeout(CHECK_TIMEOUT, ask).await.context("it is silent").flatten();
        let reply = reply.map_err(|error| match error.root_cause().to_string() {
            cause if cause.contains("certificate") => {
                anyhow!("it has another key than {}; copy the scheduler's there", self.key.path().display())
            }
            cause => anyhow!(cause),
        });
        let reply = reply.with_context(|| format!("cannot reach the scheduler {}", self.address))?;
        let count = String::from_utf8_lossy(&reply).parse().ok();
        count.with_context(|| format!("{} is not an endolake scheduler", self.address))
    }

    /// Ends when the cluster has been unable to work for too long. Ballista itself would wait for ever.
    async fn failure(&self) -> Error {
        let mut last_able = Instant::now();
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let error = match self.executors().await {
                Ok(0) => anyhow!(
                    "the scheduler {0} has no executor; start one with `endolake cluster executor --scheduler {0}`",
                    self.address
                ),
                Ok(_) => {
                    last_able = Instant::now();
                    continue;
                }
                Err(error) => error,
            };
            if last_able.elapsed() >= self.wait {
                return error;
            }
        }
    }

    async fn watched<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        match select(pin!(work), pin!(self.failure())).await {
            Either::Left((done, _)) => Ok(done),
            Either::Right((error, _)) => Err(error),
        }
    }

    async fn collect(&self, query: DataFrame) -> Result<Vec<RecordBatch>> {
        for _ in 1..ATTEMPTS {
            if let Ok(batches) = self.watched(query.clone().collect()).await? {
                return Ok(batches);
            }
        }
        let last = self.watched(query.collect()).await?;
        self.executors().await?;
        last.with_context(|| self.failed())
    }

    fn failed(&self) -> String {
        format!("the job failed on the cluster {}", self.address)
    }

    /// Runs each task as a job of its own. `done` gets what came with a task, once that has ended well.
    pub fn run_tasks<T: Send + 'static>(
        &self,
        tasks: impl Iterator<Item = Result<(impl Serialize, T)>>,
        mut done: impl FnMut(T),
    ) -> Result<()> {
        let context = SessionContext::new_with_state(self.session(1)?);
        let (capacity, mut tasks, mut running) = (self.capacity()?, tasks.fuse(), FuturesUnordered::new());
        loop {
            for task in tasks.by_ref().take(capacity - running.len()) {
                let (task, companion) = task?;
                let arguments = vec![lit(env!("CARGO_PKG_VERSION")), lit(serde_json::to_string(&task)?)];
                let query =
                    context.read_empty()?.select([task_function(None).call(arguments).alias("problem")])?;
                let cluster = self.clone();
                let job = spawn(async move { cluster.collect(query).await });
                running.push(async move { (job.await, companion) });
            }
            let Some((batches, companion)) = block_on(running.next()) else { return Ok(()) };
            let batches = batches??;
            let answer =
                batches.iter().find(|batch| batch.num_rows() == 1).context("a task gave no answer")?;
            let problem = answer.column(0).as_string::<i32>();
            if problem.is_valid(0) {
                bail!("an executor of {} failed: {}", self.address, problem.value(0));
            }
            done(companion);
        }
    }
}

impl Remote for Cluster {
    fn session(&self, partitions: usize) -> Result<SessionState> {
        let config = SessionConfig::new_with_ballista()
            .with_target_partitions(partitions)
            .with_ballista_grpc_client_max_message_size(LARGEST_MESSAGE as usize)
            .with_ballista_override_create_grpc_client_endpoint(self.key.endpoint_override())
            .with_ballista_logical_extension_codec(Arc::new(Codec));
        Ok(session(config)?.upgrade_for_ballista(self.address.to_string())?)
    }

    fn capacity(&self) -> Result<usize> {
        Ok(block_on(self.executors())?.max(1) * TASKS_QUEUED_PER_EXECUTOR)
    }

    /// Executors drop a result after a while, so all of it is fetched now, however slowly it will be read.
    fn started(&self, mut rows: SendableRecordBatchStream) -> Result<SendableRecordBatchStream> {
        let mut spool = None;
        while let Some(batch) =
            block_on(self.watched(rows.next()))?.transpose().with_context(|| self.failed())?
        {
            let spool = match &mut spool {
                Some(spool) => spool,
                none => none.insert(StreamWriter::try_new(tempfile::tempfile()?, &batch.schema())?),
            };
            spool.write(&batch).context("cannot keep the result in a temporary file")?;
        }
        let reread = |spool: StreamWriter<File>| {
            let mut file = spool.into_inner()?;
            file.rewind()?;
            anyhow::Ok(StreamReader::try_new_buffered(file, None)?)
        };
        let batches = spool.map(reread).transpose()?.into_iter().flatten().map(|batch| Ok(batch?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(rows.schema(), stream::iter(batches))))
    }

    fn run_all(&self, tasks: Vec<serde_json::Value>, done: &dyn Fn()) -> Result<()> {
        self.run_tasks(tasks.into_iter().map(|task| Ok((task, ()))), |()| done())
    }
}
