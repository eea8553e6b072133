"""The settings of a data set of beacons, under `datasets.NAME.data.options`."""

from typing import Literal

from roadsentry.domains.options import Options


class V2xOptions(Options):
    """The settings of a data set of beacons.

    Parameters
    ----------
    group_by
        What a track of beacons follows. A receiver knows only pseudonyms, and most papers follow
        the true sender.
    """

    group_by: Literal["pseudonym", "sender"] = "pseudonym"
