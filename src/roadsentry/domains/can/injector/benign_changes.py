"""Harmless things that a few minutes of driving may not show, and a real day does.

They go into the attacked copies as normal traffic, so that a model does not learn that anything new
is an attack.
"""

import numpy as np
from numpy.random import Generator

from roadsentry.domains.can.frame_arrays import payload_mask
from roadsentry.domains.can.injector.attacks import Attack, Edit, Window, noise


def switch(window: Window, rng: Generator) -> Edit:
    """Bits that stood still change and stay changed: a door, a lamp, a gear."""
    changed = window.victim(rng)
    data, length = changed["data"], changed["length"]
    still = ~np.bitwise_or.reduce(data ^ data[0]) & payload_mask(length).min()
    width = int(rng.choice([1, 1, 2, 4, 8, 16]))
    bits = (int(noise(rng, 1)[0]) | 1) % (1 << width) << int(rng.integers(65 - width))
    layout = window.layout_of(changed)
    signals = sum(signal.mask for signal in layout.signals)
    flipped = data ^ np.uint64(bits & ~signals) & still
    changed["data"] = layout.mend(flipped)
    return Edit(changed=changed)


def rough_road(window: Window, rng: Generator) -> Edit:
    """One message's signals grow noisier than they ever were, and calm down again."""
    changed = window.victim_with_signals(rng)
    layout = window.layout_of(changed)
    data = changed["data"]
    swell = np.sin(np.linspace(0, np.pi, len(data))) * rng.uniform(1, 4)
    for signal in layout.signals:
        usual = np.abs(signal.steps(data[:-1], data[1:])).max(initial=1)
        data = signal.write(data, signal.read(data) + rng.normal(0, usual * swell / 2).round())
    changed["data"] = layout.mend(data)
    return Edit(changed=changed)


def lost_frames(window: Window, rng: Generator) -> Edit:
    """The logger misses frames, here and there or for a moment."""
    if rng.random() < 0.5:
        return Edit(dropped=window.frames[rng.random(len(window.frames)) < rng.uniform(0.005, 0.1)])
    end = window.start + rng.uniform(0.002, 0.04)
    return Edit(dropped=window.frames[window.frames["time"] < end])


def stall(window: Window, rng: Generator) -> Edit:
    """The bus or the logger is held up, and the frames that waited come in a rush."""
    end = window.start + min(rng.uniform(0.002, 0.025), window.seconds / 2)
    times = window.frames["time"]
    rush = end + np.arange(len(times)) * rng.uniform(0.00001, 0.00025)
    changed = window.frames.copy()
    changed["time"] = np.minimum(rush, times[-1])
    return Edit(changed=changed[changed["time"] > times])


# Each change, and its share of the benign episodes.
BENIGN_CHANGES: dict[Attack, float] = {switch: 0.4, rough_road: 0.3, lost_frames: 0.15, stall: 0.15}


def benign_change(window: Window, rng: Generator) -> Edit:
    chosen = rng.choice(len(BENIGN_CHANGES), p=list(BENIGN_CHANGES.values()))
    return list(BENIGN_CHANGES)[chosen](window, rng)
