# Without -Dfuzz the targets are only described, which is what clang-tidy needs.
foreach target : ['config', 'json', 'replay', 'session', 'state']
  executable(
    'fuzz-' + target,
    target + '.c',
    rig,
    include_directories: '../unit',
    dependencies: internals,
    link_args: '-fsanitize=fuzzer',
    build_by_default: get_option('fuzz'),
  )
endforeach
