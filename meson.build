project(
  'ratelimitd',
  'c',
  version: '0.2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'buildtype=release', 'warning_level=2', 'b_lto=true'],
)

compiler = meson.get_compiler('c')
threads = dependency('threads')
sodium = dependency('libsodium')
openssl = dependency('openssl', version: '>= 3.0', required: get_option('tls'))
systemd = dependency('libsystemd', required: get_option('systemd'))
hiredis = dependency('hiredis', include_type: 'system', required: get_option('redis'))
glib = dependency('glib-2.0', version: '>= 2.68', include_type: 'system', required: get_option('time_zones'))
cmocka = dependency('cmocka', required: false)

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DVERSION="@0@"'.format(meson.project_version()),
  '-DHAVE_SYSTEMD=@0@'.format(systemd.found().to_int()),
  '-DHAVE_REDIS=@0@'.format(hiredis.found().to_int()),
  '-DHAVE_TIME_ZONES=@0@'.format(glib.found().to_int()),
  '-Wconversion',
  '-Wshadow',
  '-Wno-missing-field-initializers',
  '-fno-plt',
  '-fstack-protector-strong',
  language: 'c',
)
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

subdir('src')

main = files('src/daemon/main.c')
executable('ratelimitd', main, dependencies: internals, pie: true, install: true)

install_subdir('include/ratelimit', install_dir: get_option('includedir'))
import('pkgconfig').generate(
  libratelimit,
  description: 'Exact token buckets and leaky-bucket meters',
)

subdir('config')
subdir('systemd')
subdir('docs/man')
subdir('tests/bench')
subdir('tests/unit')
subdir('tests/fuzz')
