"""Independent random streams, all from the run's seed."""

import zlib

import numpy as np

from drlcli.base.kernels import kernel


def derive(seed: int, *names: str | int) -> int:
    """The seed of the stream with these names. Neighbouring seeds share no stream."""
    key = [zlib.crc32(name.encode()) if isinstance(name, str) else name for name in names]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0] >> 1)


def generator(seed: int, *names: str | int) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *names))


def streams(seed: int, count: int) -> np.ndarray:
    """States for `uniform`."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


@kernel
def uniform(streams: np.ndarray, i: int) -> float:
    """The next draw in [0, 1) of SplitMix64 stream `i`.

    Kernels use this because a numpy generator takes longer to pass in than they take to run.
    """
    streams[i] += np.uint64(0x9E3779B97F4A7C15)
    z = streams[i]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
