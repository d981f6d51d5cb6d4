def install_plugin() -> None:
    raise NotImplementedError
