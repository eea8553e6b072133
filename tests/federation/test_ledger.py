from concurrent.futures import ThreadPoolExecutor

import pytest

from roadsentry.federation.ledger import Ledger
from roadsentry.federation.privacy import PrivacyError, Terms

TERMS = Terms(epsilon=2, rounds=3)


def test_a_restart_neither_refunds_nor_charges_again(ledger):
    assert ledger.claim("a", TERMS, 2)
    restarted = Ledger(**ledger.model_dump())
    assert [restarted.claim("a", TERMS, n) for n in (1, 2, 3, 3, 4)] == [0, 0, 1, 0, 0]
    assert restarted.spent() == (2, 1e-5)


@pytest.mark.parametrize(
    ("run", "terms"),
    [("b", TERMS), ("a", Terms(epsilon=2, rounds=9)), ("b", Terms(epsilon=1, delta=1e-3))],
)
def test_a_run_past_the_budget_is_refused(ledger, run, terms):
    ledger.claim("a", TERMS, 1)
    with pytest.raises(PrivacyError, match="2 of 3"):
        ledger.claim(run, terms, 1)
    assert ledger.claim("c", Terms(epsilon=1), 1)
    assert ledger.spent() == (3, 2e-5)


def test_a_finished_run_costs_nothing(ledger):
    assert not ledger.claim("a", TERMS, 4)
    assert ledger.spent() == (0, 0)


def test_of_many_claims_at_once_one_wins(ledger):
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda _: ledger.claim("a", TERMS, 1), range(6))) == 1


@pytest.mark.parametrize("content", ["", "{}", '[{"run": "a"}]'])
def test_a_damaged_ledger_is_not_taken_for_an_empty_one(ledger, content):
    ledger.path.parent.mkdir()
    ledger.path.write_text(content)
    with pytest.raises(PrivacyError, match="damaged"):
        ledger.claim("a", TERMS, 1)
    assert ledger.path.read_text() == content
