includes = include_directories('.', '../include')

# The daemon links the library's very objects, and so also reaches the table behind its API.
core = static_library(
  'core',
  files(
    'core/ids.c',
    'core/in_force.c',
    'core/key.c',
    'core/kinds/bucket.c',
    'core/ledger.c',
    'core/record.c',
    'core/rule.c',
    'core/shard.c',
    'core/table.c',
    'core/ticker.c',
    'library/bucket.c',
    'library/collector.c',
    'library/limit.c',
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
  'api/fallback.c',
  'api/operations.c',
  'api/policy_operations.c',
  'api/replay_job.c',
  'api/replies.c',
  'api/request.c',
  'base/arena.c',
  'base/buffer.c',
  'base/clock.c',
  'base/counters.c',
  'base/decimal.c',
  'base/error.c',
  'base/ip.c',
  'base/log.c',
  'base/pool.c',
  'base/text.c',
  'config/access.c',
  'config/config.c',
  'config/gates.c',
  'config/load.c',
  'config/loader.c',
  'config/options.c',
  'config/policies.c',
  'config/server.c',
  'config/store.c',
  'config/variants.c',
  'core/calendar.c',
  'core/kinds/kinds.c',
  'core/kinds/quota.c',
  'core/kinds/window.c',
  'daemon/daemon.c',
  'daemon/systemd.c',
  'json/fields.c',
  'json/read.c',
  'json/scan.c',
  'json/values.c',
  'json/write.c',
  'metrics/tally.c',
  'metrics/top.c',
  'net/connection.c',
  'net/listener.c',
  'net/loop.c',
  'net/server.c',
  'net/stream.c',
  'policy/access.c',
  'policy/limits.c',
  'policy/overrides.c',
  'policy/settings.c',
  'protocol/dialects.c',
  'protocol/http/gate.c',
  'protocol/http/http.c',
  'protocol/http/metrics.c',
  'protocol/http/pages.c',
  'protocol/http/parser.c',
  'protocol/http/query.c',
  'protocol/http/reply.c',
  'protocol/http/route.c',
  'protocol/lines/lines.c',
  'protocol/resp/commands.c',
  'protocol/resp/parser.c',
  'protocol/resp/resp.c',
  'protocol/session.c',
  'replay/replay.c',
  'store/codec.c',
  'store/disk/frame.c',
  'store/disk/journal.c',
  'store/disk/journal_file.c',
  'store/disk/recovery.c',
  'store/disk/saver.c',
  'store/disk/state_dir.c',
  'store/disk/state_file.c',
  'store/memory.c',
  'store/swept_table.c',
  openssl.found() ? 'net/tls.c' : 'net/tls_absent.c',
)

embedded = []
foreach page : ['openapi.json', 'status.css', 'status.html', 'status.js']
  embedded += 'protocol/http/pages' / page
endforeach

if hiredis.found()
  sources += files(
    'store/redis/checkup.c',
    'store/redis/cohort.c',
    'store/redis/commit.c',
    'store/redis/draft.c',
    'store/redis/format.c',
    'store/redis/guesses.c',
    'store/redis/hot.c',
    'store/redis/known.c',
    'store/redis/link.c',
    'store/redis/nodes.c',
    'store/redis/queue.c',
    'store/redis/redis.c',
    'store/redis/round.c',
    'store/redis/scan.c',
    'store/redis/sentinels.c',
    'store/redis/takes.c',
  )
  embedded += 'store/redis/commit.lua'
endif

foreach file : embedded
  sources += custom_target(
    input: file,
    output: '@PLAINNAME@.inc',
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'],
    capture: true,
  )
endforeach

libraries = [
  dependency('libevent_core'),
  dependency('libcjson', include_type: 'system'),
  glib,
  hiredis,
  llhttp,
  openssl,
  sodium,
  dependency('libxxhash', version: '>= 0.8'),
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
