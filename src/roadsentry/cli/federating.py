"""Commands that train across sites which keep their data."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Reading, expand_groups, option_group

if TYPE_CHECKING:
    from roadsentry.federation.privacy import Terms

app = Typer()
federate = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(federate, name="federate", help="Train across sites that keep their data.")

Delta = Annotated[float, Option(help="The chance that the guarantee fails.")]


@option_group
class Training:
    """What the sites train, and for how long."""

    rounds: Annotated[int | None, Option(help="How often the sites' weights are averaged.")] = None
    features: Annotated[
        str | None, Option(help="As in a recipe. By default, those of one record alone, if any.")
    ] = None


@option_group
class Meeting:
    """Where the coordinator and the sites find each other."""

    server: Annotated[str, Option(metavar="URL", help="An MLflow server, or a shared folder.")]
    run: Annotated[str, Option(help="The run's name, which the coordinator and the sites share.")]


@option_group
class PrivacyChoices:
    """The guarantees to try, and how to choose among them."""

    epsilon: Annotated[
        list[float] | None,
        Option(help="The privacy cost of the whole run. Repeat it for a curve.  [default: 3]"),
    ] = None
    delta: Delta = 1e-5
    weight: Annotated[
        float, Option(help="The weight of security against privacy, from 0 to 1.")
    ] = 0.5


@federate.command()
@expand_groups
def simulate(
    files: Files,
    *,
    sites: Annotated[
        int, Option(min=2, max=200, help="The number of sites that share the data.")
    ] = 10,
    privacy: PrivacyChoices,
    test: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Keep this whole as the test part.")
    ] = None,
    label: Label = None,
    training: Training,
    json: Json = False,
) -> None:
    """Compare sites alone, their federation and pooled training, on public or simulated data."""
    from roadsentry.cli.tables import show_json
    from roadsentry.federation.simulation_report import simulate_files

    epsilons = sorted(set(privacy.epsilon or [3]))
    choices = [_terms(epsilon, privacy.delta, training.rounds) for epsilon in epsilons]
    result = simulate_files(
        files,
        sites,
        choices,
        test=test or (),
        label=label,
        weight=privacy.weight,
        features=training.features,
    )
    if json:
        show_json(result)
    else:
        _show_simulation(result)


@option_group
class Guarantee:
    """The privacy that each site is offered."""

    epsilon: Annotated[float, Option(help="What the whole run costs each site.")]
    delta: Delta = 1e-5


@federate.command()
@expand_groups
def coordinate(
    name: Annotated[str, Argument(help="The workspace's data set for scales, threshold and gate.")],
    *,
    meeting: Meeting,
    site: Annotated[list[str], Option(metavar="NAME", help="A site's name. Repeat it for each.")],
    guarantee: Guarantee,
    training: Training,
    wait: Annotated[float, Option(min=0, help="The most seconds that a round stays open.")] = 600,
    json: Json = False,
) -> None:
    """Lead a run, and register its detector as NAME@federated."""
    from roadsentry.cli.tables import out, show_json, show_scores
    from roadsentry.federation import publishing
    from roadsentry.federation.exchange import Exchange, Offer
    from roadsentry.registry.decisions import describe
    from roadsentry.settings import check
    from roadsentry.storage.layout import Workspace

    epsilon, delta = guarantee.epsilon, guarantee.delta
    offer = check(
        Offer, {"terms": _terms(epsilon, delta, training.rounds), "sites": sorted(set(site))}
    )
    exchange = Exchange(meeting.server, meeting.run)
    result = publishing.coordinate(
        Workspace.find(), name, exchange, offer, wait=wait, features=training.features
    )
    if json:
        return show_json(result)
    show_scores(result | result["test"] | {"warnings": []}, as_json=False)
    out.print(f"{name}@{result['version']} cost each site epsilon {epsilon:g} and delta {delta:g}.")
    for decision in result["decisions"]:
        out.print(describe(name, decision))


@option_group
class Membership(Meeting):
    """The run that a site joins, and its name there."""

    site: Annotated[str, Option(metavar="NAME", help="This site's name in the run.")]


@option_group
class Budget:
    """The most privacy that a site may spend, and where it keeps count."""

    budget: Annotated[
        float,
        Option(metavar="EPSILON", help="The most epsilon to spend on these records, in all runs."),
    ]
    ledger: Annotated[Path, Option(metavar="FILE", help="Keeps what was spent. Never delete it.")]
    delta: Annotated[float, Option(help="The budget of delta, for all runs.")] = 1e-5


@option_group
class SiteRecords:
    """How a site's records are labelled, and what the guarantee must cover."""

    label: Label = None
    clean: Annotated[bool, Option("--clean", help="Unlabelled records are normal.")] = False
    accept_context: Annotated[
        bool, Option("--accept-context", help="Accept a guarantee for one row of features.")
    ] = False


@federate.command()
@expand_groups
def join(
    files: Files,
    *,
    membership: Membership,
    spending: Budget,
    records: SiteRecords,
    wait: Annotated[float, Option(min=0, help="The most seconds to wait for a round.")] = 3600,
    json: Json = False,
    reading: Reading,
) -> None:
    """Take part in a run as a site. Only noised weights leave."""
    from roadsentry.cli.tables import show_json
    from roadsentry.federation.exchange import Exchange
    from roadsentry.federation.ledger import Ledger
    from roadsentry.federation.site import read_site, take_part
    from roadsentry.reading.options import ReadOptions
    from roadsentry.settings import check

    limits = {"path": spending.ledger, "epsilon": spending.budget, "delta": spending.delta}
    ledger = check(Ledger, limits, "budget")
    options = ReadOptions.of(records.label, reading.as_dict())
    read = partial(read_site, paths=files, options=options, clean=records.clean)
    exchange = Exchange(membership.server, membership.run)
    sent = take_part(
        exchange, membership.site, read, ledger, wait=wait, accept_context=records.accept_context
    )
    epsilon, delta = ledger.spent()
    if json:
        return show_json({"updates": sent, "epsilon_spent": epsilon, "delta": delta})
    print(f"Sent {sent} updates. Spent in all runs: epsilon {epsilon:g}, delta {delta:g}.")


def _terms(epsilon: float, delta: float, rounds: int | None) -> "Terms":
    from roadsentry.federation.privacy import Terms
    from roadsentry.settings import check

    terms = {"epsilon": epsilon, "delta": delta, "rounds": rounds}
    return check(Terms, {name: value for name, value in terms.items() if value is not None})


def _show_simulation(result: dict[str, Any]) -> None:
    from roadsentry.cli.tables import caveat_in_brackets, out, show_table

    sizes = [site["records"] for site in result["sites"]]
    out.print(
        f"{len(sizes)} sites of {min(sizes):,} to {max(sizes):,} records, scored on "
        f"{result['test_records']:,} others{caveat_in_brackets(result)}\n"
        f"Spent for one {result['protects']}: "
        f"epsilon {result['epsilon_spent']:.3f}, delta {result['delta']:g}\n",
        style="bold",
    )
    ways = {
        "alone": "Each site alone (mean)",
        "coordinator": "The coordinator alone",
        "federated": "Federated, with privacy",
        "pooled": "Pooled",
    }
    measures = "missed_rate", "false_alarm_rate", "accuracy"
    rows = (
        [title, *(_percent(result[measure][way]) for measure in measures)]
        for way, title in ways.items()
    )
    show_table(["<Training", "Missed", "False alarms", "Two-class accuracy"], rows)
    if unseen := result["unseen_attacks"]:
        out.print("\nRecall on attacks that a site never saw", style="bold")
        headers = ["<Attack", "Sites without it", "Alone", "Federated", "Pooled"]
        show_table(headers, (_unseen_cells(name, recall) for name, recall in unseen.items()))
    if len(result["curve"]) > 1:
        out.print(f"\nAt weight {result['weight']:g}, the best epsilon is {result['epsilon']:g}")
        headers = ["Epsilon", "Two-class accuracy", "Security", "Privacy", "Utility"]
        show_table(headers, map(_curve_cells, result["curve"]))
    print(f"\nThe bundle and the figures are in {result['folder']}")


def _unseen_cells(attack: str, recall: dict[str, Any]) -> list[str]:
    shares = [_percent(recall[way]) for way in ("alone", "federated", "pooled")]
    return [attack, str(recall["sites_lacking"]), *shares]


def _curve_cells(point: dict[str, Any]) -> list[str]:
    values = [f"{point[key]:.3f}" for key in ("security", "privacy", "utility")]
    return [f"{point['epsilon']:g}", _percent(point["accuracy"]), *values]


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"
