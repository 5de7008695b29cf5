//! Ballista's scheduler and executor, with the lake's tables and endolake's function.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::error::BallistaError;
use ballista_core::extension::SessionConfigExt;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::ExecutorHeartbeat;
use ballista_core::serde::protobuf::executor_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::{GrpcServerConfig, create_grpc_server, default_config_producer};
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use endolake_io::TempFolder;
use endolake_io::runtime::{block_on, spawn};
use endolake_metrics::sql::Stores;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::client::LARGEST_MESSAGE;
use super::codec::Codec;
use super::{Address, Cluster, DEFAULT_PORT, EXECUTORS_PATH, Key, Worker, session, task_function};

/// The libraries whose warnings a server should show, such as the loss of an executor.
pub const LOG_TARGETS: &[&str] = &["ballista"];

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Executors ask for work, so each needs one port, and takes a task only when it is free.
const POLICY: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

#[derive(clap::Args)]
pub struct SchedulerSettings {
    /// The address to listen on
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
    #[arg(long, value_name = "URL", default_value = "https://127.0.0.1:50050")]
    scheduler: Address,
    /// The address on which results are served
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
    let (key, listener) = (Key::read_or_create()?, listen(bind, port)?);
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
        override_create_grpc_client_endpoint: Some(key.endpoint_override()),
        ..SchedulerConfig::default()
    };
    block_on(async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let state = cluster.cluster_state();
        let count_executors = move || {
            std::future::ready(
                state.executor_heartbeats().values().filter(|beat| is_active(beat)).count().to_string(),
            )
        };
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
        let service = SchedulerGrpcServer::new(scheduler)
            .max_decoding_message_size(LARGEST_MESSAGE as usize)
            .max_encoding_message_size(LARGEST_MESSAGE as usize);
        let routes = Routes::new(service)
            .into_axum_router()
            .route(EXECUTORS_PATH, axum::routing::get(count_executors));
        tracing::info!("The scheduler listens on https://{address}");
        Ok(key
            .secure(Server::builder())?
            .add_routes(routes.into())
            .serve_with_incoming(incoming(listener)?)
            .await?)
    })
}

/// An executor that asks for work has no status until it stops or is given up.
fn is_active(heartbeat: &ExecutorHeartbeat) -> bool {
    matches!(
        heartbeat.status.as_ref().and_then(|status| status.status.as_ref()),
        None | Some(Status::Active(_))
    )
}

/// Runs until the process is stopped, and finishes its tasks first if it is asked to stop.
pub fn executor(settings: ExecutorSettings, devices: usize, worker: Worker) -> Result<()> {
    let ExecutorSettings { scheduler, bind, port, advertise, slots } = settings;
    ensure!(
        advertise.is_some() || !bind.is_unspecified(),
        "--bind {bind} needs --advertise, the name by which other machines reach this one"
    );
    Cluster::connect(&scheduler)?;
    let (key, listener) = (Key::read()?, listen(bind, port)?);
    let port = listener.local_addr()?.port();
    let host = if bind.is_ipv6() { format!("[{bind}]") } else { bind.to_string() };
    let mut functions = BallistaFunctionRegistry::from(&session(default_config_producer())?);
    let task = task_function(Some(worker));
    functions.scalar_functions.insert(task.name().to_owned(), Arc::new(task));
    let (work_folder, spill_folder) = (TempFolder::new()?, TempFolder::new()?);
    let spill_path = spill_folder.path().to_owned();
    let with_key =
        default_config_producer().with_ballista_override_create_grpc_client_endpoint(key.endpoint_override());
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
        override_runtime_producer: Some(Arc::new(move |_| {
            Stores::runtime_builder().with_temp_file_path(&spill_path).build_arc()
        })),
        // The key serves the way to the scheduler, the way to other executors' results, and this one's own port.
        override_create_grpc_client_endpoint: Some(key.endpoint_override()),
        override_config_producer: Some(Arc::new(move || with_key.clone())),
        override_arrow_flight_service: Some(result_server(key, listener)),
        ..ExecutorProcessConfig::default()
    };
    Ok(block_on(start_executor_process(Arc::new(config)))?)
}

/// Serves an executor's results to clients and to other executors.
fn result_server(key: Key, listener: TcpListener) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |work_folder, _, mut shutdown, config: GrpcServerConfig| {
        let (server, listener) = (key.secure(create_grpc_server(&config)), listener.try_clone());
        let service = FlightServiceServer::new(BallistaFlightService::new(work_folder))
            .max_decoding_message_size(LARGEST_MESSAGE as usize)
            .max_encoding_message_size(LARGEST_MESSAGE as usize);
        spawn(async move {
            let mut server = server.map_err(|error| BallistaError::General(error.to_string()))?;
            Ok(server
                .add_service(service)
                .serve_with_incoming_shutdown(incoming(listener?)?, shutdown.recv())
                .await?)
        })
    })
}

fn listen(bind: IpAddr, port: u16) -> Result<TcpListener> {
    let address = SocketAddr::new(bind, port);
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}

fn incoming(listener: TcpListener) -> std::io::Result<TcpIncoming> {
    listener.set_nonblocking(true)?;
    Ok(TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?).with_nodelay(Some(true)))
}
