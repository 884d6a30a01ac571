"""`omdkit compare`."""

from typing import Annotated

from typer import Option

from omdkit.cli.flags import Data, Engine, Json, Plot, ReaderFlags, SpecFlags
from omdkit.cli.outputs import check_outputs, check_plot, save_plot
from omdkit.cli.setup import DEFAULTS, Recipe, data_options, first_and_all, stream_for, task_of
from omdkit.cli.terminal import print_json, progress
from omdkit.comparison import race, suitable_presets
from omdkit.errors import SpecError
from omdkit.model import Model
from omdkit.spec import read_spec, spec_text
from omdkit.storage.atomic import replacing


def compare(
    data: Data,
    flags: SpecFlags,
    reader: ReaderFlags,
    spec: Annotated[
        list[str] | None, Option(metavar="FILE", help="A YAML spec to enter. Repeatable.")
    ] = None,
    preset: Annotated[
        list[str] | None, Option(metavar="NAME", help="A preset to enter. Repeatable.")
    ] = None,
    save: Annotated[str | None, Option(metavar="MODEL", help="Save the winner.")] = None,
    save_spec: Annotated[str | None, Option(metavar="FILE", help="Save the winner's spec.")] = None,
    engine: Engine = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Rank many models on one reading of the data. By default, every suitable preset."""
    check_plot(plot)
    check_outputs([save, save_spec, plot], [*data, *(spec or ())])
    overrides = flags.overrides()
    recipes = {path: Recipe(read_spec(path), overrides) for path in spec or ()}
    recipes |= {name: Recipe({"preset": name}, overrides) for name in preset or ()}
    entered = list(recipes.values()) or [Recipe({"preset": "omdkit:auto"}, overrides)]
    drafts = [recipe.draft() for recipe in entered]
    if len({draft.categorical for draft in drafts}) > 1:
        raise SpecError("the data is read once, so the specs must agree on `categorical`")
    stream = stream_for(data, reader, drafts[0], None)
    with first_and_all(stream) as (first, batches), progress(stream) as show:
        if first.y is None:
            raise SpecError("models are compared on a target; pass --target")
        settled = {recipe.settled_task() for recipe in entered}
        flexible = all(recipe.allows_regression() for recipe in entered)
        task = (settled.pop() if len(settled) == 1 else None) or task_of(first, stream, flexible)
        options = data_options(first, stream, flags.positive)
        compositions = {
            name: recipe.resolve(task=task, **options) for name, recipe in recipes.items()
        }
        compositions = compositions or suitable_presets(task, first, DEFAULTS | overrides | options)
        models = {name: Model(composition, engine) for name, composition in compositions.items()}
        for model in models.values() if save or save_spec else ():
            model._check_savable()
        ranking = race(models, batches, reader.skip_bad, lambda rows: show(f"{rows:,} rows"))
    if as_json:
        print_json(ranking.to_dict())
    else:
        print(ranking)
    winner = ranking.winner.model
    if save:
        winner._table = stream.table.memo
        winner.save(save)
    if save_spec:
        with replacing(save_spec) as file:
            file.write(spec_text(winner.spec).encode())
    save_plot(ranking, plot)
