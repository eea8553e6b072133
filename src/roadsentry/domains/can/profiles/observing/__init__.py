"""The one compiled pass over a bus's frames. It observes, and decides nothing.

For each frame it writes a row of `features`, from which a model gives the verdict. Where there is
something to see, it also writes `observations`, to which `checks` applies its table.

Start reading at `walk`, which takes each frame through the other modules. In all of them, `tables`
is `state.Tables`, `number` is an id's row in the profile, and `row` is a signal's.
"""
