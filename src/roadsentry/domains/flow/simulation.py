"""Simulated flows in CICIDS2017's layout: packets are drawn, and then measured as a meter would.

Each attack imitates one of the normal services with a few traits of its own, and some of its flows
show none of them, so that the classes overlap.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.atomic import write_text
from roadsentry.domains.flow.columns import column_name
from roadsentry.domains.flow.editions import CICIDS_HEADER

FLOWS = 8_000
MOST_PACKETS = 48
IDLE_MICROSECONDS = 5e6  # CICFlowMeter's activity time-out
DISGUISED_SHARE = 0.03


@dataclass(frozen=True)
class Behaviour:
    """Medians, about which each flow varies."""

    ports: tuple[int, ...]
    packets: float
    sent: float  # bytes in a packet from the client
    received: float
    gap: float  # microseconds between packets
    answered: float = 0.5  # the share of packets that come from the server
    windows: tuple[int, ...] = (8192, 29200, 65535, 256)  # -1 stands for UDP


WEB = Behaviour((80, 80, 443, 443, 8080), 12, 160, 700, 4e4)
DNS = Behaviour((53, 53, 53, 123), 2.5, 42, 110, 9e3, windows=(-1,))
SHELL = Behaviour((21, 22), 24, 70, 110, 3e5)
STRAY = Behaviour((80, 139, 443, 445, 3268, 49152), 2, 3, 3, 300)
LINUX = (29200,)
# Label, share of the flows, behaviour, and the service that the attack passes for.
TRAFFIC = [
    ("BENIGN", 0.42, WEB, WEB),
    ("BENIGN", 0.22, DNS, DNS),
    ("BENIGN", 0.04, SHELL, SHELL),
    ("BENIGN", 0.10, STRAY, STRAY),
    ("DoS Hulk", 0.07, Behaviour((80,), 11, 60, 1900, 2e6, 0.45, LINUX), WEB),
    ("DoS slowloris", 0.02, Behaviour((80,), 9, 25, 2, 9e6, 0.2, LINUX), WEB),
    (
        "PortScan",
        0.065,
        Behaviour(tuple(range(20, 9000, 7)), 2, 1, 5, 50, 0.9, (1024, 29200)),
        STRAY,
    ),
    ("FTP-Patator", 0.02, Behaviour((21,), 22, 12, 22, 4e5, 0.6, LINUX), SHELL),
    ("SSH-Patator", 0.015, Behaviour((22,), 40, 100, 85, 2.5e5, 0.6, LINUX), SHELL),
    ("Web Attack \ufffd Brute Force", 0.012, Behaviour((80,), 20, 420, 330, 3e5, 0.35, LINUX), WEB),
    ("Web Attack \ufffd XSS", 0.005, Behaviour((80,), 16, 560, 600, 4e5, 0.35, LINUX), WEB),
    ("Bot", 0.013, Behaviour((8080,), 8, 50, 35, 1e4, 0.45, (8192,)), WEB),
]


def simulate(folder: Path, seed: int, scale: float) -> None:
    rng = np.random.default_rng(seed)
    tables = []
    for label, share, behaviour, cover in TRAFFIC:
        count = max(round(FLOWS * scale * share), 1)
        disguised = rng.binomial(count, DISGUISED_SHARE)
        cover = replace(cover, ports=behaviour.ports, windows=behaviour.windows)
        for drawn, rows in ((behaviour, count - disguised), (cover, disguised)):
            tables.append(_flows(drawn, rows, rng).with_columns(label=pl.lit(label)))
    flows = pl.concat(tables)
    # Like the real files, these repeat some of their rows.
    order = np.append(np.arange(len(flows)), rng.integers(len(flows), size=len(flows) // 50))
    cells = [pl.col(column_name(name)).cast(pl.String) for name in CICIDS_HEADER.split(",")]
    line = pl.concat_str(
        [cell.str.strip_suffix(".0").replace("inf", "Infinity") for cell in cells], separator=","
    )
    lines = flows[rng.permutation(order)].select(line).to_series()
    write_text(folder / "simulated_flows.csv", "\n".join([CICIDS_HEADER, *lines, ""]))


def _flows(behaviour: Behaviour, count: int, rng: np.random.Generator) -> pl.DataFrame:
    def vary(median: float, between_flows: float, within_a_flow: float) -> np.ndarray:
        of_flow = rng.lognormal(np.log(median), between_flows, (count, 1))
        return np.floor(of_flow * rng.lognormal(0, within_a_flow, (count, MOST_PACKETS)))

    lengths = np.clip(rng.lognormal(np.log(behaviour.packets), 0.45, count), 2, MOST_PACKETS)
    present = np.arange(MOST_PACKETS) < lengths.round()[:, None]
    forward = rng.random(present.shape) > behaviour.answered
    forward[:, 0] = True
    sizes = np.where(forward, vary(behaviour.sent, 0.5, 0.5), vary(behaviour.received, 0.6, 0.5))
    # Two packets in one microsecond make the rates Infinity or NaN, as in the real files.
    gaps = vary(behaviour.gap, 1.5, 1.0) * (rng.random((count, 1)) > 0.004)
    windows = rng.choice(behaviour.windows, count)
    columns = _measure(present, forward, np.minimum(sizes, 2920), gaps.cumsum(axis=1), windows)
    tcp = windows > 0
    answered = columns["total_backward_packets"] > 0
    columns["dst_port"] = rng.choice(behaviour.ports, count)
    columns["init_win_bytes_backward"] = np.where(
        tcp & answered, rng.choice([0, 227, 235, 28960], count), -1
    )
    for flag, share in {"fin": 0.04, "syn": 0.05, "psh": 0.4, "ack": 0.35, "urg": 0.1}.items():
        columns[f"{flag}_flag_count"] = tcp & (rng.random(count) < share)
    columns["fwd_psh_flags"] = columns["syn_flag_count"]
    names = dict.fromkeys(column_name(name) for name in CICIDS_HEADER.split(",")[:-1])
    zeros = np.zeros(count)
    return pl.DataFrame({name: columns.get(name, zeros).astype(float).round(4) for name in names})


def _measure(
    present: np.ndarray,
    forward: np.ndarray,
    sizes: np.ndarray,
    times: np.ndarray,
    windows: np.ndarray,
) -> dict[str, np.ndarray]:
    """The meter's columns, from arrays with a row for each flow and a column for each packet."""
    gaps, counted = _gaps(times, present)
    idle = counted & (gaps > IDLE_MICROSECONDS)
    active = counted & ~idle & idle.any(axis=1, keepdims=True)
    columns = (
        _statistics("flow iat", gaps, counted)
        | _statistics("idle", gaps, idle)
        | _statistics("active", gaps, active)
        | _statistics("packet length", sizes, present)
    )
    duration = _total(gaps, counted)
    header = np.select([windows < 0, windows == LINUX[0]], [8, 32], 20)
    with np.errstate(divide="ignore", invalid="ignore"):
        for side, chosen in (("fwd", present & forward), ("bwd", present & ~forward)):
            columns |= _of_one_direction(side, chosen, sizes, times)
            packets = chosen.sum(axis=1)
            columns[column_name(f"{side} header length")] = packets * header
            rate = np.where(duration > 0, packets / duration * 1e6, 0)
            columns[column_name(f"{side} packets/s")] = rate
        return columns | {
            "flow_duration": duration,
            "flow_bytes_s": _total(sizes, present) / duration * 1e6,
            "flow_packets_s": present.sum(axis=1) / duration * 1e6,
            "packet_length_variance": columns["packet_length_std"] ** 2,
            "average_packet_size": columns["packet_length_mean"],
            "down_up_ratio": columns["total_backward_packets"] // columns["total_fwd_packets"],
            "init_win_bytes_forward": windows,
            "act_data_pkt_fwd": (present & forward & (sizes > 0)).sum(axis=1),
            "min_seg_size_forward": header,
        }


def _of_one_direction(
    side: str, chosen: np.ndarray, sizes: np.ndarray, times: np.ndarray
) -> dict[str, np.ndarray]:
    gaps, counted = _gaps(times, chosen)
    columns = _statistics(f"{side} packet length", sizes, chosen)
    columns |= _statistics(f"{side} iat", gaps, counted)
    packets, size = chosen.sum(axis=1), _total(sizes, chosen)
    totals = {
        f"total {side} packets": packets,
        f"subflow {side} packets": packets,
        f"total length of {side} packets": size,
        f"subflow {side} bytes": size,
        f"{side} iat total": _total(gaps, counted),
        f"avg {side} segment size": columns[f"{side}_packet_length_mean"],
    }
    return columns | {column_name(name): values for name, values in totals.items()}


def _gaps(times: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each packet's time since the last chosen one, and whether it is a gap between two such."""
    latest = np.maximum.accumulate(np.where(chosen, times, -1), axis=1)[:, :-1]
    return times[:, 1:] - latest, chosen[:, 1:] & (latest >= 0)


def _statistics(name: str, values: np.ndarray, chosen: np.ndarray) -> dict[str, np.ndarray]:
    masked = np.ma.masked_array(values, ~chosen)
    return {
        column_name(f"{name} {statistic}"): getattr(masked, statistic)(axis=1).filled(0)
        for statistic in ("min", "max", "mean", "std")
    }


def _total(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.where(chosen, values, 0).sum(axis=1)
