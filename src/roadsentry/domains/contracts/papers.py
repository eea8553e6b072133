"""What `reproduce` needs of a domain to follow the papers' own protocols."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import polars as pl


class Papers(ABC):
    leaked_identifiers: ClassVar[Sequence[str]] = ()  # columns that papers take as features

    @abstractmethod
    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        """The public data set whose published figures suit a file, and whether it may be of it."""

    @abstractmethod
    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        """What the papers give their models, with the `extra` columns, for `reproduce` alone.

        It has a row for each record, whose `label` is null where the papers make no row of it.
        """
