"""Causal features of a frame in its context, against a profile of the vehicle's normal traffic.

`learning` makes each bus's `habits`. `walk` takes the frames of one bus against them, with
`timing`, `rivals`, `payloads`, `lasting`, `strangers` and `silence` as its parts. `tracker`
serves whole recordings.
"""
