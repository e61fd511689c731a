"""Finding the trained model for a run."""

from typing import TYPE_CHECKING

from failtrace.core.store import Store
from failtrace_collector.client.location import database_file

if TYPE_CHECKING:
    from failtrace_attributor.learning import TrainedModel


def stored_model(store: Store, service: str) -> "TrainedModel | None":
    document = store.model(service)
    if document is None:
        return None
    from failtrace_attributor.learning import TrainedModel

    return TrainedModel.from_document(document)


def model_at(location: str, service: str) -> "TrainedModel | None":
    """For a run that is not stored. A database that does not exist is not created."""
    if (file := database_file(location)) and not file.exists():
        return None
    from failtrace_collector.client.connect import connect

    with connect(location) as store:
        return stored_model(store, service)
