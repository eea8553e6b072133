"""What a site has spent of its privacy budget, kept on disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from roadsentry.atomic import replacing
from roadsentry.domains.options import Options
from roadsentry.federation.privacy import Delta, PrivacyError, Terms

# So that 0.1 and 0.2 fit in a budget of 0.3.
ROUNDING = 1e-12


class Charge(BaseModel):
    run: str
    terms: Terms
    last_round: NonNegativeInt = 0


CHARGES = TypeAdapter(list[Charge])


class Ledger(Options):
    """`epsilon` and `delta` are the budget for all runs together.

    A run is charged in full before its first round, and charges are added up. Unlike tighter
    rules, that stays valid when one run's terms were chosen from another's result.
    """

    path: Path
    epsilon: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    delta: Delta

    def claim(self, run: str, terms: Terms, number: int) -> bool:
        """Whether round `number` may be answered: at most once, whatever the coordinator asks.

        The first claim pays for the run.
        """
        if number > terms.rounds:
            return False
        with self._editing() as charges:
            charge = self._paid(charges, run, terms)
            if unused := number > charge.last_round:
                charge.last_round = number
        return unused

    def spent(self) -> tuple[float, float]:
        return _total(self._read())

    def _paid(self, charges: list[Charge], run: str, terms: Terms) -> Charge:
        for charge in charges:
            if (charge.run, charge.terms) == (run, terms):
                return charge
        epsilon, delta = _total(charges)
        shares = (epsilon + terms.epsilon) / self.epsilon, (delta + terms.delta) / self.delta
        if max(shares) > 1 + ROUNDING:
            raise PrivacyError(
                f"The run {run} costs epsilon {terms.epsilon:g} and delta {terms.delta:g}, and "
                f"{self.path} shows {epsilon:g} of {self.epsilon:g} and {delta:g} of "
                f"{self.delta:g} spent. Nothing was sent. Ask for a cheaper run, or raise --budget "
                "and --delta if the records' owners agree."
            )
        charges.append(Charge(run=run, terms=terms))
        return charges[-1]

    def _read(self) -> list[Charge]:
        try:
            return CHARGES.validate_json(self.path.read_bytes()) if self.path.exists() else []
        except ValidationError as error:
            raise PrivacyError(
                f"{self.path} is damaged or is no ledger, so what was spent is unknown. "
                "Restore it from a copy."
            ) from error

    @contextmanager
    def _editing(self) -> Iterator[list[Charge]]:
        """Changes are on the disk when this ends, so that a power cut cannot refund them."""
        path = self.path.resolve()
        with FileLock(f"{path}.lock"):
            charges = self._read()
            yield charges
            with replacing(path) as draft, draft.open("wb") as file:
                file.write(CHARGES.dump_json(charges, indent=1))
                file.flush()
                os.fsync(file.fileno())
            if os.name == "posix":
                folder = os.open(path.parent, os.O_RDONLY)
                os.fsync(folder)
                os.close(folder)


def _total(charges: list[Charge]) -> tuple[float, float]:
    epsilon = sum(charge.terms.epsilon for charge in charges)
    delta = sum(charge.terms.delta for charge in charges)
    return epsilon, delta
