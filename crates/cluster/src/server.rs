//! Ballista's scheduler and executor, with the lake's tables and endolake's function.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::utils::default_config_producer;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use endolake_io::runtime::block_on;
use endolake_metrics::sql::Stores;

use super::client::LARGEST_MESSAGE;
use super::codec::Codec;
use super::{Address, Cluster, DEFAULT_PORT, Worker, session, task_function};

/// The libraries whose warnings a server should show, such as the loss of an executor.
pub const LOG_TARGETS: &[&str] = &["ballista"];

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Executors ask for work, so each needs one port, and takes a task only when it is free.
const POLICY: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

#[derive(clap::Args)]
pub struct SchedulerSettings {
    /// The address to listen on. There is no authentication: whoever reaches it can use the executors' keys
    #[arg(long, default_value_t = LOOPBACK)]
    bind: IpAddr,
    /// 0 takes a free one
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// An executor that is silent for this long is lost, and its tasks go to others
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(8..=86_400))]
    executor_timeout: u64,
}

#[derive(clap::Args)]
pub struct ExecutorSettings {
    /// The scheduler to work for
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50050")]
    scheduler: Address,
    /// The address on which results are served, with no authentication
    #[arg(long, default_value_t = LOOPBACK)]
    bind: IpAddr,
    /// 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// The name or address by which other machines reach this one [default: that of --bind]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// Tasks at once. One video's inference already uses every core [default: one for each device]
    #[arg(long)]
    slots: Option<NonZeroUsize>,
}

/// Runs until the process is stopped.
pub fn scheduler(SchedulerSettings { bind, port, executor_timeout }: SchedulerSettings) -> Result<()> {
    let listener = listen(bind, port)?;
    let address = listener.local_addr()?;
    let config = SchedulerConfig {
        bind_host: bind.to_string(),
        bind_port: address.port(),
        scheduling_policy: POLICY,
        executor_timeout_seconds: executor_timeout,
        expire_dead_executor_interval_seconds: 1,
        // The time that a client has to fetch a result.
        finished_job_data_clean_up_interval_seconds: 3600,
        finished_job_state_clean_up_interval_seconds: 600,
        grpc_server_max_decoding_message_size: LARGEST_MESSAGE,
        grpc_server_max_encoding_message_size: LARGEST_MESSAGE,
        override_session_builder: Some(Arc::new(session)),
        override_logical_codec: Some(Arc::new(Codec)),
        ..SchedulerConfig::default()
    };
    listener.set_nonblocking(true)?;
    block_on(async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
        tracing::info!("The scheduler listens on http://{address}");
        Ok(start_grpc_service_with_listener(tokio::net::TcpListener::from_std(listener)?, scheduler).await?)
    })
}

/// Runs until the process is stopped, and finishes its tasks first if it is asked to stop.
pub fn executor(settings: ExecutorSettings, devices: usize, worker: Worker) -> Result<()> {
    let ExecutorSettings { scheduler, bind, port, advertise, slots } = settings;
    ensure!(
        advertise.is_some() || !bind.is_unspecified(),
        "--bind {bind} needs --advertise, the name by which other machines reach this one"
    );
    Cluster::connect(&scheduler)?;
    let port = listen(bind, port)?.local_addr()?.port();
    let host = if bind.is_ipv6() { format!("[{bind}]") } else { bind.to_string() };
    let mut functions = BallistaFunctionRegistry::from(&session(default_config_producer())?);
    let task = task_function(Some(worker));
    functions.scalar_functions.insert(task.name().to_owned(), Arc::new(task));
    let work_folder = tempfile::tempdir()?;
    tracing::info!("The executor works for {scheduler}, and listens on {host}:{port}");
    let config = ExecutorProcessConfig {
        external_host: Some(advertise.unwrap_or_else(|| host.clone())),
        bind_host: host,
        port,
        scheduler_host: scheduler.host,
        scheduler_port: scheduler.port,
        vcores: slots.map_or(devices, usize::from),
        task_scheduling_policy: POLICY,
        work_dir: Some(work_folder.path().to_string_lossy().into_owned()),
        grpc_max_decoding_message_size: LARGEST_MESSAGE,
        grpc_max_encoding_message_size: LARGEST_MESSAGE,
        override_function_registry: Some(Arc::new(functions)),
        override_runtime_producer: Some(Arc::new(|_| Stores::runtime())),
        ..ExecutorProcessConfig::default()
    };
    Ok(block_on(start_executor_process(Arc::new(config)))?)
}

fn listen(bind: IpAddr, port: u16) -> Result<TcpListener> {
    if !bind.is_loopback() {
        tracing::warn!("{bind} may be reached from other machines, and the cluster has no authentication");
    }
    let address = SocketAddr::new(bind, port);
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}
