"""The share of its speed that training keeps when every open and read takes milliseconds.

It needs the build of ./test.sh, and a split with more images than the steps take, so that none is read twice.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

from peers import ROOT, Measure, output_of, ratios, spread, take_turns

WORK = "--no-cuda --model tiny --image-size 32 --threads 1 --num-workers 48"


def time_steps(split: Path, milliseconds: int, *flags: object) -> Measure:
    slow = {
        "LD_PRELOAD": str(ROOT / "build/tests/libslow_file_system.so"),
        "SLOW_FOLDER": str(split.resolve()),
        "SLOW_MILLISECONDS": str(milliseconds),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "record.json"
        command = [ROOT / "build/bin/trainer", "bench", *WORK.split(), "--train-dir", split.resolve(), *flags]
        output_of([*command, "--record", path], slow if milliseconds else {})
        record = json.loads(path.read_text())
    return Measure(record["throughput"]["images_per_second"], record["peak_rss_mb"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="a folder or a pack of 3,520 images or more")
    parser.add_argument("--milliseconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    delayed = partial(time_steps, options.split, options.milliseconds)
    results = take_turns(
        {
            "undelayed": partial(time_steps, options.split, 0),
            "delayed": delayed,
            "delayed, --io-threads 0": partial(delayed, "--io-threads", 0),
        },
        options.rounds,
    )
    print("| | Images/s | Share of the undelayed |\n|---|---|---|")
    for name, measures in results.items():
        rate = spread([measure.images_per_second for measure in measures])
        print(f"| {name} | {rate} | {spread(ratios(measures, results['undelayed']))} |")


if __name__ == "__main__":
    main()
