"""Errors, file output, schemas and bit arithmetic. Imports no other package of the project."""
