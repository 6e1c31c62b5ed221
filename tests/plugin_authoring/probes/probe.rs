//! Makes a plugin print, and then fail if it is asked to.

pub fn probe(request: &str) {
    if request.contains("show-the-world") {
        canonhost_sdk::print("there is no world to show");
    }
    assert!(!request.contains("then-fail"), "asked to fail");
}
