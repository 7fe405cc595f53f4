"""SQLite and PostgreSQL on SQLAlchemy Core, for `Database` and for `Memory`'s SQL store."""
