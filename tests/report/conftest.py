from tests.store.conftest import database, location, postgres

__all__ = ["database", "location", "postgres"]
