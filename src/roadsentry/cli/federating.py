"""Commands that train across sites which keep their data."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Reading, reads_files

if TYPE_CHECKING:
    from roadsentry.federation.privacy import Terms

app = Typer()
federate = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(federate, name="federate", help="Train across sites that keep their data.")

Delta = Annotated[float, Option(help="The chance that the guarantee fails.")]
Rounds = Annotated[int | None, Option(help="How often the sites' weights are averaged.")]
Features = Annotated[
    str | None, Option(help="As in a recipe. By default, those of one record alone, if any.")
]
Server = Annotated[str, Option(metavar="URL", help="An MLflow server, or a shared folder.")]
Run = Annotated[str, Option(help="The run's name, which the coordinator and the sites share.")]


@federate.command()
def simulate(
    files: Files,
    sites: Annotated[
        int, Option(min=2, max=200, help="The number of sites that share the data.")
    ] = 10,
    epsilon: Annotated[
        list[float] | None,
        Option(help="The privacy cost of the whole run. Repeat it for a curve.  [default: 3]"),
    ] = None,
    delta: Delta = 1e-5,
    weight: Annotated[
        float, Option(help="The weight of security against privacy, from 0 to 1.")
    ] = 0.5,
    test: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Keep this whole as the test part.")
    ] = None,
    label: Label = None,
    rounds: Rounds = None,
    features: Features = None,
    json: Json = False,
) -> None:
    """Compare sites alone, their federation and pooled training, on public or simulated data."""
    from roadsentry.cli.tables import show_json
    from roadsentry.federation.study import study_files

    choices = [_terms(each, delta, rounds) for each in sorted(set(epsilon or [3]))]
    result = study_files(
        files, sites, choices, test=test or (), label=label, weight=weight, features=features
    )
    (show_json if json else _show_simulation)(result)


@federate.command()
def coordinate(
    name: Annotated[str, Argument(help="The workspace's data set for scales, threshold and gate.")],
    server: Server,
    run: Run,
    site: Annotated[list[str], Option(metavar="NAME", help="A site's name. Repeat it for each.")],
    epsilon: Annotated[float, Option(help="What the whole run costs each site.")],
    delta: Delta = 1e-5,
    rounds: Rounds = None,
    features: Features = None,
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

    offer = check(Offer, {"terms": _terms(epsilon, delta, rounds), "sites": sorted(set(site))})
    exchange = Exchange(server, run)
    result = publishing.coordinate(Workspace.find(), name, exchange, offer, wait, features)
    if json:
        return show_json(result)
    show_scores(result | result["test"] | {"warnings": []}, as_json=False)
    out.print(f"{name}@{result['version']} cost each site epsilon {epsilon:g} and delta {delta:g}.")
    for decision in result["decisions"]:
        out.print(describe(name, decision))


@federate.command()
@reads_files
def join(
    files: Files,
    server: Server,
    run: Run,
    site: Annotated[str, Option(metavar="NAME", help="This site's name in the run.")],
    budget: Annotated[
        float,
        Option(metavar="EPSILON", help="The most epsilon to spend on these records, in all runs."),
    ],
    ledger: Annotated[Path, Option(metavar="FILE", help="Keeps what was spent. Never delete it.")],
    delta: Annotated[float, Option(help="The budget of delta, for all runs.")] = 1e-5,
    label: Label = None,
    clean: Annotated[bool, Option("--clean", help="Unlabelled records are normal.")] = False,
    accept_context: Annotated[
        bool, Option("--accept-context", help="Accept a guarantee for one row of features.")
    ] = False,
    wait: Annotated[float, Option(min=0, help="The most seconds to wait for a round.")] = 3600,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Take part in a run as a site. Only noised weights leave."""
    from roadsentry.cli.tables import show_json
    from roadsentry.federation.exchange import Exchange
    from roadsentry.federation.ledger import Ledger
    from roadsentry.federation.site import read_site, take_part
    from roadsentry.reading.options import ReadOptions
    from roadsentry.settings import check

    account = check(Ledger, {"path": ledger, "epsilon": budget, "delta": delta}, "budget")
    read = partial(read_site, paths=files, given=ReadOptions.of(label, reading), clean=clean)
    sent = take_part(Exchange(server, run), site, read, account, wait, accept_context)
    spent = account.spent()
    if json:
        return show_json({"updates": sent, "epsilon_spent": spent[0], "delta": spent[1]})
    print(f"Sent {sent} updates. Spent in all runs: epsilon {spent[0]:g}, delta {spent[1]:g}.")


def _terms(epsilon: float, delta: float, rounds: int | None) -> "Terms":
    from roadsentry.federation.privacy import Terms
    from roadsentry.settings import check

    given = {"epsilon": epsilon, "delta": delta, "rounds": rounds}
    return check(Terms, {name: value for name, value in given.items() if value is not None})


def _show_simulation(result: dict[str, Any]) -> None:
    from roadsentry.cli.tables import caveat_in_brackets, out, show_table

    def shares(*values: float | None) -> list[str]:
        return ["" if value is None else f"{value:.2%}" for value in values]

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
    show_table(
        ["<Training", "Missed", "False alarms", "Two-class accuracy"],
        ([title, *shares(*(result[m][way] for m in measures))] for way, title in ways.items()),
    )
    if unseen := result["unseen_attacks"]:
        out.print("\nRecall on attacks that a site never saw", style="bold")
        show_table(
            ["<Attack", "Sites without it", "Alone", "Federated", "Pooled"],
            (
                [name, str(r["sites_lacking"]), *shares(r["alone"], r["federated"], r["pooled"])]
                for name, r in unseen.items()
            ),
        )
    if len(curve := result["curve"]) > 1:
        out.print(f"\nAt weight {result['weight']:g}, the best epsilon is {result['epsilon']:g}")
        parts = "security", "privacy", "utility"
        show_table(
            ["Epsilon", "Two-class accuracy", *map(str.capitalize, parts)],
            (
                [f"{p['epsilon']:g}", *shares(p["accuracy"]), *(f"{p[key]:.3f}" for key in parts)]
                for p in curve
            ),
        )
    print(f"\nThe bundle and the figures are in {result['folder']}")
