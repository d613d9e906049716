includes = include_directories('.', '../include')

# The daemon links the library's very objects, and so also reaches the table behind its API.
core = static_library(
  'core',
  files(
    'core/bucket.c',
    'core/collector.c',
    'core/key.c',
    'core/limit.c',
    'core/rule.c',
    'core/shard.c',
    'core/table.c',
    'core/ticker.c',
  ),
  include_directories: includes,
  dependencies: [sodium, threads],
  gnu_symbol_visibility: 'hidden',
)
libratelimit = shared_library(
  'ratelimit',
  link_whole: core,
  dependencies: [sodium, threads],
  version: meson.project_version(),
  install: true,
)
ratelimit_dep = declare_dependency(link_with: libratelimit, include_directories: '../include')

# Debian 12 has llhttp only as sources, in node-llhttp.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_headers,
    link_with: static_library(
      'llhttp',
      ['/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c'],
      include_directories: llhttp_headers,
      c_args: ['-DLLHTTP_STRICT_MODE=1', '-w'],
    ),
  )
endif

sources = files(
  'api/api.c',
  'api/batch.c',
  'api/bucket_operations.c',
  'api/fields.c',
  'api/metrics.c',
  'api/operations.c',
  'api/policy_operations.c',
  'api/replay.c',
  'api/replay_job.c',
  'api/replies.c',
  'api/settings.c',
  'api/tally.c',
  'api/throttle.c',
  'api/top.c',
  'api/values.c',
  'base/arena.c',
  'base/buffer.c',
  'base/clock.c',
  'base/counters.c',
  'base/decimal.c',
  'base/error.c',
  'base/ip.c',
  'base/json.c',
  'base/json_scan.c',
  'base/json_write.c',
  'base/log.c',
  'base/pool.c',
  'base/text.c',
  'daemon/config.c',
  'daemon/config_access.c',
  'daemon/config_gates.c',
  'daemon/config_policies.c',
  'daemon/config_store.c',
  'daemon/daemon.c',
  'daemon/loader.c',
  'daemon/manager.c',
  'daemon/options.c',
  'net/connection.c',
  'net/listener.c',
  'net/loop.c',
  'net/server.c',
  'net/stream.c',
  'net/worker.c',
  'protocol/gate.c',
  'protocol/http.c',
  'protocol/http_parser.c',
  'protocol/http_reply.c',
  'protocol/http_route.c',
  'protocol/lines.c',
  'protocol/pages.c',
  'protocol/query.c',
  'protocol/resp.c',
  'protocol/resp_commands.c',
  'protocol/session.c',
  'store/codec.c',
  'store/memory.c',
  'store/saver.c',
  'store/snapshot.c',
  'store/state_dir.c',
  'store/store.c',
  'store/swept_table.c',
  openssl.found() ? 'net/tls.c' : 'net/tls_absent.c',
)

if hiredis.found()
  sources += files(
    'store/redis/claims.c',
    'store/redis/format.c',
    'store/redis/group.c',
    'store/redis/link.c',
    'store/redis/nodes.c',
    'store/redis/queue.c',
    'store/redis/redis.c',
    'store/redis/scan.c',
    'store/redis/swap.c',
  )
endif

foreach page : ['openapi.json', 'status.css', 'status.html', 'status.js']
  sources += custom_target(
    input: 'protocol/pages' / page,
    output: page + '.inc',
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'],
    capture: true,
  )
endforeach

libraries = [
  dependency('libevent_core'),
  dependency('libcjson', include_type: 'system'),
  hiredis,
  llhttp,
  openssl,
  sodium,
  systemd,
  threads,
]
internals = declare_dependency(
  link_with: [
    static_library('daemon', sources, include_directories: includes, dependencies: libraries),
    core,
  ],
  include_directories: includes,
  dependencies: libraries,
)
