"""Times each library to equal accuracy, and prints a Markdown table for each group of cases.

A library runs at ever tighter tolerances. It is timed, at its best, at the first one whose
objective is within 1e-6 of the optimum at every alpha. rustglm always runs at its default.
"""

import argparse
import importlib
import multiprocessing
import sys
import time
import warnings

import cases
import numpy as np
import racers
import table_cases
import table_racers

GROUPS = cases.GROUPS | {"table": table_cases.CASES}
RACERS = racers.RACERS | table_racers.RACERS
#: Groups that time calls at fixed settings, each in a module of that name.
MODULES = ["online", "online_accuracy", "toolbox", "cluster", "sweep", "frames", "fixed_effects"]
MODULES += ["choosing"]
ACCURACY = 1e-6
#: A library is dropped once one call takes this many times the best peer's.
HOPELESS = 2
#: Seconds for a process to start, import its library and compile.
GRACE = 10


def seconds(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def time_to_accuracy(name, problem, optimum, limit, pipe):
    """Sends None after each call, as a sign of life, and at last the time."""
    warnings.simplefilter("ignore")
    racer = RACERS[name]
    for attempt, tol in enumerate(racer.tolerances):
        took, result = seconds(lambda: racer.solve(problem, tol))  # noqa: B023
        pipe.send(None)
        excess = np.max(problem.objectives(*result) / optimum - 1)
        if excess < -ACCURACY / 100:
            raise RuntimeError(f"{name} beats the reference optimum by {-excess:.1e}")
        if excess <= ACCURACY:
            call, times = racer.cross_validate if problem.kind == "cv" else racer.solve, []
            # Short calls are repeated more, since one interruption is much of their time.
            while len(times) < 3 or (sum(times) < 0.3 and len(times) < 200):
                times.append(seconds(lambda: call(problem, tol))[0])  # noqa: B023
                pipe.send(None)
                if len(times) > 1 and min(times) > limit:
                    break
            return pipe.send(min(times))
        if attempt and took > limit:
            break
    return pipe.send(np.inf)


def race(name, problem, optimum, limit):
    """Runs in a process of its own, which may crash or hang and leaves no threads spinning."""
    context = multiprocessing.get_context("spawn")
    results, pipe = context.Pipe(duplex=False)
    process = context.Process(target=time_to_accuracy, args=(name, problem, optimum, limit, pipe))
    process.start()
    pipe.close()
    took, patience = None, min(limit, 60) + GRACE * (4 if name.startswith("skglm") else 1)
    try:
        while took is None and results.poll(patience):
            took = results.recv()
    except EOFError:
        print(f"  {name} failed", file=sys.stderr)
    process.kill()
    process.join()
    return np.inf if took is None else took


def run_case(case, peers):
    problem = case.problem()
    own, *field = (table_racers if isinstance(case, table_cases.Case) else racers).RACERS
    optimum = problem.objectives(*RACERS[own].solve(problem, 1e-10))
    ours, best, winner = race(own, problem, optimum, np.inf), np.inf, "none"
    for name in field:
        if name in peers and RACERS[name].accepts(problem):
            took = race(name, problem, optimum, HOPELESS * best)
            print(f"  {case.name}: {name} {1e3 * took:.2f} ms", file=sys.stderr, flush=True)
            if took < best:
                best, winner = took, name
    return ours, best, winner


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", help=f"any of {', '.join([*GROUPS, *MODULES])}; by default all"
    )
    parser.add_argument("--case", default="", help="only cases whose name has this text")
    parser.add_argument("--peer", action="append", choices=list(RACERS)[1:], help="only this peer")
    arguments = parser.parse_args()
    for group in arguments.groups or [*GROUPS, *MODULES]:
        if group in MODULES:
            importlib.import_module(group).main()
            continue
        print(f"\n| {group} | rustglm, ms | fastest peer | ms | ratio |\n|---|--:|---|--:|--:|")
        ratios = []
        for case in (case for case in GROUPS[group] if arguments.case in case.name):
            try:
                ours, best, winner = run_case(case, arguments.peer or list(RACERS)[1:])
            except FileNotFoundError as error:
                print(f"  {case.name} is skipped: {error}", file=sys.stderr)
                continue
            ratios.append(best / ours)
            cells = f"{1e3 * ours:,.2f} | {winner} | {1e3 * best:,.2f} | {ratios[-1]:.1f}"
            print(f"| {case.name} | {cells} |", flush=True)
        if ratios:
            print(f"| geometric mean | | | | {np.exp(np.mean(np.log(ratios))):.1f} |")


if __name__ == "__main__":
    main()
