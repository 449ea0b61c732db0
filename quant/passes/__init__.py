"""Graph rewrites, one per module. `pipeline` applies them to the output of every importer."""
