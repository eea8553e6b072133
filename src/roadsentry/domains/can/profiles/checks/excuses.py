"""Whatever excuses traffic can be imitated. So each excuse has a check that bounds it."""

from typing import NamedTuple

from roadsentry.domains.can.profiles.observing import observations as when


class Excuse(NamedTuple):
    """Under `condition`, the checks that name it in `excused_by` pass over an observation.

    A check that counts frames still counts each at `discount`. An excuse that `lapses` does not
    hold while the check that it is `bounded_by` fires.
    """

    name: str
    condition: int
    about: str
    bounded_by: str
    discount: float = 0
    lapses: bool = False


EXCUSES = (
    Excuse(
        "waking",
        when.WAKING,
        "An id's own first 1.5 s, and unknown ids in those of a recording.",
        bounded_by="dropout",
        discount=0.1,
        lapses=True,
    ),
    Excuse(
        "power_change",
        when.POWER_CHANGE,
        "The 1.5 s after three ids or more have started or stopped together.",
        bounded_by="power_cycling",
        discount=0.1,
        lapses=True,
    ),
    Excuse(
        "key_off",
        when.KEY_OFF,
        "Over 30% of the periodic ids are silent, or three units have stopped in turn.",
        bounded_by="power_down",
    ),
    Excuse(
        "usual_stop",
        when.AS_IN_TRAINING,
        "Training had this id silent for over 1 s beside each of those that now go on. "
        "`long_stop` bounds its length.",
        bounded_by="repeated_stops",
        lapses=True,
    ),
    Excuse(
        "lossy_logger",
        when.LOSSY,
        "Over 30% of the periodic ids lack frames, or three have just lost some together.",
        bounded_by="lost_frames",
    ),
    Excuse(
        "coarse_times",
        when.COARSE,
        "Frames are stamped in batches, of up to 0.2 s, which training's were not.",
        bounded_by="coarse_times",
    ),
    Excuse(
        "one_of_many",
        when.SCATTERED,
        "Many ids are hit at once, and this one no more than three times as often as the others.",
        bounded_by="many_conflicts",
    ),
    Excuse(
        "blank_frame",
        when.BLANK,
        "A payload is all zeros or all ones.",
        bounded_by="blank_frames",
        lapses=True,
    ),
    Excuse(
        "parked_counter",
        when.PARKED,
        "A counter rests at its lowest or its highest value.",
        bounded_by="parked_counter",
    ),
    Excuse(
        "unavailable",
        when.UNAVAILABLE,
        'A signal has one of its two highest values, which mean "not available".',
        bounded_by="unavailable",
    ),
    Excuse(
        "standstill",
        when.STANDING,
        "Signals of three ids or more stand still, as they do when the vehicle does.",
        bounded_by="many_frozen",
    ),
    Excuse(
        "shared_step",
        when.SHARED_STEP,
        "Within 0.3 s of a jump, a partner follows, or another message steps abruptly as it has "
        "before. Or in the last 2 s, three other messages changed faster than in training.",
        bounded_by="shared_jump",
    ),
    Excuse(
        "brisk_drive",
        when.OTHERS_FAST,
        "In the last 2 s, a signal of another message changed faster than it did in training.",
        bounded_by="shared_drift",
    ),
    Excuse(
        "allowed_id",
        when.ALLOWED,
        "A rule allows the id, up to 200 frames a second.",
        bounded_by="unknown_id",
        discount=0.025,
    ),
    Excuse("declared_id", when.DECLARED, "The DBC file has the id.", bounded_by="recurring_id"),
)
