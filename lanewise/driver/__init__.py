from lanewise.core.errors import Error


def _render_traceback_(error: Error) -> list[str]:
    from lanewise.driver.display import shown_error

    return shown_error(error)


# IPython asks an error for this. It is given here because core knows of no host language.
Error._render_traceback_ = _render_traceback_  # type: ignore[attr-defined]
