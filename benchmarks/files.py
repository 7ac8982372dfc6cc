"""`streamclf classify` on a file and on one ten times its size, in each format: time and peak memory."""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.results import Result, at_most, parser_for, report

FORMATS = ("csv", "tsv", "jsonl", "jsonl.gz", "json", "parquet", "xlsx")


def write(path, count):
    from streamclf.tickets import tickets
    from tests.formats.tables import WRITERS

    pairs = enumerate(zip(*tickets(count), strict=True))
    rows = [
        {"id": f"t{number}", "text": f"{text} #{number}", "label": label} for number, (text, label) in pairs
    ]
    content = WRITERS[path.suffixes[0][1:]](rows)
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def reading_seconds(path):
    from streamclf.formats.files import ReadOptions, read_rows

    def once():
        started = time.process_time()
        for _ in read_rows(path, ReadOptions(), labelled=True):
            pass
        return time.process_time() - started

    return min(once() for _ in range(3))


def classify(path, training, rows):
    """CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "streamclf", "classify", path, "--train", training]
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(command, stdout=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        output.seek(0)
        if child.returncode or sum(1 for _ in output) != rows:
            raise SystemExit(f"classify did not give {rows} predictions for {path.name}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure(formats, rows):
    # A child's peak memory starts at its parent's, so all heavy work is done in another process.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as aside:
        training = aside.submit(write, Path(folder, "training.jsonl"), 1000).result()
        # The first run may compile kernels.
        classify(training, training, 1000)
        for name in formats:
            sizes = (rows, 10 * rows)
            paths = [aside.submit(write, Path(folder, f"{size}.{name}"), size).result() for size in sizes]
            short, long = (aside.submit(reading_seconds, path).result() for path in paths)
            yield at_most(
                f"{name}: reading, 10x the rows",
                long / short,
                12,
                "{:.1f}x",
                f"({sizes[1] / long:,.0f} rows/s)",
            )
            (short, low), (long, high) = map(classify, paths, [training] * 2, sizes)
            yield at_most(f"{name}: classify, 10x the rows", long / short, 12, "{:.1f}x", f"({long:.1f} s)")
            work, detail = f"{name}: classify, peak memory", f"({low:.0f} to {high:.0f} MB)"
            if name == "xlsx":
                yield Result(work, f"{high / low:.2f}x {detail}", "none: a sheet is held whole")
            else:
                yield at_most(work, high / low, 1.1, "{:.2f}x", detail)


def main():
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--data", help="unused: the rows are generated")
    parser.add_argument("--rows", type=int, default=50_000, help="in the smaller file")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    return report(
        f"Files of {options.rows:,} generated tickets, and ten times as many",
        measure(options.formats, options.rows),
    )


if __name__ == "__main__":
    sys.exit(main())
