"""The last step of an install."""

from typing import Annotated

from typer import Argument, Typer

from roadsentry.errors import SettingsError

app = Typer()


@app.command(name="compile")
def compile_code(
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help="Compile only what this detector needs.")
    ] = None,
) -> None:
    """Compile for this machine now, so that the first `detect` watches at once."""
    from roadsentry import api
    from roadsentry.detection.numba_cache import SETTING, is_temporary
    from roadsentry.detection.precompiling import compile_all, compile_for
    from roadsentry.progress import say

    if is_temporary():
        raise SettingsError(
            f"There is no place to keep compiled code. Set {SETTING} to a folder that lasts."
        )
    say("Compiling for this machine. This is done once, and can take a minute.")
    if model:
        compile_for(api.load(model))
    else:
        compile_all()
