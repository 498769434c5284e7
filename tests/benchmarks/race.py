"""Races sparse_lab, through its public functions, against every peer, and checks the answers."""

import importlib
import re
import time
import warnings
from functools import partial

import numpy as np

from . import fixed, measure, peers, report, traffic, verify
from .races import RACES
from .report import CLOSE, US, US_ON_TF

FAR_BEHIND = 2.5  # times the best peer's time, in a warm call
HOPELESS = 10  # the same, in a first call that compiles nothing
FINALISTS = 3
NO_PEER_ON_A_GPU = ("segment_cumprod", "segment_cummax", "segment_cummin")
STALLED = 3  # a median this many times the warm call: its threads did not get their cores


def waiting(call, finish):
    return lambda: (call(), finish())[0]


def warm_seconds(call):
    return min(measure.samples(call, budget=0.015, most=3))


def describe(error):
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:150]}"


def heats(call, contestants, xp, finish, keep, problems):
    """The idioms worth timing, as those of `keep` all are, and warm times, by (peer, number)."""
    idioms, seconds = {}, {}
    for name, peer in contestants.items():
        try:
            for number, idiom in enumerate(peer(xp).idioms(call)):
                idiom, best = waiting(idiom, finish), min(seconds.values(), default=np.inf)
                try:
                    [first] = measure.samples(idiom, most=1)
                except NotImplementedError:  # for this dtype or format, say
                    continue
                except Exception as error:
                    problems.append(f"{name}, idiom {number}: {describe(error)}")
                    continue
                if peer.compiles or name in keep or first < HOPELESS * best:
                    idioms[name, number] = idiom
                    seconds[name, number] = warm_seconds(idiom)
        except Exception as error:
            problems.append(f"{name}: {describe(error)}")
    ranked = sorted(seconds, key=seconds.get)
    close = [key for key in ranked[:FINALISTS] if seconds[key] < FAR_BEHIND * seconds[ranked[0]]]
    return {key: idioms[key] for key in ranked if key in close or key[0] in keep}, seconds


def run(race, contestants, options, xp, finish):
    """One row's figures. It has no ratio if our call raises, or if the results differ."""
    row = {"name": race.name, "op": race.op, "problems": []}
    try:
        call = race.call(options.seed, options.scale, xp)
        ours = waiting(call.ours(), finish)
        check = verify.checker(race.op, result := ours(), xp)
    except Exception as error:
        return row | {"problems": [f"{US}: {describe(error)}"]}
    keep = contestants if options.every_peer else peers.TENSORFLOW
    rivals, warm = heats(call, contestants, xp, finish, keep, row["problems"])
    calls, warm[US, 0] = {(US, 0): ours}, warm_seconds(ours)
    if options.tensorflow and race.on_gpu:
        rivals[US_ON_TF, 0] = call.ours("tensorflow")
    for key, idiom in rivals.items():
        try:
            check(idiom())
            calls[key] = idiom
        except Exception as error:
            return row | {"problems": [f"{key[0]}, idiom {key[1]}: {describe(error)}"]}
    medians, best = measure.medians(calls, rounds=options.rounds, budget=0.02), {}
    stalled = {key: warm[key] for key in medians if medians[key] > STALLED * warm.get(key, np.inf)}
    medians, row["stalled"] = medians | stalled, [name for name, _ in stalled]
    for key in sorted(medians, key=medians.get):
        best.setdefault(key[0], key)
    row["seconds"] = seconds = {name: medians[key] for name, key in best.items()}
    peer = next((name for name in best if name in contestants), None)
    if peer is None:
        return row | {"problems": [*row["problems"], "no peer ran"]}
    row |= {"peer": peer, "ratio": seconds[peer] / seconds[US]}
    if xp is np:
        row["megabytes"] = [measure.peak_megabytes(calls[best[name]]) for name in (US, peer)]
    if row["ratio"] < CLOSE or xp is not np:
        row["bytes"] = traffic.least_bytes(call, result, xp)
        row["copy_seconds"] = traffic.copy_seconds(row["bytes"], xp, finish)
    return row


def main(options):
    warnings.simplefilter("ignore")
    start, xp, finish, machine = time.perf_counter(), np, lambda: None, measure.processor()
    places = peers.ON_CPU | (peers.TENSORFLOW if options.tensorflow else {})
    if options.gpu:
        xp, places = importlib.import_module("cupy"), peers.ON_GPU
        finish = xp.cuda.runtime.deviceSynchronize
        machine = xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    options.scale = options.scale or (25 if options.gpu else 1)
    contestants = {name: peers.load(place) for name, place in places.items()}
    run_one = partial(run, contestants=contestants, options=options, xp=xp, finish=finish)

    def table(races):
        chosen = [r for r in races if re.search(options.only, r.name)]
        if options.gpu:
            chosen = [r for r in chosen if r.on_gpu and r.op not in NO_PEER_ON_A_GPU]
        return report.table(map(run_one, chosen), options.tensorflow) if chosen else []

    print(f"{machine}; sizes times {options.scale}; seed {options.seed}; medians in ms")
    rows = table(RACES)
    report.memory_speed(rows, options.gpu)
    small = table(fixed.FILES)
    report.finish(rows, small, machine, time.perf_counter() - start, options)
