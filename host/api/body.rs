//! Reads a client's body within the limits on size, time and the memory of all bodies together.

use std::time::Duration;

use actix_web::web::{Bytes, BytesMut, Payload};
use futures_util::StreamExt;
use sha2::{Digest as _, Sha256};

use super::body_budget::Reservation;
use super::proxy::{self, Chunks};
use crate::protocol::{Code, Problem};
use crate::release::RawBody;
use crate::service::Settings;

/// Bodies up to this size cost less than their connection does, and are not counted.
pub const SMALL_BYTES: usize = 16 << 10;

const TIMEOUT: Duration = Duration::from_secs(30);

/// A client that is still sending when the connection closes never sees the answer.
const DISCARD_TIME: Duration = Duration::from_secs(1);

pub enum ReadError {
    /// The body was too slow, or broke off.
    Incomplete(Problem),
    NoMemory,
}

fn incomplete(detail: String) -> ReadError {
    ReadError::Incomplete(Problem::new(Code::RequestInvalid, detail))
}

pub struct Reader {
    payload: Payload,
    declared_bytes: Option<usize>,
    limit_bytes: usize,
    read_bytes: usize,
    buffer: BytesMut,
    /// Of a body past the limit, which is not kept.
    hasher: Sha256,
    is_finished: bool,
    /// It may be replaced until the body is read.
    pub reservation: Reservation,
}

impl Reader {
    pub fn new(payload: Payload, declared_bytes: Option<usize>, limit_bytes: usize, reservation: Reservation) -> Self {
        let hasher = Sha256::new();
        Self {
            payload,
            declared_bytes,
            limit_bytes,
            read_bytes: 0,
            buffer: BytesMut::new(),
            hasher,
            is_finished: false,
            reservation,
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, ReadError> {
        let broken = |error| incomplete(format!("Send the whole body again: {error}."));
        let chunk = self.payload.next().await.transpose().map_err(broken)?;
        self.read_bytes += chunk.as_ref().map_or(0, Bytes::len);
        self.is_finished = chunk.is_none();
        Ok(chunk)
    }

    pub async fn read(&mut self) -> Result<RawBody, ReadError> {
        let slow = |_| incomplete(format!("Send the whole body within {} seconds.", TIMEOUT.as_secs()));
        match tokio::time::timeout(TIMEOUT, self.read_to_limit()).await.map_err(slow)?? {
            Some(whole) => Ok(RawBody::Whole(whole)),
            None => Ok(self.skip(DISCARD_TIME).await),
        }
    }

    async fn read_to_limit(&mut self) -> Result<Option<Bytes>, ReadError> {
        if self.declared_bytes.is_some_and(|declared| declared > self.limit_bytes) {
            return Ok(None);
        }
        while let Some(chunk) = self.next().await? {
            self.buffer.extend_from_slice(&chunk);
            if self.read_bytes > self.limit_bytes {
                return Ok(None);
            }
            if self.read_bytes > SMALL_BYTES && !self.reservation.grow(chunk.len()) {
                return Err(ReadError::NoMemory);
            }
        }
        Ok(Some(self.buffer.split().freeze()))
    }

    /// Passes over a body for a moment, so that an early answer reaches its client.
    pub async fn discard(&mut self) {
        self.skip(DISCARD_TIME).await;
    }

    /// Gives an oversized body its full time to arrive, unless it already has.
    pub async fn finish(&mut self) -> Option<RawBody> {
        if self.is_finished { None } else { Some(self.skip(TIMEOUT).await) }
    }

    async fn skip(&mut self, time_limit: Duration) -> RawBody {
        self.hasher.update(std::mem::take(&mut self.buffer));
        let hash_the_rest = async {
            while !self.is_finished && self.declared_bytes.unwrap_or(self.read_bytes) <= Settings::BODY_CEILING_BYTES {
                let Ok(Some(chunk)) = self.next().await else { break };
                self.hasher.update(&chunk);
            }
        };
        _ = tokio::time::timeout(time_limit, hash_the_rest).await;
        RawBody::Refused {
            // The hash of a part must not pass for that of a shorter body.
            hash: if self.is_finished { self.hasher.clone().into() } else { Vec::new().into() },
            problem: self.too_large(),
        }
    }

    pub fn too_large(&self) -> Problem {
        Problem::new(Code::TooLarge, format!("Send a body of at most {} bytes.", self.limit_bytes))
    }

    /// For a body that reaches the service either way. `None` if it is too large or too slow to hold.
    pub async fn read_if_it_fits(&mut self) -> Result<Option<Bytes>, Problem> {
        match tokio::time::timeout(TIMEOUT, self.read_to_limit()).await {
            Ok(Ok(whole)) => Ok(whole),
            Ok(Err(ReadError::Incomplete(broken))) => Err(broken),
            Ok(Err(ReadError::NoMemory)) | Err(_) => Ok(None),
        }
    }

    /// What has been read, and then the rest.
    pub fn into_chunks(self) -> Chunks {
        futures_util::stream::iter([Ok(self.buffer.freeze())]).chain(proxy::chunks(self.payload)).boxed_local()
    }
}
