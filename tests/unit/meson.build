rig = files('rig.c')

# For the system tests: the daemon, with an allocator that fails on request.
executable(
  'ratelimitd-failing',
  main,
  'failing_allocator.c',
  dependencies: internals,
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap64,--wrap=mremap',
  build_by_default: false,
)

shared_module('stalling-disk', 'stalling_disk.c', build_by_default: false)

if not cmocka.found()
  subdir_done()
endif

test(
  'library',
  executable(
    'test-library',
    'test_library.c',
    dependencies: [ratelimit_dep, cmocka, threads],
    build_by_default: false,
  ),
  verbose: true,
)
test(
  'internals',
  executable(
    'test-internals',
    rig,
    'internals.c',
    'test_deadlines.c',
    'test_session.c',
    'test_storage.c',
    dependencies: [internals, cmocka],
    build_by_default: false,
  ),
  verbose: true,
)

# Its own clock, timers and links take the place of the daemon's, which are then never linked in.
if hiredis.found()
  test(
    'fleet',
    executable(
      'test-fleet',
      'fleet/fleet.c',
      'fleet/server.c',
      'fleet/test_fleet.c',
      'fleet/timeline.c',
      dependencies: [internals, cmocka],
      build_by_default: false,
    ),
    verbose: true,
  )
endif
