"""Tests of the frame of the course: the checker, the command and the notebooks."""
