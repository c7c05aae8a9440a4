"""The Python API: one file for each verb, beside the parts that they are made of."""
