// The types of wit/deps/plugin.wit as JavaScript sees them, for editors and type checkers.

declare module "canonhost:plugin/canonicalization@1.0.0" {
  export type Pairs = [string, string][];
  export type Setup = { schema: string; options: string; volatile: Pairs };
  export type Body =
    | { tag: "absent" }
    | { tag: "sent"; val: { mediaType: string; bytes: Uint8Array } }
    | { tag: "translated"; val: string };
  export type Request = { body: Body; headers: Pairs; path: Pairs; query: Pairs };
  export type Canonical = { document: string; volatile: Pairs; legacy?: { bytes: Uint8Array; covers: string[] } };

  export function describe(): { name: string; version: string };
  export function configure(setup: Setup): Uint8Array;
  export function canonicalize(configuration: Uint8Array, request: Request): Canonical;
}
