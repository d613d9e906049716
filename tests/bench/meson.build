executable(
  'bench-load',
  'load.c',
  'load_latency.c',
  'load_link.c',
  'load_reply.c',
  'load_request.c',
  'load_run.c',
  c_args: openssl.found() ? ['-DBENCH_TLS'] : [],
  dependencies: openssl,
  build_by_default: false,
)

executable('bench-floor', 'floor.c', build_by_default: false)
executable('bench-library', 'library.c', dependencies: ratelimit_dep, build_by_default: false)
executable('bench-holds', 'holds.c', dependencies: internals, build_by_default: false)
