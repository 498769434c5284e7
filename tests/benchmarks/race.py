"""Races sparse_lab, through its public functions, against every peer, and checks all answers."""

import math
import statistics
import warnings
from functools import partial

import numpy as np

import sparse_lab as sl

from . import measure, peers, races

US, US_ON_TF = "sparse_lab", "sparse_lab on TensorFlow"
ON_CPU = {
    US: partial(peers.ours, backend="numpy"),
    US_ON_TF: partial(peers.ours, backend="tensorflow"),
    "TensorFlow": peers.tensorflow,
    "JAX": peers.jax,
    "PyTorch": peers.pytorch,
    "PyG": peers.geometric,
    "SciPy": peers.scipy_sparse,
    "NumPy": peers.numpy,
    "numpy-groupies": peers.groupies,
    "pydata/sparse": peers.pydata,
}
ON_GPU = {
    US: partial(peers.ours, backend="cuda"),
    "JAX": peers.jax,
    "PyTorch": partial(peers.pytorch, device="cuda"),
    "PyG": partial(peers.geometric, device="cuda"),
    "CuPy": peers.cupy,
}


def host(x):
    x = x.cpu() if hasattr(x, "is_cuda") else x
    return np.asarray(x.get() if hasattr(x, "get") else x)


def comparable(op, given, result):
    """Any contestant's result as a list of flat arrays."""
    if op == "unique":  # the peers differ in their order
        return [np.sort(host(result[0])), host(result[0])[host(result[1])]]
    if op not in ("coalesce", "add", "from_dense"):
        values = host(result).ravel()
        return [np.where(values < -1e38, 0, values)]  # and in what an empty maximum is
    shape = next(iter(given.values())).shape
    if hasattr(result, "to_sparse_coo"):
        result = result.cpu().to_sparse_coo().coalesce()
        result = host(result.indices()).T, result.values()
    elif hasattr(result, "tocoo"):
        result = result.tocoo()
        result = result.get() if hasattr(result, "get") else result
    if hasattr(result, "coords"):
        result, shape = (np.transpose(result.coords), result.data), result.shape
    indices, values = result if isinstance(result, tuple) else (result.indices, result.values)
    return [np.ravel_multi_index(host(indices).T, shape), host(values)]


def verified_calls(op, given, contestants, finish):
    """The calls of all contestants, each warmed up, and checked against the CPU back end."""
    expected = comparable(op, given, next(peers.ours(op, given, "numpy"))())
    calls = {}
    for name, contestant in contestants.items():
        for idiom, call in enumerate(contestant(op, given)):
            for actual, wanted in zip(comparable(op, given, call()), expected, strict=True):
                # Loose enough for peers that add up a long segment in float32.
                slack = 2e-3 * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
                np.testing.assert_allclose(actual, wanted, rtol=0, atol=slack, err_msg=name)
            calls[name, idiom] = lambda call=call: (call(), finish())
    return calls


def run(case, contestants, scale, seed, finish):
    """For each contestant, the median seconds and the call of its best idiom."""
    op, given = case(np.random.default_rng(seed), scale)
    calls = verified_calls(op, given, contestants, finish)
    seconds = measure.medians(calls)
    best = {}
    for key in sorted(seconds, key=seconds.get):
        best.setdefault(key[0], (seconds[key], calls[key]))
    return best


def main(options):
    gpu, seed = options.gpu, options.seed
    warnings.simplefilter("ignore")
    contestants, finish, machine = ON_CPU, lambda: None, measure.processor()
    if gpu:
        cupy = sl.backends.get("cuda").lib
        contestants, finish = ON_GPU, cupy.cuda.runtime.deviceSynchronize
        machine = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    scale = options.scale or (25 if gpu else 1)
    print(f"{machine}; sizes times {scale}; seed {seed}; medians in ms")
    header = ["case", US, "fastest peer", "ratio", "MB, ours / peer"]
    header += [] if gpu else ["TensorFlow", US_ON_TF]
    ratios = {}

    def rows(cases):
        for name, case in cases.items():
            if options.only not in name:
                continue
            best = run(case, contestants, scale, seed, finish)
            peer = next(peer for peer in best if peer not in (US, US_ON_TF))
            ratios[name] = best[peer][0] / best[US][0]
            memory = [math.nan if gpu else measure.peak_megabytes(best[c][1]) for c in (US, peer)]
            yield [
                name,
                measure.ms(best[US][0]),
                f"{measure.ms(best[peer][0])} {peer}",
                f"{ratios[name]:.2f}",
                "{:.0f} / {:.0f}".format(*memory),
                *(measure.ms(best[column][0]) for column in header[5:]),
            ]

    measure.print_table(header, rows(races.LARGE))
    if large := dict(ratios):
        mean, worst = statistics.geometric_mean(large.values()), min(large.values())
        print(f"\nGeometric mean of the ratios {mean:.2f}, lowest {worst:.2f}")
        if options.plot:
            draw(large, machine, options.plot)
    if gpu:
        print(f"Sorted segment sum: {share_of_bandwidth(cupy, scale):.0%} of the copy bandwidth")
    else:
        measure.print_table(header, rows(races.FILES))


def share_of_bandwidth(cupy, scale):
    op, given = races.LARGE["segment sum, sorted"](np.random.default_rng(0), scale)
    values, wait = cupy.asarray(given["values"]), cupy.cuda.runtime.deviceSynchronize
    calls = {"sum": next(peers.ours(op, given, "cuda")), "copy": values.copy}
    seconds = measure.medians({name: lambda c=call: (c(), wait()) for name, call in calls.items()})
    return seconds["copy"] / seconds["sum"]  # each moves 8 bytes an entry


def draw(ratios, machine, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 7), layout="constrained").subplots()
    colours = ["#0072b2" if ratio >= 1 else "#d55e00" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), np.array(list(ratios.values())) - 1, left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    limits = min(1, *ratios.values()) / 1.6, max(1, *ratios.values()) * 1.6
    axes.set(xlim=limits, ylim=(len(ratios), -1), title=machine)
    axes.minorticks_off()
    axes.set_xlabel("the fastest peer's time ÷ ours")
    axes.figure.savefig(path, dpi=100)
