from support.backends import backend, default_settings, device, set_threads  # noqa: F401
