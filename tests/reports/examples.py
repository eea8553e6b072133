"""What the reports are given, made by the real evaluation from made-up verdicts."""

import numpy as np
import polars as pl

from roadsentry.domains import get_domain
from roadsentry.evaluation.metrics import trade_off
from roadsentry.evaluation.outcomes import score_records
from roadsentry.validation.description import describe

CLASSES = ["normal", "DoS", "replay"]
MARKUP = "</title></svg><img src=\"x.png\"><script>document.title=1</script> $a$ & {{ 1 }} 'q'"
EACH_ATTACK, NORMALS = 100, 3600


def scores(classes=CLASSES, missed=0, alarms=0):
    """A record each second. The last attack has its first `missed` records passed as normal."""
    truth = np.repeat(np.arange(len(classes)), [NORMALS] + [EACH_ATTACK] * (len(classes) - 1))
    verdicts = truth.copy()
    rows = np.arange(len(truth))
    verdicts[len(truth) - EACH_ATTACK :][:missed] = 0
    verdicts[: alarms * 100 : 100] = 1
    score = (verdicts > 0) * 0.5 + np.random.default_rng(missed).random(len(truth)) / 2
    names = np.array(classes)
    records = pl.DataFrame({"time": rows * 1.0, "unit": rows // 10, "label": names[truth]})
    records = records.with_columns(
        recording=pl.lit("drive.log"), bus=pl.lit("can0"), injected=False, record=rows, wait_=1.0
    )
    records = records.with_columns(line=rows + 1, id=0x316, extended=False, remote=False)
    return score_records(records, pl.Series(names[verdicts]), score, classes, get_domain("can")) | {
        "cost": (2 * missed + alarms) / len(truth),
        "microseconds_per_record": 1.25,
        "curve": trade_off(truth > 0, score),
    }


def result(recipe="boosted", classes=CLASSES, missed=0, alarms=0, **changes):
    test = scores(classes, missed, alarms)
    return {
        "recipe": recipe,
        "dataset": "car",
        "bundle": f"hash of {recipe}",
        "simulated": False,
        "injected": False,
        "bytes": 41_663,
        "features": 24,
        "fit_seconds": 2.5,
        "threshold": 0.5,
        "first_stage_clears": None,
        "settings": {
            "steps": [{"name": "impute"}],
            "model": {"name": "forest"},
            "threshold": {"miss_cost": 2.0, "false_alarms": None},
            "training": {"fold_rows": 2000},
        },
        "notes": [],
        "balance": {
            "before": {name: row["records"] for name, row in test["classes"].items()},
            "after": dict.fromkeys(classes, NORMALS),
        },
        "history": {"training loss": [0.9, 0.4, 0.2], "validation loss": [1.0, 0.5, 0.4]},
        "feature_scores": {"measure": "share of the gain", "scores": {"gap": 0.7, "jump": 0.3}},
        "validation_trade_off": test["curve"],
        "folds": [{"missed_rate": 0.01 * fold, "macro_f1": 0.9} for fold in range(5)],
        "unseen_attacks": {},
        "selection": test,
        "test": test,
    } | changes


def check(**changes):
    return {
        "recording": "drive.log",
        "suite": "can.json",
        "check": "Ids fit in 29 bits",
        "checked": 900,
        "sampled": False,
        "passed": True,
        "failures": 0,
        "lines": [],
        "values": [],
    } | changes


def facts(classes=CLASSES, column="port", **changes):
    """Of 900 rows, `column` gives the label away, and `size` lacks every tenth value."""
    rows = np.arange(900)
    labels = rows % len(classes)
    records = pl.DataFrame(
        {
            "label": np.array(classes)[labels],
            "part": np.where(rows < 600, "train", "test"),
            column: labels,
            "size": np.where(rows % 10, 1.0, np.nan),
        }
    ).with_columns(context_only=False)
    return {
        "simulated": False,
        "injected": False,
        "notes": [],
        "checks": [check()],
        "description": describe(records, get_domain("can")),
    } | changes


def section(*results, **changes):
    """The first result is the best, and the champion."""
    return {
        "name": "car",
        "facts": facts(),
        "results": {result["recipe"]: result for result in results},
        "best": results[0]["recipe"],
        "champion": registered(results[0]),
        "decisions": [],
    } | changes


def registered(result, version=3):
    return result["test"] | result | {"version": version}


def decision(result, promoted, reason):
    return {
        "time": "2026-03-01T10:20:30+00:00",
        "alias": "champion",
        "recipe": result["recipe"],
        "bundle": result["bundle"],
        "promoted": promoted,
        "reason": reason,
    }


def crowded():
    """Eight recipes on 21 classes with long names."""
    classes = ["normal", *(f"Web Attack - Cross Site Scripting, variant {n}" for n in range(20))]
    unseen = {name: {"recall": 0.4, "unknown_rate": 0.1} for name in classes[1:4]}
    recipes = [
        "boosted",
        "cascade",
        "dfsenet",
        "forest",
        "fscb",
        "sequence",
        "single_network",
        "xgboost",
    ]
    results = (
        result(recipe, classes, 3 * n + 1, n, unseen_attacks=unseen)
        for n, recipe in enumerate(recipes)
    )
    return section(*results, facts=facts(classes, "a_very_long_column_name_" * 4, injected=True))


def cells(page, table):
    """The text of each cell of a table's body, row by row."""
    return page.locator(f"table.{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(c => c.innerText.replace(/\\s+/g, ' ').trim()))"
    )


def words(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def draw_all(page):
    """Charts off the screen are drawn only for printing."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".chart:empty").count() == 0
    return page


def chart(page, title):
    return page.locator(f"figure:has(figcaption:text-is('{title}')) .chart").first


def tooltip(shape):
    """What Plotly shows when the pointer is on the middle of the shape."""
    shape.scroll_into_view_if_needed()
    box = shape.bounding_box()
    page = shape.page
    page.mouse.move(0, 0)
    page.locator(".hovertext").wait_for(state="detached")
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return page.locator(".hovertext").text_content()


def overflows(page):
    """Whether the page scrolls sideways, and the labels that their chart cuts off."""
    return page.evaluate("""() => [
        ...(document.documentElement.scrollWidth > innerWidth ? ['the page'] : []),
        ...[...document.querySelectorAll('figure svg text')].filter(text => {
            const a = text.getBoundingClientRect(), b = text.ownerSVGElement.getBoundingClientRect()
            const beyond = [b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom]
            return a.width && Math.max(...beyond) > 2
        }).map(text => text.textContent)]""")
