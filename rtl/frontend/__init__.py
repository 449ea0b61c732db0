"""The preprocessing in gateware. `sensing.fixed_point` is its specification."""
