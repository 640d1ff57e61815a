"""The central scheduler: a table of each group's expected result, and a search for groups."""
