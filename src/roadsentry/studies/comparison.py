"""A researcher's method beside the papers' recipes, on the splits of a workspace's data set."""

from collections import Counter

from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.settings import Params, choose, import_path
from roadsentry.studies.data import NO_DATASETS
from roadsentry.studies.design import AsPipeline, Entry, Experiment, Study
from roadsentry.studies.request import Request

UNTUNED = (
    "Every method gives its likeliest class, with no tuned threshold, so a recipe's figures differ "
    "a little from those of its registered detector."
)
FIXED_TEST = (
    "The test files are the same under every seed, so the intervals show how training varies, and "
    "not what other test data might give."
)


def comparison(params: Params, request: Request, *, test_files: bool = False) -> Study:
    """The domain's recipes and those with an imported model, unless the request names some."""
    if not params.datasets:
        raise WorkspaceError(NO_DATASETS)
    name = request.name
    domain = params.plan(name).domain
    estimators = [
        key
        for key, recipe in params.recipes.items()
        if import_path(recipe.model) and recipe.features in domain.profiles
    ]
    usual = [*estimators, *(key for key in domain.defaults.recipes if key in params.recipes)]
    dataset = params.datasets[name].model_copy(update={"recipes": list(request.recipes) or usual})
    plan = params.model_copy(update={"datasets": {name: dataset}}).plan(name)
    entries = [Entry(key, recipe, rounds=request.seeds) for key, recipe in plan.recipes.items()]
    names = Counter([*(path.stem for path in request.predictions), *plan.recipes])
    if repeated := [key for key, count in names.items() if count > 1]:
        raise SettingsError(f"Two methods are called {repeated[0]}. Rename a file of predictions.")
    reference = request.against or next(iter(names))
    choose(names, reference, "--against")
    return Study(
        name,
        "Each method learns from the same training part and is scored on the same test part.",
        [Experiment("methods", AsPipeline(), plan.classes, entries)],
        notes=[UNTUNED, FIXED_TEST] if test_files else [UNTUNED],
        reference=reference,
    )
