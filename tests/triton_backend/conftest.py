from support.drawing import same_draws  # noqa: F401
