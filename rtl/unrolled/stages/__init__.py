"""The stages of the unrolled core, one module per kind. Each has a component and its cost."""
