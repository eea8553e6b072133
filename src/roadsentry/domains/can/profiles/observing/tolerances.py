"""The numbers by which frames are observed. A bundle holds its own copy of each, by name.

Times are in seconds. Unless a standard is named, a value was chosen on the clean recordings that
docs/your-vehicle.md lists.
"""

TOLERANCES = {
    # Calibration
    "margin": 2.0,  # a calibrated limit is this many times the highest level on clean time
    "step_margin": 1.5,  # the same for a signal's steps, of which clean time shows many
    "far_share": 0.25,  # of a signal's range: the least step or drift that can stand alone
    "limit_factor": 1.0,  # by which a budget of false incidents has moved all calibrated limits
    # Findings
    "report": 1.0,  # between two findings of evidence that goes on
    "quiet": 2.0,  # after which evidence that has raised a finding begins anew
    "hold_factor": 2.0,  # times the recent pauses in its evidence, for which an incident waits
    "longest_hold": 60.0,  # and the most that it waits
    "pace_leak": 0.1,  # of such a pause that is forgotten each second
    # The logger
    "reordering": 0.005,  # frames are written this far out of order; more is a step of the clock
    "latency": 0.1,  # by which its delay may vary
    "same_moment": 0.00004,  # no frame is this short: 47 bits at 1 Mbit/s (ISO 11898-1)
    "batch_frames": 4,  # so many frames at the same moment were stamped as one batch
    "batch_weight": 0.25,  # of the latest gap, in the estimate of the times' resolution
    "stall": 0.5,  # after a longer gap, nothing can be said of the time that was missed
    # Presence
    "sweep": 0.1,  # between two looks for ids that are missing
    "missed_frames": 4,  # in a row, after which an id is overdue
    "least_silence": 1.0,  # cranking the engine resets units for less
    "settle": 1.5,  # after an id starts, while its signals become valid
    "key_off": 4.0,  # over which units stop one after another
    "key_off_share": 0.3,  # of the periodic ids, which an attack on one unit does not reach
    "together": 3,  # ids that do the same at once are no single victim
    "late": 1.5,  # intervals, after which the wait for a frame counts as missing time
    "starved_frames": 16,  # over which an id's share of missing time is taken, or `memory`
    "least_starved": 0.25,  # share of missing time, from which it is observed
    # Rates
    "drift": 0.015,  # of a sender's clock; ISO 11898-1 allows an oscillator up to 1.58%
    "counted_drift": 0.4,  # the same where frames are counted, and the load stands in for time
    "drift_frames": 50,  # over which frames beyond an id's rate fade, or `memory`
    "memory": 2.0,  # over which a logger's backlog, or two signals' difference, fades
    "event_gap": 0.015,  # the fastest that a sender announces changes
    "event_bits": 16,  # the most that one such change flips
    "event_weight": 0.5,  # of a contradiction that may be a short press of a button
    "flood_gap": 0.004,  # between the frames of a flood; few messages come over 200 times a second
    "flood_factor": 3,  # by which a flood passes its id's own rate
    "jitters": 4,  # within which a frame is on time
    "crowded_share": 0.005,  # of frames that jitter puts three to a period; a contradiction halves
    "irregular_memory": 0.9,  # of its late frames that an id keeps from one frame to the next
    # A sender's clock
    "early_gain": 0.6,  # of an early frame's error, by which it moves
    "late_gain": 0.04,  # and of a late frame's
    "first_doubt": 1.5,  # jitters by which it may be off at first
    "doubt_memory": 0.85,  # of that doubt, which it keeps from frame to frame
    "doubt_gain": 0.25,  # of an early frame's error, which adds to it
    # Two frames in one slot. Costs are in bits, and the frame that costs less is trusted.
    "early_cost": 28.0,  # the most for being early
    "far_early": 5.0,  # times the usual error, at which half of that is due
    "late_cost": 8.0,  # the most for being late
    "most_payload_cost": 20.0,  # so that a frame on time wins back its slot after a real change
    "similar_cost": 16.0,  # for following on from the last frame that lost
    "forged_cost": 36.0,  # for having the losers' bytes: more than any honest frame's cost
    "most_contests": 8.0,  # that are counted
    "contest_memory": 0.7,  # of that count, which is kept at each frame without a contest
    "calm": 0.1,  # the count at which the contest is over
    # Attacks on many ids
    "spread_memory": 4.0,  # for which an id counts as hit
    "many_ids": 16,  # unknown ids at once, none of which is then a victim of its own
    "fuzzed_suspicion": 0.5,  # from which a known id's frame among those is the fuzzer's too
    "standing_out": 3,  # times the hits of the others, which make one a victim all the same
    # Payloads
    "surprise": 8.0,  # bits, from which a payload does not follow on from the one before
    "surprising": 10.0,  # bits: a step that one byte makes less than once in a thousand frames
    "rare_frames": 5,  # of an id in training, which show no more than a payload
    "confirm": 0.5,  # for which a change of a payload may still be a passing one
    "jump": 6,  # of a signal's largest steps in training, from which a step is a jump
    "abrupt": 2.0,  # and from which a long one is; at 1.5, noisy signals begin to pass it
    "calm_steps": 4.0,  # times the steps around it, below which it is part of a ramp or of noise
    "sharing": 0.3,  # within which another message's step belongs to the same event
    "change_memory": 4.0,  # over which a signal's steps add up to a drift
    "blank_bits": 8,  # that were always set, and that no state of a sender therefore clears
    "stride_memory": 0.995,  # of a signal's larger steps that it keeps from frame to frame
    "stride_growth": 1.5,  # the most by which one step raises that
    "flag_bits": 2,  # constant bits at a signal's top that switch, and may be a flag of their own
    "far_out": 3,  # half ranges of training from their middle, from which a value is far out
    "partner_ratio": 2,  # by which a gear may change the ratio of two partners' moves
    "apart": 3,  # times the difference that training showed, from which partners diverge
    "scrambled_bits": 16,  # that never changed and flip at once
    "longest": 120.0,  # after which any value is the new normal
    # Protocols
    "answer": 1.25,  # J1939-21: the longest wait for an answer; J1939-81: for a rival's claim
    "slowest_control": 0.25,  # a J1939 message that comes sooner than this controls the vehicle
    "diagnostic_weight": 0.125,  # a tester sends eight times as many requests as a J1939 unit
    "announced_weight": 0.25,  # of a frame that a transfer has announced
    "accepted_refund": 0.75,  # of a key that was accepted, or an address that answered
    "seed_weight": 0.125,  # collecting seeds takes many more requests than guessing keys
    "identifiers_for_one": 4,  # a tester reads a few dozen data identifiers in a row
    "tried_memory": 60.0,  # after which an address or a service counts as new again
}
