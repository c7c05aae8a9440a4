"""Labelled pictures, read where they lie."""
