from cli.conftest import command, listed

__all__ = ["command", "listed"]
