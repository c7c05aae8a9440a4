"""The stored JSON files, as typed structures."""
