"""``python -m sparse_lab.course`` is ``sparse-lab``, for when that is not on the PATH."""

from sparse_lab.course.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
