//! A request that can be varied and sent again, and its reply.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, HeaderName};

#[derive(Debug, Clone)]
#[must_use]
pub struct Request {
    pub method: String,
    pub origin: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, origin: &str, target: &str) -> Self {
        let headers = vec![("content-type".into(), "application/json".into())];
        Self { method: method.into(), origin: origin.into(), target: target.into(), headers, body: Vec::new() }
    }

    pub fn without(&self, name: &str) -> Self {
        let mut request = self.clone();
        request.headers.retain(|(sent, _)| sent != name);
        request
    }

    /// Sets a header, whose name is in lower case.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut request = self.without(name);
        request.headers.push((name.into(), value.into()));
        request
    }

    pub fn token(&self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn key(&self, key: &str) -> Self {
        self.header("idempotency-key", key)
    }

    pub fn major(&self, major: u64) -> Self {
        self.header("schema-version", &major.to_string())
    }

    pub fn body(&self, body: impl ToString) -> Self {
        Self { body: body.to_string().into(), ..self.clone() }
    }

    pub fn target(&self, target: &str) -> Self {
        Self { target: target.into(), ..self.clone() }
    }

    pub fn via(&self, host: &super::Host) -> Self {
        Self { origin: host.url.clone(), ..self.clone() }
    }

    pub fn try_send(&self) -> Result<Reply, ureq::Error> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent = config.timeout_global(Some(Duration::from_secs(120))).build().new_agent();
        let builder =
            ureq::http::Request::builder().method(&*self.method).uri(format!("{}{}", self.origin, self.target));
        let builder =
            self.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value.as_bytes()));
        let response =
            if self.method == "GET" { agent.run(builder.body(())?) } else { agent.run(builder.body(&self.body)?) };
        let (head, mut body) = response?.into_parts();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_vec()? })
    }

    #[track_caller]
    pub fn send(&self) -> Reply {
        self.try_send().unwrap()
    }

    /// Sends all but the body's last byte, and leaves the connection open. [`Reply::read`] gives the answer.
    pub fn send_unfinished(&self) -> TcpStream {
        let Self { method, origin, target, headers, body } = self;
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{method} {target} HTTP/1.1\r\nhost: h\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
        let mut stream = TcpStream::connect(origin.trim_start_matches("http://")).unwrap();
        stream.write_all(&[head.as_bytes(), &body[..body.len() - 1]].concat()).unwrap();
        stream
    }

    /// Ends the body one byte early, and still listens for the answer.
    pub fn send_broken_off(&self) -> Reply {
        let stream = self.send_unfinished();
        stream.shutdown(Shutdown::Write).unwrap();
        Reply::read(stream)
    }

    #[track_caller]
    pub fn gets(&self, verdict: &str) -> Reply {
        let reply = self.send();
        let body = String::from_utf8_lossy(&self.body[..self.body.len().min(300)]);
        assert_eq!(reply.verdict(), verdict, "{} {body} got {} {}", self.target, reply.status, reply.text());
        reply
    }
}

impl Reply {
    pub fn read(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().expect("no answer came").split(' ').nth(1).unwrap().parse().unwrap();
        let header = |line: String| {
            let (name, value) = line.split_once(": ").unwrap();
            (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
        };
        let mut reply = Self { status, headers: lines.map(header).collect(), body: Vec::new() };
        let length = reply.header("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_end(&mut reply.body).unwrap();
        reply
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// `executed`, `replayed`, `ticket`, or a problem's code.
    pub fn verdict(&self) -> String {
        if let Some(code) = self.header("canonhost-problem") {
            return code.into();
        }
        match (self.header("content-type"), self.header("idempotent-replayed"), self.header("canonhost-ticket")) {
            (_, Some("true"), _) => "replayed".into(),
            (.., Some(_)) => "ticket".into(),
            (Some("application/problem+json"), ..) => self.json()["code"].as_str().unwrap().into(),
            _ => "executed".into(),
        }
    }
}
