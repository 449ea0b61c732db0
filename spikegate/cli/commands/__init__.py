"""One module per command. Each parses options, calls the API and prints the result."""
