"""A person's review of the findings."""
