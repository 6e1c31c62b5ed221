//! Connections, kept without the round trips that sqlx's own pool spends on each use.

use std::ops::{Deref, DerefMut};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::session::Session;
use crate::store::lanes::LOOK_UPS;
use crate::store::{Result, StoreError};

const ADMIN_CONNECTIONS: usize = 6;
/// Each effect in use takes one or two, beside the host's own queries.
const CACHED_STATEMENTS: usize = 512;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// Firewalls forget quiet connections without telling either end.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// Each has connections of its own, so that slow effects hold up neither replays nor operators.
#[derive(Clone, Copy)]
pub enum Purpose {
    Attempt,
    LookUp,
    Admin,
}

pub struct Pool {
    options: PgConnectOptions,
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

pub async fn within<T, E: Into<StoreError>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T> {
    let late = |_| StoreError::new(format!("the database did not answer within {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(late)?.map_err(Into::into)
}

impl Pool {
    pub fn new(options: PgConnectOptions, attempts: usize) -> Self {
        // Poolers refuse start-up parameters that they do not know, and nothing here reads a float.
        let options =
            options.extra_float_digits(None).disable_statement_logging().statement_cache_capacity(CACHED_STATEMENTS);
        let options =
            if options.get_application_name().is_none() { options.application_name("canonhost") } else { options };
        let sizes = [attempts, LOOK_UPS.total, ADMIN_CONNECTIONS];
        Self { options, idle: Mutex::default(), permits: sizes.map(Semaphore::new), capacity: sizes.iter().sum() }
    }

    pub async fn lease(&self, purpose: Purpose) -> Result<Lease<'_>> {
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
            // This thread's own connections answer without waking another, so it opens some while there is room.
            let is_own = |idle: &Idle| idle.home == here || matches!(purpose, Purpose::Admin);
            let is_full = self.in_use() + idle.len() > self.capacity;
            let position = idle.iter().rposition(is_own).or((is_full && !idle.is_empty()).then_some(0));
            position.map(|position| idle.remove(position))
        };
        let (session, home) = match idle {
            Some(Idle { session, home, .. }) => (session, home),
            None => (within(CONNECT_TIMEOUT, Session::open(&self.options)).await?, here),
        };
        Ok(Lease { pool: self, session, home, _permit: permit })
    }

    fn in_use(&self) -> usize {
        self.capacity - self.permits.iter().map(Semaphore::available_permits).sum::<usize>()
    }

    pub fn close_idle(&self) {
        self.idle.lock().clear();
    }

    pub fn counts(&self) -> (usize, usize) {
        let in_use = self.in_use();
        (in_use, in_use + self.idle.lock().len())
    }
}

impl Lease<'_> {
    /// Keeps the connection after a success. A failure most likely broke the idle ones too, so all go.
    pub fn finish<T>(self, result: Result<T>) -> Result<T> {
        let mut idle = self.pool.idle.lock();
        match result {
            Ok(_) => idle.push(Idle { session: self.session, home: self.home, since: Instant::now() }),
            Err(_) => idle.clear(),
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
