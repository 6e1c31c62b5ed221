//! Files that are refused as plugins.

use insta::assert_snapshot;

use super::guests::Guest;
use crate::support::{Printed, World};

#[track_caller]
fn refusal_of(file: &[u8]) -> String {
    let world = World::on_sqlite();
    let before = world.host.cli("plugin list --json").json();
    world.file("bad.wasm", file);
    let mut upload = world.host.command();
    upload.current_dir(world.project.path()).args(["plugin", "upload", "bad.wasm"]);
    let refusal = Printed::by(&mut upload).refusal(&["bad.wasm"]);
    assert_eq!(world.host.cli("plugin list --json").json(), before);
    refusal
}

#[test]
fn a_file_that_is_no_component_is_refused() {
    assert_snapshot!(refusal_of(b"#!/bin/sh\n"));
}

#[test]
fn a_core_module_is_refused() {
    assert_snapshot!(refusal_of(&wat::parse_str("(module)").unwrap()));
}

#[test]
fn a_component_of_another_world_is_refused() {
    let component = r#"(component (instance $empty) (export "other:world/greeting" (instance $empty)))"#;
    assert_snapshot!(refusal_of(&wat::parse_str(component).unwrap()));
}

#[test]
fn a_component_with_imports_is_refused() {
    let component = r#"(component
        (import "wasi:clocks/monotonic-clock@0.2.0" (instance (export "now" (func (result u64)))))
        (import "wasi:clocks/monotonic-clock@0.3.0" (instance (export "now" (func (result u64)))))
        (import "wasi:keyvalue/store@0.2.0" (instance))
        (import "log" (func)))"#;
    assert_snapshot!(refusal_of(&wat::parse_str(component).unwrap()));
}

#[test]
fn a_component_that_gives_a_wasi_function_another_type_is_refused() {
    let component = r#"(component
        (import "wasi:clocks/monotonic-clock@0.2.0" (instance (export "now" (func (result string))))))"#;
    assert_snapshot!(refusal_of(&wat::parse_str(component).unwrap()));
}

#[test]
fn an_adapter_without_a_declaration_is_refused() {
    let Some(component) = Guest::Undeclared.component() else { return };
    assert_snapshot!(refusal_of(component));
}
