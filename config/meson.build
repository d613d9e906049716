# install_data() would overwrite what the operator has written.
meson.add_install_script(
  'install-config',
  meson.current_source_dir() / 'ratelimitd.json',
  get_option('prefix') / get_option('sysconfdir') / 'ratelimitd/ratelimitd.json',
)
