"""A program that runs NFStream: pcap on standard input, a line of CSV for each flow on output.

It has a process of its own, since NFStream forks, pins its caller to a core and imports pandas.
The arguments are the idle and the active time-out, and the attributes to write.
"""

import multiprocessing
import os
import signal
import sys
import time
from operator import attrgetter
from threading import Thread


def main(idle: str, active: str, *attributes: str) -> None:
    from nfstream import NFStreamer

    # NFStream prints its warnings, which must go to standard error and not among the flows.
    out = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    Thread(target=_end_with_the_meter, daemon=True).start()
    line = ",".join(["%s"] * len(attributes)) + "\n"
    values = attrgetter(*attributes)
    # To libpcap, "-" is standard input. The working folder has a file of that name, so NFStream
    # takes it for a file, and never looks for an interface.
    for flow in NFStreamer(
        "-",
        decode_tunnels=False,
        idle_timeout=int(idle),
        active_timeout=int(active),
        accounting_mode=1,  # sizes are of the IP packet, whatever link carried it
        n_dissections=0,
        statistical_analysis=True,
        n_meters=1,  # so that flows come in one order
    ):
        out.write(line % values(flow))


def _end_with_the_meter() -> None:
    """NFStream would wait for ever on a child of its own that has crashed."""
    while not (children := multiprocessing.active_children()):
        time.sleep(0.01)
    children[0].join()
    if children[0].exitcode:
        print(f"it ended with code {children[0].exitcode}", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
