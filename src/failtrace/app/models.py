"""Finds the trained model for a run that is not stored."""

from failtrace_collector.client.location import database_file


def model_at(location: str, service: str) -> str | None:
    """A database that does not exist is not created."""
    if (file := database_file(location)) and not file.exists():
        return None
    from failtrace_collector.client.connect import connect

    with connect(location) as store:
        return store.model(service)
