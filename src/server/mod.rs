//! The admission webhook: HTTP and TLS around the engine, and all that keeps it running. `monitor` is a server of its
//! own, which shares the TLS and the logging.

mod access;
mod admission;
mod body;
mod certificates;
mod configurations;
mod listener;
mod live_read;
mod logging;
mod metrics;
pub mod monitor;
mod pins;
mod probe;
mod record;
mod reload;
mod response;
pub mod review;
mod routes;
mod settings;
mod tls;
mod upkeep;
mod work_queue;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix_web::{App, HttpServer, rt, web};
pub use admission::{Endpoint, ReviewOutcome};
use anyhow::Context;
use arc_swap::ArcSwap;
pub use configurations::LACKS_SELECTOR_LABEL;
pub use probe::{PROBE_NAME, REFUSED_KINDS, ReplicaStatus, receipt, start_of_receipt};
pub use settings::Settings;
pub use tls::crypto_provider;
use tokio::signal::unix::{SignalKind, signal};

use self::body::BodyLimits;
use self::configurations::Configurations;
use self::listener::{Places, SPARE_CONNECTIONS};
use self::metrics::Metrics;
use self::tls::{Certificate, KeyPairFiles};
use self::work_queue::WorkQueue;
use crate::input::{Excludes, PolicyTexts};
use crate::load::{Api, Cache, Connection, Loaded, Purpose, follow, read_snapshots};
use crate::policy::Policy;

/// Longer than the API server's 90 s idle timeout, so that it closes first and never sends on a closing connection.
const KEEP_ALIVE: Duration = Duration::from_secs(100);
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// How long requests in flight get once the grace period is over.
const FINISH_SECONDS: u64 = 15;

/// What the handlers and the background tasks share.
struct State {
    policy: ArcSwap<Policy>,
    cache: Arc<Cache>,
    /// With `--live`, for objects that the cache has not seen yet.
    api: Option<Api>,
    certificate: Arc<Certificate>,
    limits: BodyLimits,
    /// For reading large bodies.
    reading: WorkQueue,
    /// For the reviews that take more than a moment.
    judging: WorkQueue,
    metrics: Metrics,
    /// With `--manage-webhooks`.
    configurations: Option<Configurations>,
    /// With `--live`, true until the first attempt to read the pins' ConfigMap.
    awaits_pins: AtomicBool,
    needs_client_certificate: bool,
    is_stopping: AtomicBool,
}

impl State {
    /// What keeps Berth from being ready.
    fn obstacle(&self) -> Option<String> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Some("shutting down".into());
        }
        if !self.has_its_facts() {
            return Some(match self.cache.obstacle() {
                Some(cause) => format!("the cache has not synced: {cause}"),
                None => "the cache has not synced".into(),
            });
        }
        if self.configurations.as_ref().is_some_and(|configurations| !configurations.have_been_read()) {
            return Some("the webhook configurations have not been read".into());
        }
        self.certificate.is_placeholder().then(|| "waiting for the certificate Secret".into())
    }

    fn has_its_facts(&self) -> bool {
        self.cache.is_synced() && !self.awaits_pins.load(Ordering::Acquire)
    }
}

/// Serves until SIGTERM or SIGINT. `on_listening` gets the address once it is bound.
pub fn serve(settings: &Settings, on_listening: impl FnOnce(SocketAddr)) -> anyhow::Result<()> {
    let _flush_logs = logging::start(&settings.log_level, settings.log_format)?;
    let texts = PolicyTexts::read(&settings.policy).context("invalid policy")?;
    let policy = texts.compile().context("invalid policy")?;
    let files = KeyPairFiles::of(&settings.tls_cert, &settings.tls_key);
    let key_pair = files.as_ref().map(KeyPairFiles::read).transpose()?;
    let certificate =
        Arc::new(Certificate::initial(files.as_ref().zip(key_pair.as_ref()), settings.tls_secret.is_some())?);
    let cache = if settings.live {
        Cache::empty()?
    } else {
        let loaded = read_snapshots(&settings.cluster, &Excludes::default(), policy.workload_kinds(), &mut |_, _| {});
        let Loaded { cluster, warnings, .. } = loaded.context("unusable snapshot")?;
        for warning in warnings {
            tracing::warn!(warning, "an object of the snapshot cannot be read");
        }
        Cache::fixed(cluster)?
    };
    rt::System::new().block_on(async {
        let connection = Connection { kubeconfig: settings.kubeconfig.clone(), context: settings.context.clone() };
        let api = if settings.live || settings.tls_secret.is_some() {
            Some(Api::connect(&connection, Purpose::Serving).await?)
        } else {
            None
        };
        let state = web::Data::new(State {
            policy: ArcSwap::from_pointee(policy),
            cache: Arc::new(cache),
            api: if settings.live { api.clone() } else { None },
            certificate,
            limits: BodyLimits::new(settings),
            reading: WorkQueue::start("reading")?,
            judging: WorkQueue::start("judging")?,
            metrics: Metrics::new(),
            configurations: settings.manage_webhooks.then(Configurations::new),
            awaits_pins: settings.live.into(),
            needs_client_certificate: settings.client_ca.is_some(),
            is_stopping: false.into(),
        });
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (server, address) = listen(settings, &state)?;
        let handle = server.handle();
        let mut server = rt::spawn(server);
        start_background_work(settings, &state, api);
        reload::start(settings, texts, key_pair, state.clone().into_inner())?;
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), live = settings.live, "listening");
        on_listening(address);

        let grace = tokio::select! {
            _ = terminate.recv() => Duration::from_secs(settings.shutdown_grace_seconds),
            _ = interrupt.recv() => Duration::ZERO,
            ended = &mut server => return Ok(ended??),
        };
        // Endpoints are withdrawn a little after the signal, and until then requests keep coming.
        state.is_stopping.store(true, Ordering::Relaxed);
        tracing::info!(grace_seconds = grace.as_secs(), "shutting down");
        tokio::time::sleep(grace).await;
        handle.stop(true).await;
        Ok(server.await??)
    })
}

fn listen(settings: &Settings, state: &web::Data<State>) -> anyhow::Result<(actix_web::dev::Server, SocketAddr)> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = settings.workers.map_or(cores.min(4), |workers| workers.get().into());
    let shared = state.clone();
    let client_names = settings.client_name.clone();
    let places = Arc::new(Places::new(settings.max_connections));
    let all_connections = settings.max_connections.saturating_add(SPARE_CONNECTIONS);
    // Many containers limit open files to 1,024. If that cannot be raised, Berth accepts fewer connections.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let mut server = HttpServer::new(move || App::new().app_data(shared.clone()).configure(routes::configure))
        .workers(workers)
        .max_connections(all_connections.div_ceil(workers))
        .max_connection_rate(all_connections.div_ceil(workers))
        // A request is dropped, and its work with it, when its client closes the connection.
        .h1_allow_half_closed(false)
        .keep_alive(KEEP_ALIVE)
        .client_request_timeout(HEAD_TIMEOUT)
        .tls_handshake_timeout(HEAD_TIMEOUT)
        .tcp_nodelay(true)
        .shutdown_timeout(FINISH_SECONDS)
        .disable_signals()
        .on_connect(move |connection, extensions| {
            places.assign(connection, extensions);
            tls::mark_trusted_client(connection, &client_names, extensions);
        });
    let tls = tls::server_config(settings.client_ca.as_deref(), state.certificate.clone())?;
    for socket in listener::bind(&settings.listen).with_context(|| format!("cannot listen on {}", settings.listen))? {
        server = server.listen_rustls_0_23(socket, tls.clone())?;
    }
    let address = server.addrs().first().copied().context("no address to listen on")?;
    Ok((server.run(), address))
}

/// Watches and renewals run on the main thread, which answers no requests and never waits for one.
fn start_background_work(settings: &Settings, state: &web::Data<State>, api: Option<Api>) {
    if let Some(api) = state.api.clone() {
        rt::spawn(pins::Keeper::new(settings, &api).run(state.clone().into_inner()));
        rt::spawn(configurations::Keeper::new(settings, &api).run(state.clone().into_inner()));
        let state = state.clone();
        rt::spawn(async move { follow(&state.cache, &api, || state.policy.load().workload_kinds().to_vec()).await });
    }
    if let Some(keeper) = api.and_then(|api| certificates::Keeper::new(settings, &api)) {
        rt::spawn(keeper.run(state.clone().into_inner()));
    }
}
