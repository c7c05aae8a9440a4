"""Labelled data sets: reading, checking, splitting and writing them."""
