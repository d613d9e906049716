# Below the prefix, since systemd looks in /usr/local/lib as well as in /usr/lib.
unit_dir = 'lib/systemd/system'

configure_file(
  input: 'ratelimitd.service.in',
  output: 'ratelimitd.service',
  configuration: {
    'bindir': get_option('prefix') / get_option('bindir'),
    'sysconfdir': get_option('prefix') / get_option('sysconfdir'),
  },
  install_dir: unit_dir,
)
install_data('ratelimitd.socket', 'ratelimitd-tls.socket', install_dir: unit_dir)
