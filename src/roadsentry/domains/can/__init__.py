"""The in-vehicle bus. A record is a frame."""

from dataclasses import replace

from roadsentry.components import Component
from roadsentry.domains.can.grouping import CanGrouping
from roadsentry.domains.can.injector import CanInjector
from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.papers import CanPapers
from roadsentry.domains.can.profiles.raw import RawProfile
from roadsentry.domains.can.profiles.upgrade import FORMER_KINDS
from roadsentry.domains.can.profiles.vehicle import VehicleProfile
from roadsentry.domains.can.reader import CanReader
from roadsentry.domains.can.simulation import simulate, simulate_drive
from roadsentry.domains.can.splitter import CanSplitter
from roadsentry.domains.contracts.domain import Domain, TrainingDefaults

Component.former_kinds |= FORMER_KINDS

DEFAULTS = TrainingDefaults(false_alarm_ceiling=0.002)
CAN = Domain(
    name="can",
    noun="frame",
    options=CanOptions,
    reader=CanReader(),
    splitter=CanSplitter(),
    profiles={"default": VehicleProfile, "raw": RawProfile},
    grouping=CanGrouping(),
    injector=CanInjector(),
    papers=CanPapers(),
    simulate=simulate,
    simulate_example=simulate_drive,
    defaults=DEFAULTS,
    # The checks raise the incidents whatever the recipe, and this one gives the best verdicts.
    clean_defaults=replace(DEFAULTS, recipes=("boosted",)),
)
