"""The benchmark command: `python -m tests.benchmarks`. It prints Markdown tables."""

import argparse
import importlib
import os


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.set_defaults(module="race")
    parser.add_argument(
        "module",
        nargs="?",
        choices=[
            "race",
            "scaling",
            "overheads",
            "widgets",
            "playground",
            "on_tensorflow",
            "attention",
        ],
        help="against the peers (the default); every op at three sizes; small calls, busy cores; "
        "explain and playground in JupyterLab; a graph-attention layer in PyTorch",
    )
    parser.add_argument("--gpu", action="store_true", help="use the cuda back end")
    parser.add_argument("--only", default="", help="a pattern that picks cases by name")
    parser.add_argument("--scale", type=float, help="multiplies sizes: 1, or 25 in a GPU race")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", metavar="FILE", help="draw the race's ratios")
    parser.add_argument("--json", metavar="FILE", help="save the race's results")
    parser.add_argument("--tensorflow", action="store_true", help="race it, and our back end on it")
    parser.add_argument("--every-peer", action="store_true", help="time those far behind too")
    parser.add_argument("--rounds", type=int, default=4, help="turns of each contestant in a race")
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU
    importlib.import_module(f"{__package__}.{options.module}").main(options)


if __name__ == "__main__":
    main()
