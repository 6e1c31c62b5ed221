//! Puts the stock canonicalizer inside a plugin that imports it, so that the plugin's hash pins both.

use anyhow::bail;
use wasm_encoder::{
    Alias, Component, ComponentAliasSection, ComponentExportKind, ComponentExportSection, ComponentImportSection,
    ComponentInstanceSection, ComponentSectionId, RawSection,
};
use wasmparser::{ComponentTypeRef, Parser, Payload};

/// What a plugin gets when it imports [`INTERFACE`].
const STOCK_CANONICALIZER: &[u8] = include_bytes!("../../../../plugins/released/json-1.1.0.wasm");

const INTERFACE: &str = "canonhost:plugin/canonicalization@1.0.0";

/// Wraps both in one component, which passes the plugin's other imports on. `None` if it does not import the stock one.
///
/// The wrapper starts as a copy of the sections in which the plugin declares its imports and their types. An instance
/// of the stock component takes the place of that one import, so every index in those sections stays right.
pub fn with_stock(plugin: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
    let (mut wrapper, mut instances, mut arguments) = (Component::new(), 0, Vec::new());
    let [stock_index, plugin_index] = [0, 1];
    for data in [STOCK_CANONICALIZER, plugin] {
        wrapper.section(&RawSection { id: ComponentSectionId::Component.into(), data });
    }
    let mut stock_instance = None;
    for payload in Parser::new(0).parse_all(plugin) {
        match payload? {
            Payload::Version { .. } | Payload::CustomSection(_) => {}
            Payload::ComponentTypeSection(types) => {
                wrapper.section(&RawSection { id: ComponentSectionId::Type.into(), data: &plugin[types.range()] });
            }
            Payload::ComponentAliasSection(aliases) => {
                wrapper.section(&RawSection { id: ComponentSectionId::Alias.into(), data: &plugin[aliases.range()] });
            }
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    let import = import?;
                    let (name, ComponentTypeRef::Instance(_)) = (import.name.name, import.ty) else {
                        bail!("the component imports {}, which no host provides", import.name.name);
                    };
                    if name == INTERFACE {
                        stock_instance = Some(instances);
                        instantiate(&mut wrapper, stock_index, &[]);
                    } else {
                        arguments.push((name, instances));
                        wrapper.section(ComponentImportSection::new().import(name, import.ty.into()));
                    }
                    instances += 1;
                }
            }
            // The tools declare every import before anything else.
            _ => break,
        }
    }
    let Some(stock_instance) = stock_instance else { return Ok(None) };
    let [stock_interface, plugin_instance, plugin_interface] = [instances, instances + 1, instances + 2];
    alias_interface(&mut wrapper, stock_instance);
    arguments.push((INTERFACE, stock_interface));
    instantiate(&mut wrapper, plugin_index, &arguments);
    alias_interface(&mut wrapper, plugin_instance);
    let mut exports = ComponentExportSection::new();
    wrapper.section(exports.export(INTERFACE, ComponentExportKind::Instance, plugin_interface, None));
    Ok(Some(wrapper.finish()))
}

fn instantiate(wrapper: &mut Component, component: u32, arguments: &[(&str, u32)]) {
    let arguments = arguments.iter().map(|(name, instance)| (*name, ComponentExportKind::Instance, *instance));
    wrapper.section(ComponentInstanceSection::new().instantiate(component, arguments));
}

fn alias_interface(wrapper: &mut Component, instance: u32) {
    let alias = Alias::InstanceExport { instance, kind: ComponentExportKind::Instance, name: INTERFACE };
    wrapper.section(ComponentAliasSection::new().alias(alias));
}
