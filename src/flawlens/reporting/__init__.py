"""Everything that is written for people: HTML pages, CSV tables, plots and progress."""
