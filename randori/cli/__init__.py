"""The `randori` command."""
