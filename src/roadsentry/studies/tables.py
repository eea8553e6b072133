"""A study's tables as text, for the terminal, the report and LaTeX alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from roadsentry.reports.wording import UNDEFINED, count, counted, duration, number, percent, score
from roadsentry.studies.design import Experiment, Folds
from roadsentry.studies.results import Difference, Section, StudyResult, difference

# What pandas leaves as it is, though LaTeX's default fonts lack it or print another sign.
LATEX_SIGNS = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "µ": r"$\mu$", UNDEFINED: "--"}
)
# pandas's own rules would need the package booktabs.
LATEX_RULES = [{"selector": f"{at}rule", "props": ":hline;"} for at in ("top", "mid", "bottom")]


@dataclass(frozen=True)
class StudyTable:
    """A header that starts with < is aligned left."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def as_latex(self) -> str:
        import pandas as pd

        # pandas escapes only cells, so the caption passes through one.
        cell = pd.DataFrame([" ".join([f"{self.title}.", *self.notes])]).style
        caption = cell.format(escape="latex").hide().hide(axis="columns").to_string().strip()
        table = pd.DataFrame(self.rows, columns=[name.lstrip("<") for name in self.headers]).style
        table.hide().format(escape="latex").format_index(escape="latex", axis="columns")
        latex = table.set_table_styles(LATEX_RULES).to_latex(
            caption=caption,
            column_format="".join("l" if name[0] == "<" else "r" for name in self.headers),
            environment="table*",
        )
        return latex.translate(LATEX_SIGNS)


def tables_of(section: Section) -> Iterator[StudyTable]:
    study = section.study
    for experiment in study.experiments:
        if section.under(experiment.name, ()):
            tabulate = _methods if study.reference else _side_by_side
            yield tabulate(section, experiment)
    if study.traced:
        yield _ablation(section)
    if study.claims:
        yield _claims(section)


def every_measure(section: Section) -> StudyTable:
    spellings = {
        "Accuracy": ("accuracy", _points),
        "From": ("accuracy_low", _points),
        "To": ("accuracy_high", _points),
        "Precision": ("macro_precision", percent),
        "Recall": ("macro_recall", percent),
        "Macro F1": ("macro_f1", score),
        "MCC": ("mcc", score),
        "AUC": ("auc", score),
        "Fitting": ("fit_seconds", duration),
        "µs a row": ("microseconds_per_record", number),
    }
    names = "experiment", "model", "protocol"
    return StudyTable(
        _title(section, "every measure"),
        [*(f"<{name.capitalize()}" for name in names), *spellings],
        [
            [
                *(row[name] for name in names),
                *(spell(row[key]) for key, spell in spellings.values()),
            ]
            for row in section.rows()
        ],
        [
            "From and To bound the accuracy that one round supports, with 95% confidence. "
            "Precision and recall are means over the classes, AUC is of attack against normal, "
            "and times are CPU times. The depths of a DFSENet share one fit, and show its time."
        ],
    )


def _side_by_side(section: Section, experiment: Experiment) -> StudyTable:
    papers, honest = (section.under(experiment.name, leaks) for leaks in (section.leaks, ()))
    rows = [
        [
            name,
            UNDEFINED if ours.published is None else f"{100 * ours.published:g}%",
            *chain(*zip(_headline(papers.get(name)), _headline(ours), strict=True)),
            _errors(ours, "false_alarms"),
            _rounds(ours, experiment),
        ]
        for name, ours in honest.items()
    ]
    headers = ["<Model", "Published", "Paper's", "Leak-free", "Macro F1, paper's", "leak-free"]
    headers += ["Missed, paper's", "leak-free", "False alarms, leak-free", "Rounds"]
    notes = _notes([*papers.values(), *honest.values()])
    return StudyTable(_title(section, experiment.name), headers, rows, notes)


def _methods(section: Section, experiment: Experiment) -> StudyTable:
    results = section.under(experiment.name, ())
    rows = [
        [
            name,
            _errors(result, "missed"),
            _errors(result, "false_alarms"),
            _points(result.scores["accuracy"]),
            f"{score(result.scores['macro_f1'])} ± {score(result.spread)}",
            *_gap(section.against_reference(result)),
            duration(result.fit_seconds),
        ]
        for name, result in results.items()
    ]
    headers = ["<Method", "Missed", "False alarms", "Accuracy", "Macro F1"]
    headers += ["Difference", "95% interval", "Ahead in", "Fitting"]
    note = (
        f"Over {experiment.entries[0].rounds} seeds, with the standard deviation between them. "
        f"A difference is in points of macro F1, less that of {section.study.reference} on the "
        "same splits."
    )
    notes = [note, *_notes(results.values())]
    return StudyTable(_title(section, experiment.name), headers, rows, notes)


def _ablation(section: Section) -> StudyTable:
    results = section.ablation()
    names = ["the paper's protocol", *(f"without {leak}" for leak in section.leaks)]
    rows = []
    for name, before, after in zip(names, [None, *results], results, strict=False):
        changes = [
            f"{100 * (after.scores[key] - before.scores[key]):+.2f}" if before else ""
            for key in ("accuracy", "macro_f1")
        ]
        accuracy, f1, missed = _headline(after)
        rows.append([name, accuracy, changes[0], f1, changes[1], missed])
    notes = [
        "Each row takes one more leak away, and the last is leak-free. Changes are in points, and "
        "a small one may be chance, since each row draws its own split or its own model."
    ]
    if absent := [leak for leak in section.study.leaks if leak not in section.leaks]:
        notes.append(f"These files give no room for: {', '.join(absent)}.")
    title = _title(section, f"what each leak is worth to {results[0].line.entry.name}")
    headers = ["<Protocol", "Accuracy", "Change", "Macro F1", "Change", "Missed"]
    return StudyTable(title, headers, rows, notes)


def _claims(section: Section) -> StudyTable:
    rows = []
    for claim in section.study.claims:
        for protocol, leaks in section.protocols.items():
            better, worse = (
                section.under(experiment, leaks)[name].trials
                for experiment, name in (claim.better, claim.worse)
            )
            gap = difference(better, worse, claim.measure)
            rows.append([claim.text, protocol, claim.measure, *_gap(gap), gap.verdict])
    headers = ["<Claim", "<Protocol", "<Measure", "Difference", "95% interval", "Ahead in"]
    note = "In points. A claim holds where the whole interval is above zero."
    return StudyTable(_title(section, "the paper's claims"), [*headers, "<Verdict"], rows, [note])


def _title(section: Section, words: str) -> str:
    name, caveat = section.data.name, section.data.caveat
    return f"{name} ({caveat}): {words}" if caveat else f"{name}: {words}"


def _headline(result: StudyResult | None) -> list[str]:
    if not result:
        return [UNDEFINED] * 3
    scores = result.scores
    return [_points(scores["accuracy"]), score(scores["macro_f1"]), _errors(result, "missed")]


def _points(share: float) -> str:
    """Only a perfect score is shown as 100%."""
    return f"{0.9999 if 0.9999 < share < 1 else share:.2%}"


def _errors(result: StudyResult, kind: Literal["missed", "false_alarms"]) -> str:
    scores = result.scores
    total = scores["attacks"] if kind == "missed" else scores["records"] - scores["attacks"]
    return f"{count(scores[kind])}/{count(total)}"


def _rounds(result: StudyResult, experiment: Experiment) -> str:
    rounds, scheme = len(result.trials), experiment.scheme
    if isinstance(scheme, Folds):
        return f"{rounds} of {scheme.count} folds"
    return counted(rounds, "seed")


def _gap(gap: Difference | None) -> list[str]:
    if not gap:
        return ["", "", ""]
    interval = UNDEFINED
    if gap.interval:
        interval = " to ".join(f"{100 * end:+.2f}" for end in gap.interval)
    return [f"{100 * gap.mean:+.2f}", interval, f"{gap.wins} of {gap.rounds}"]


def _notes(results: Iterable[StudyResult]) -> list[str]:
    """Each note once, after the entries that it is true of."""
    names: dict[str, dict[str, None]] = {}
    everyone = set()
    for result in results:
        line = result.line
        everyone.add(line.entry.name)
        for note in result.notes:
            names.setdefault(note, {})[line.entry.name] = None
    return [
        f"{'All' if set(entries) == everyone else ', '.join(entries)}: {note}"
        for note, entries in names.items()
    ]
