"""Peak memory and CPU time of `neurospec simulate --out` on short and long movies.

python benchmarks/movies.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from common import print_table

SPEC = 'time_unit = "ms"\ninputs.light.shape = [64, 64]\nnodes.cell.equations = "200 * dx/dt = light - x"'
LENGTHS = (1000, 7000)  # both too short for the compiler, which takes memory of its own
FRAME_RATE = 100


def write_movies(folder: Path, length: int) -> None:
    """A texture that slides, as a stack and as a video. No array of all the frames is made."""
    texture = np.random.default_rng(0).integers(64, 192, (64, 64), np.uint8)
    with av.open(str(folder / "film.mp4"), "w") as film, (folder / "stack.npy").open("wb") as stack:
        np.lib.format.write_array_header_1_0(stack, {"descr": "|u1", "fortran_order": False, "shape": (length, 64, 64)})
        stream = film.add_stream("mpeg4", FRAME_RATE, width=64, height=64)
        for number in range(length):
            frame = np.roll(texture, number, axis=1)
            stack.write(frame.tobytes())
            film.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        film.mux(stream.encode())


def measured(folder: Path, *arguments: str) -> tuple[int, float]:
    """The peak of resident memory in MB, and the CPU time in seconds."""
    command = [sys.executable, "-m", "neurospec", "simulate", "model.toml", *arguments, "--threads", "1"]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss // 1000, usage.ru_utime + usage.ru_stime


def main() -> None:
    rows = []
    for length in LENGTHS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "model.toml").write_text(SPEC)
            write_movies(folder, length)
            runs = {
                "A video": ["film.mp4", "--out", "a.nc"],
                "A stack": ["stack.npy", "--frame-rate", str(FRAME_RATE), "--out", "b.nc"],
                "A saved time course": ["a.nc", "--assume", "variable=cell", "--out", "c.nc"],
            }
            rows += [[source, length, *measured(folder, *arguments)] for source, arguments in runs.items()]
    print_table(["Input", "Frames", "Peak memory (MB)", "CPU time (s)"], sorted(rows))


if __name__ == "__main__":
    main()
