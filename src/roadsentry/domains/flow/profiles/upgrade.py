"""The flow profiles of bundle formats 1 and 2, as today's. They are upgraded as they are loaded.

A profile without the field `meter` may be older than a rule of `column_name`. It may then know a
column as `dst_pt` that the reader calls `dst_port`.
"""

from dataclasses import replace
from typing import Any

from roadsentry.domains.flow.columns import column_name
from roadsentry.domains.flow.profiles.tabular import ColumnProfile


def _column_profile(**fields: Any) -> ColumnProfile:
    profile = ColumnProfile(**fields)
    if "meter" in fields:
        return profile
    return replace(
        profile,
        columns=[_respelt(name) for name in profile.columns],
        vocabularies={_respelt(name): words for name, words in profile.vocabularies.items()},
        normal_shares={_respelt(name): shares for name, shares in profile.normal_shares.items()},
    )


def _respelt(name: str) -> str:
    """The reader adds underscores to a reserved or repeated name, and `column_name` drops them."""
    return name if name.endswith("_") or "__" in name else column_name(name)


FORMER_KINDS = {ColumnProfile.kind: _column_profile}
