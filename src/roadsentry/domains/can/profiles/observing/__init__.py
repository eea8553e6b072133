"""The one compiled pass over a bus's frames. It observes, and decides nothing.

For each frame it writes a row of `features`, from which a model gives the verdict. Where there is
something to see, it also writes `observations`, to which `checks` applies its table.
"""
