//! Receives the outbox's webhooks.

use std::io::{BufReader, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use super::history::Webhook;
use super::wire::{Listener, Message};
use super::workload::{TOPIC, payment_in_either_major};
use crate::support::Host;

pub struct Subscriber {
    received: Arc<Mutex<Vec<Webhook>>>,
    listener: Listener,
}

impl Subscriber {
    pub fn of(host: &Host) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let inbox = received.clone();
        let listener = Listener::start(move |stream| {
            let mut stream = BufReader::new(stream);
            loop {
                let message = Message::read(&mut stream)?;
                let payment = payment_in_either_major(&message.body).unwrap();
                inbox.lock().push(Webhook { payment, message_id: message.after("webhook-id: ").unwrap().into() });
                stream.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
            }
        });
        let this = Self { received, listener };
        host.cli(&format!("subscriber add witness --topic {TOPIC} --url http://{}/", this.listener.address)).success();
        this
    }

    pub fn received(&self) -> Vec<Webhook> {
        self.received.lock().clone()
    }
}
