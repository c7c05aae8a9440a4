"""A review together with one inspection: from actions on its findings to the log, and from the log to its findings."""
