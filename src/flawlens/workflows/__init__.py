"""One file for each verb. This is the Python API."""
