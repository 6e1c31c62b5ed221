//! Splits a connection URL into named parameters, by libpq's grammar.
//!
//! Neither parser at hand will do. The `url` crate refuses several hosts and reads `+` as a space, and tokio-postgres
//! refuses the TLS parameters and adds a `host` parameter to the URL's host instead of replacing it.
//!
//! No message here quotes the URL, since any part of a malformed one may be a piece of the password.

use percent_encoding::percent_decode_str;

const ENCODING_HINT: &str = "in a password, write / as %2F, ? as %3F, @ as %40, & as %26 and % as %25";

/// The parameters in the order in which they apply: a later one replaces an earlier one of the same name.
pub fn parse(url: &str) -> Result<Vec<(String, String)>, String> {
    let rest = (url.trim_ascii().strip_prefix("postgres://").or(url.trim_ascii().strip_prefix("postgresql://")))
        .ok_or("the database URL must start with postgres:// or postgresql://")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    if dbname.contains('@') {
        return Err(malformed("an @ in its database name"));
    }
    let (credentials, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = addresses.split(',').map(split_address).collect::<Result<_, _>>()?;
    let (host, port) = (hosts.join(","), ports.join(","));

    let mut parameters = Vec::new();
    for (name, value) in [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)]
    {
        if !value.is_empty() {
            parameters.push((name.to_owned(), decode(value)?));
        }
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or_else(|| malformed("a parameter without a value"))?;
        parameters.push(match (name, value) {
            // libpq takes this from JDBC.
            ("ssl", "true") => ("sslmode".to_owned(), "require".to_owned()),
            _ => (decode(name)?, decode(value)?),
        });
    }
    Ok(parameters)
}

fn split_address(address: &str) -> Result<(&str, &str), String> {
    let (host, port) = match address.strip_prefix('[') {
        Some(rest) => (rest.split_once("]:").or(rest.strip_suffix(']').map(|host| (host, ""))))
            .ok_or_else(|| malformed("an IPv6 address that is not written as [ADDRESS] or [ADDRESS]:PORT"))?,
        None => address.split_once(':').unwrap_or((address, "")),
    };
    if !port.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(malformed("a port that is not a number"));
    }
    Ok((host, port))
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.contains('\0'));
    decoded.map(String::from).ok_or_else(|| malformed("a %-escape that is not UTF-8 text"))
}

fn malformed(fault: &str) -> String {
    format!("the database URL has {fault} ({ENCODING_HINT})")
}
