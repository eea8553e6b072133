from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from roadsentry.domains.catalogue import DOMAINS, get_domain
from roadsentry.domains.flow.profiles.tabular import ColumnProfile
from roadsentry.errors import DataError, SettingsError, WorkspaceError
from roadsentry.federation import site as module
from roadsentry.federation.exchange import Offer
from roadsentry.federation.gradients import flatten, gradient_sum
from roadsentry.federation.model import choose_features, make_start
from roadsentry.federation.privacy import PrivacyError, Terms, noise_for
from roadsentry.federation.site import CLIP, Site, read_site, take_part
from roadsentry.pipeline.training import load_data

TERMS = Terms(epsilon=3, rounds=1)


def site_of(rows):
    rng = np.random.default_rng(0)
    return Site(rng.normal(size=(rows, 6)).astype(np.float32), rng.integers(3, size=rows))


def files_of(exchange):
    return {path for path in Path(exchange.server).rglob("*") if path.is_file()}


@pytest.fixture
def join(exchange, detector, flows, ledger):
    exchange.make_offer(Offer(terms=TERMS, sites=["north"]), detector)
    exchange.open_round(1, flatten(detector.scorer))
    read = partial(read_site, paths=[flows])
    return partial(take_part, exchange, name="north", read=read, ledger=ledger, wait=0)


@pytest.mark.parametrize("rows", [0, 50])
def test_the_noise_has_the_accounted_scale_whatever_the_records(network, rows):
    site, terms = site_of(rows), Terms(epsilon=3, rounds=1, rate=1)
    exact = gradient_sum(network, site.features, site.labels, CLIP)
    noise = np.array([site.noisy_gradient(network, terms) - exact for _ in range(500)])
    noise /= CLIP * noise_for(terms)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.025)
    assert (np.abs(noise) > 1.96).mean() == pytest.approx(0.05, abs=0.006)
    assert noise.std(axis=0).min() > 0.75


def test_records_are_drawn_one_by_one(network, monkeypatch):
    batches = []

    def watched(network, features, labels, clip):
        batches.append(features[:, 0])
        return gradient_sum(network, features, labels, clip)

    monkeypatch.setattr(module, "gradient_sum", watched)
    site, terms = site_of(400), Terms(epsilon=3, steps=10)
    for _ in range(100):
        site.train(network, terms)
    sizes = np.array([len(batch) for batch in batches])
    assert len(sizes) == 1000
    assert sizes.mean() == pytest.approx(400 * 0.1, abs=1.2)
    assert sizes.var() == pytest.approx(400 * 0.1 * 0.9, rel=0.3)
    assert len(np.unique(np.concatenate(batches))) == 400


def test_no_seed_repeats_the_noise(network):
    def update():
        np.random.seed(0)
        return site_of(0).train(network, TERMS)

    assert not np.isclose(update(), update()).all()


@pytest.mark.parametrize("rows", [0, 10, 5000])
def test_a_step_is_as_long_at_any_size_of_site(network, rows):
    terms = Terms(epsilon=3, steps=1)
    moved = site_of(rows).train(network, terms) - flatten(network)
    assert np.linalg.norm(moved) == pytest.approx(terms.reach, rel=1e-4)


def test_only_the_noised_weights_leave(join, exchange, detector, monkeypatch):
    """With the noised gradients known, every byte that was sent follows without the records."""
    noised = []
    original = Site.noisy_gradient
    before = files_of(exchange)

    def watched(*arguments):
        noised.append(original(*arguments))
        return noised[-1]

    monkeypatch.setattr(Site, "noisy_gradient", watched)
    assert join() == 1
    (sent,) = files_of(exchange) - before
    weights = flatten(detector.scorer)
    for gradient in noised:
        weights -= TERMS.stride * gradient / np.linalg.norm(gradient)
    assert len(noised) == TERMS.steps
    assert sent == Path(exchange.server, "trial", "updates", "1.north")
    assert sent.read_bytes() == weights.astype("<f4").tobytes()


def test_the_ledger_is_charged_before_anything_is_sent(join, exchange, ledger):
    blocked = Path(exchange.server, "trial", "updates")
    blocked.touch()
    with pytest.raises(WorkspaceError, match="repeat the command"):
        join()
    assert ledger.spent() == (3, 1e-5)
    blocked.unlink()
    assert join() == 0


def test_a_site_without_budget_sends_nothing(join, exchange, ledger):
    ledger.claim("earlier", Terms(epsilon=0.5), 1)
    before = files_of(exchange)
    with pytest.raises(PrivacyError, match="Nothing was sent"):
        join()
    assert files_of(exchange) == before


def test_only_the_features_of_one_record_alone_need_no_consent():
    profiles = [profile for name in DOMAINS for profile in get_domain(name).profiles.values()]
    alone = {profile.kind for profile in profiles if not profile.uses_context}
    assert alone == {"flow.columns", "can-raw"}


def test_features_with_context_need_consent(join, monkeypatch):
    monkeypatch.setattr(ColumnProfile, "uses_context", True)
    with pytest.raises(PrivacyError, match="--accept-context"):
        join()
    assert join(accept_context=True) == 1


def test_a_stranger_is_told_the_names(join):
    with pytest.raises(SettingsError, match="north"):
        join(name="south")


def test_a_run_that_never_comes_is_given_up(exchange, ledger):
    with pytest.raises(WorkspaceError, match="silent"):
        take_part(exchange, "north", read_site, ledger, wait=0)


def test_a_record_changes_no_other_row(detector, write_flows, tmp_path):
    path = write_flows(tmp_path / "site.csv", 200, seed=1)
    before = read_site(detector, [path])
    with path.open("a") as file:
        file.write("1e30,-1e30,,0,novelty\n")
    after = read_site(detector, [path])
    assert np.array_equal(after.features[:-1], before.features)
    assert after.labels.tolist() == [*before.labels, len(detector.classes)]


def test_a_site_without_labels_must_say_that_it_is_clean(detector, flows, tmp_path):
    path = tmp_path / "site.csv"
    pl.read_csv(flows).head(50).drop("label").write_csv(path)
    with pytest.raises(DataError, match="--clean"):
        read_site(detector, [path])
    assert read_site(detector, [path], clean=True).labels.tolist() == [0] * 50


def test_attacks_are_named_at_the_level_of_the_detector(detector, flows):
    about = detector.about | {"classes": "binary"}
    site = read_site(replace(detector, classes=["normal", "attack"], about=about), [flows])
    assert np.array_equal(site.labels, pl.read_csv(flows)["label"] != "normal")


def frames_with(odd_row, ids):
    rows = [
        f"{n / 100},{ids[n % 3]},{n % 90 + 10} 11 22,{'flood' if n % 5 else 'normal'}"
        for n in range(3000)
    ]
    return "\n".join(["time,id,data,label", odd_row, *rows, ""])


@pytest.mark.parametrize(
    ("text", "plain", "odd"),
    [
        (partial(frames_with, ids=(316, 120, 450)), "0.0,316,10,normal", "0.0,1824,10,normal"),
        (partial(frames_with, ids=(316, 120, 450)), "0.0,316,10,normal", "0.0,3AF,10,normal"),
        (
            lambda row: (
                f"a;b;label\n{row}\n"
                + "".join(f"1,{n}00;{n % 7};{'flood' if n % 2 else 'normal'}\n" for n in range(10))
                * 30
            ),
            "1,100;1;normal",
            "1.5;1.25;normal",
        ),
        (
            lambda row: (
                f"a,b,label\n{row}\n"
                + "".join(f"{n},{n % 7},{'flood' if n % 2 else 'normal'}\n" for n in range(300))
                + '1,2",normal\n'
            ),
            "1,1,normal",
            '1,"1,normal',
        ),
    ],
)
def test_a_record_does_not_change_how_the_others_are_read(text, plain, odd, tmp_path):
    path = tmp_path / "site.csv"
    path.write_text(text(plain))
    plan, data = load_data([path])
    detector = make_start(plan, data, choose_features(plan, None)).fitted.detector
    before = read_site(detector, [path]).features[1:]
    path.write_text(text(odd))
    assert np.array_equal(read_site(detector, [path]).features[-len(before) :], before)
