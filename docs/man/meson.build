foreach page : ['ratelimitd.8', 'ratelimitd.json.5']
  install_man(
    configure_file(
      input: page + '.in',
      output: page,
      configuration: {
        'version': meson.project_version(),
        'sysconfdir': get_option('prefix') / get_option('sysconfdir'),
      },
    ),
  )
endforeach
