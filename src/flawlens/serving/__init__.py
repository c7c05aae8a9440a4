"""Servers, over the workflows."""
