;; A component that imports WASI, and runs the test's code as soon as it is instantiated.
(component
  (import "wasi:io/error@0.2.6" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/streams@0.2.6" (instance $streams
    (export "error" (type $failure (eq $error)))
    (type $cases (variant (case "last-operation-failed" (own $failure)) (case "closed")))
    (export "stream-error" (type $stream-error (eq $cases)))
    (export "output-stream" (type $output (sub resource)))
    (export "[method]output-stream.write"
      (func (param "self" (borrow $output)) (param "contents" (list u8)) (result (result (error $stream-error)))))))
  (alias export $streams "output-stream" (type $output-stream))
  (import "wasi:cli/stdout@0.2.0" (instance $stdout
    (export "output-stream" (type $output (eq $output-stream)))
    (export "get-stdout" (func (result (own $output))))))
  (import "wasi:random/random@0.2.3" (instance $random
    (export "get-random-u64" (func (result u64)))
    (export "get-random-bytes" (func (param "len" u64) (result (list u8))))))
  (import "wasi:sockets/instance-network@0.2.0" (instance $sockets
    (export "network" (type $network (sub resource)))
    (export "instance-network" (func (result (own $network))))))

  (core module $heap
    (memory (export "memory") 1)
    (data (i32.const 0) "a user's secret")
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $stdout (canon lower (func $stdout "get-stdout")))
  (core func $write (canon lower (func $streams "[method]output-stream.write") (memory $memory)))
  (core func $random (canon lower (func $random "get-random-u64")))
  (core func $random-bytes (canon lower (func $random "get-random-bytes") (memory $memory) (realloc $realloc)))
  (core func $network (canon lower (func $sockets "instance-network")))

  (core module $main
    (import "wasi" "stdout" (func $stdout (result i32)))
    (import "wasi" "write" (func $write (param i32 i32 i32 i32)))
    (import "wasi" "random" (func $random (result i64)))
    (import "wasi" "random-bytes" (func $random-bytes (param i64 i32)))
    (import "wasi" "network" (func $network (result i32)))
    (func $start (local $stream i32) (local.set $stream (call $stdout)) THE-CODE)
    (start $start)
    (func (export "unused")))
  (core instance $main (instantiate $main (with "wasi" (instance
    (export "stdout" (func $stdout))
    (export "write" (func $write))
    (export "random" (func $random))
    (export "random-bytes" (func $random-bytes))
    (export "network" (func $network))))))

  (func $unused (canon lift (core func $main "unused")))
  (instance $exports
    (export "describe" (func $unused))
    (export "configure" (func $unused))
    (export "canonicalize" (func $unused)))
  (export "canonhost:plugin/canonicalization@1.0.0" (instance $exports)))
