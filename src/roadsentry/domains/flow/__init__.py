"""Network flows, and the rows of any other labelled table."""

from dataclasses import replace

from roadsentry.components import Component
from roadsentry.domains.contracts.domain import Domain, TrainingDefaults
from roadsentry.domains.flow.grouping import FlowGrouping
from roadsentry.domains.flow.options import FlowOptions
from roadsentry.domains.flow.papers import FlowPapers
from roadsentry.domains.flow.profiles.context import ContextProfile
from roadsentry.domains.flow.profiles.tabular import ColumnProfile
from roadsentry.domains.flow.profiles.upgrade import FORMER_KINDS
from roadsentry.domains.flow.reader import FlowReader
from roadsentry.domains.flow.simulation import simulate
from roadsentry.domains.flow.splitter import CleanFlowSplitter, FlowSplitter

Component.former_kinds |= FORMER_KINDS

DEFAULTS = TrainingDefaults(
    false_alarm_ceiling=0.02,
    classes="family",
    # Of attack types held out of NSL-KDD's training file, a budget of 1% caught 81% without novelty
    # and 87% with it. On ToN-IoT, a half caught fewer than a quarter.
    novelty_share=0.25,
)
FLOW = Domain(
    name="flow",
    noun="flow",
    options=FlowOptions,
    reader=FlowReader(),
    splitter=FlowSplitter(),
    profiles={"default": ColumnProfile, "context": ContextProfile},
    grouping=FlowGrouping(),
    injector=None,
    papers=FlowPapers(),
    simulate=simulate,
    defaults=DEFAULTS,
    clean_splitter=CleanFlowSplitter(),
    clean_defaults=replace(DEFAULTS, false_alarm_ceiling=0.01, recipes=("novelty",)),
)
