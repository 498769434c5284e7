"""One module of exercises for each notebook: docs/teaching.md says how to add one."""
