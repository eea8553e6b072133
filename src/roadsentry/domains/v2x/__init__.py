"""V2X: the beacons that a roadside unit hears, and the misbehaviours of VeReMi Extension."""

from roadsentry.domains.contracts.domain import Domain, TrainingDefaults
from roadsentry.domains.v2x.grouping import V2xGrouping
from roadsentry.domains.v2x.injector import V2xInjector
from roadsentry.domains.v2x.options import V2xOptions
from roadsentry.domains.v2x.papers import V2xPapers
from roadsentry.domains.v2x.profiles.features import Plausibility, Sequences
from roadsentry.domains.v2x.reader import V2xReader
from roadsentry.domains.v2x.simulation import simulate
from roadsentry.domains.v2x.splitter import V2xSplitter

V2X = Domain(
    name="v2x",
    noun="beacon",
    options=V2xOptions,
    reader=V2xReader(),
    splitter=V2xSplitter(),
    profiles={"default": Plausibility, "sequence": Sequences},
    grouping=V2xGrouping(),
    injector=V2xInjector(),
    papers=V2xPapers(),
    simulate=simulate,
    defaults=TrainingDefaults(
        # One honest vehicle on an unknown street can be half a percent of a validation part.
        false_alarm_ceiling=0.01,
        recipes=("boosted", "cascade", "dfsenet", "forest", "fscb", "cnn", "lstm", "cnn-lstm"),
    ),
)
