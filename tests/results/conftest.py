from gallery import log, run  # noqa: F401
