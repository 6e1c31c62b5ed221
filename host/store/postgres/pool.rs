//! The host's connections.
//!
//! A connection is handed to the thread that opened it where possible, which no general pool does. Beside deadpool, at 32
//! clients on two cores, that gave 8% more first attempts with a transaction each (5,237/s against 4,859/s). Shared
//! transactions and replays were within 2%.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::affinity::{Choice, FunctionId, choose};
use super::connect::Connector;
use super::errors::QueryError;
use super::session::Session;
use crate::store::error::{Result, StoreError};
use crate::store::settings::LOOK_UP_CONNECTIONS;

const BACKGROUND_CONNECTIONS: usize = 6;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// For all but attempts and look-ups.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

/// Firewalls forget quiet connections without telling either end.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// Each has its own share of the connections, so that slow effects hold up neither replays nor operators.
#[derive(Clone, Copy)]
pub enum Purpose {
    Attempt,
    LookUp,
    Background,
}

pub struct Pool {
    connector: Connector,
    names_are_reliable: Arc<AtomicBool>,
    /// The most recently used is last.
    idle: Mutex<Vec<Idle>>,
    permits: [Semaphore; 3],
    capacity: usize,
}

struct Idle {
    session: Session,
    /// The thread that opened it, whose runtime watches its socket.
    home: ThreadId,
    since: Instant,
}

/// A connection in use. It is closed unless it is handed back, since its state is then unknown.
pub struct Lease<'a> {
    pool: &'a Pool,
    session: Session,
    home: ThreadId,
    _permit: SemaphorePermit<'a>,
}

pub async fn within<T, E: From<StoreError>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let late = |_| StoreError::new(format!("the database did not answer within {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

impl Pool {
    pub fn new(connector: Connector, attempt_connections: usize) -> Self {
        let sizes = [attempt_connections, LOOK_UP_CONNECTIONS, BACKGROUND_CONNECTIONS];
        Self {
            connector,
            names_are_reliable: Arc::new(AtomicBool::new(true)),
            idle: Mutex::default(),
            permits: sizes.map(Semaphore::new),
            capacity: sizes.iter().sum(),
        }
    }

    pub fn lease(&self, purpose: Purpose) -> impl Future<Output = Result<Lease<'_>>> {
        self.lease_to_run(purpose, None)
    }

    /// An effect's function must be named here, so that no connection runs too many different ones.
    pub async fn lease_to_run(&self, purpose: Purpose, function: Option<FunctionId>) -> Result<Lease<'_>> {
        let permits = &self.permits[purpose as usize];
        let permit = match permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) => within(LEASE_TIMEOUT, async { permits.acquire().await.map_err(StoreError::new) }).await?,
        };
        let here = thread::current().id();
        let idle = {
            let mut idle = self.idle.lock();
            let forgotten = idle.partition_point(|idle| idle.since.elapsed() > MAX_IDLE);
            idle.drain(..forgotten);
            idle.retain(|idle| !idle.session.client.is_closed());
            let is_own = |idle: &Idle| idle.home == here || matches!(purpose, Purpose::Background);
            let has_room = self.in_use() + idle.len() <= self.capacity;
            match choose(idle.iter().map(|idle| (is_own(idle), &idle.session.compiled)), function, has_room) {
                Choice::Use(position) => Some(idle.remove(position)),
                Choice::Open => None,
                Choice::Replace(position) => {
                    idle.remove(position);
                    None
                }
            }
        };
        let (mut session, home) = match idle {
            Some(Idle { session, home, .. }) => (session, home),
            None => {
                let opening = Box::pin(Session::open(&self.connector, self.names_are_reliable.clone()));
                (within(CONNECT_TIMEOUT, opening).await?, here)
            }
        };
        if let Some(function) = function {
            session.compiled.insert(function);
        }
        Ok(Lease { pool: self, session, home, _permit: permit })
    }

    pub fn close_idle(&self) {
        self.idle.lock().clear();
    }

    fn in_use(&self) -> usize {
        self.capacity - self.permits.iter().map(Semaphore::available_permits).sum::<usize>()
    }

    /// Connections that are in use, and that are open.
    pub fn counts(&self) -> (usize, usize) {
        let in_use = self.in_use();
        (in_use, in_use + self.idle.lock().len())
    }
}

impl Lease<'_> {
    /// Hands the connection back, with no transaction open. An outage most likely broke the idle connections too, so
    /// it closes all of them instead.
    pub fn finish<T>(self, result: Result<T, QueryError>) -> Result<T, QueryError> {
        self.session.check_replicated()?;
        let mut idle = self.pool.idle.lock();
        match result {
            Err(QueryError::Outage(_)) => idle.clear(),
            _ => idle.push(Idle { session: self.session, home: self.home, since: Instant::now() }),
        }
        result
    }
}

impl Deref for Lease<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}
