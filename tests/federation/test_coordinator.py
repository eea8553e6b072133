import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.federation.coordinator import average, run_rounds
from roadsentry.federation.exchange import Exchange, Offer
from roadsentry.federation.gradients import flatten
from roadsentry.federation.privacy import Terms


def offer_of(rounds):
    return Offer(terms=Terms(epsilon=3, rounds=rounds), sites=["bad", "good"])


@pytest.fixture
def weights(detector):
    return flatten(detector.scorer)


def test_one_bad_site_stays_within_the_range_of_the_others():
    honest = np.random.default_rng(0).normal(size=(4, 100))
    result = average([*honest, np.resize([1e9, -1e9], 100)])
    assert (honest.min(axis=0) <= result).all() and (result <= honest.max(axis=0)).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda weights: b"not weights", "bytes"),
        (lambda weights: np.tile(weights, 100).tobytes(), "bytes"),
        (lambda weights: np.append(weights[1:], np.float32("nan")).tobytes(), "not finite"),
        (lambda weights: np.append(weights[1:], np.float32("inf")).tobytes(), "not finite"),
        (lambda weights: (weights + 1).tobytes(), "the limit is 5"),
        (lambda weights: (weights + 3e38).tobytes(), "the limit is 5"),
    ],
)
def test_a_bad_update_is_refused(exchange, detector, weights, capsys, *, spoil, cause):
    exchange.send_update(1, "good", weights + 0.01)
    exchange.send_update(1, "stranger", weights - 0.01)
    Path(exchange.server, "trial", "updates", "1.bad").write_bytes(spoil(weights))
    result, counts = run_rounds(exchange, offer_of(1), detector, wait=60)
    assert counts == [1] and np.array_equal(result, weights + 0.01)
    assert cause in capsys.readouterr().err


def test_a_site_that_is_gone_delays_one_round(exchange, detector, weights):
    for number in range(1, 21):
        exchange.send_update(number, "good", weights + 0.01)
    started = time.monotonic()
    assert run_rounds(exchange, offer_of(20), detector, wait=0.5)[1] == [1] * 20
    assert 0.5 < time.monotonic() - started < 8


def test_a_late_site_is_waited_for_once_it_is_back(exchange, detector, weights):
    def answer(number, site, once_open):
        while exchange.newest_round() < once_open and not running.done():
            time.sleep(0.01)
        exchange.send_update(number, site, weights + 0.01)

    exchange.send_update(1, "good", weights + 0.01)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_rounds, exchange, offer_of(2), detector, 2)
        answer(1, "bad", once_open=2)
        answer(2, "good", once_open=2)
        time.sleep(0.4)
        answer(2, "bad", once_open=2)
    assert running.result()[1] == [1, 2]


def test_a_stopped_run_goes_on_from_its_weights(exchange, detector, weights):
    exchange.send_update(1, "good", weights + 0.01)
    with pytest.raises(WorkspaceError, match="round 2"):
        run_rounds(exchange, offer_of(3), detector, wait=0)
    with pytest.raises(SettingsError, match="other terms"):
        run_rounds(exchange, offer_of(4), detector, wait=0)
    exchange.send_update(3, "good", weights + 0.02)
    assert run_rounds(exchange, offer_of(3), detector, wait=0)[1] == [1]
    assert np.array_equal(exchange.weights(3, len(weights)), weights + 0.01)


def test_a_run_that_nobody_answered_gives_no_detector(exchange, detector):
    for cause in ("No site sent", "passed unused"):
        with pytest.raises(WorkspaceError, match=cause):
            run_rounds(exchange, offer_of(1), detector, wait=0)


def test_a_wrong_address_or_name_is_explained(tmp_path):
    with pytest.raises(WorkspaceError, match="no folder"):
        Exchange(str(tmp_path / "missing"), "trial")
    with pytest.raises(SettingsError, match="--run"):
        Exchange(str(tmp_path), "../trial")
