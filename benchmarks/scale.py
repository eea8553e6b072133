"""`roadsentry train` with default settings on inputs the size of the full public data sets."""

import roadsentry
from benchmarks.inputs import repeated_pool, simulated, train
from benchmarks.measure import header, row

if __name__ == "__main__":
    header("Data", "Records", "Time", "Memory")
    for name, files in (("many-frames", simulated("can", 265)), ("many-flows", repeated_pool(56))):
        _, trained = train(name, files)
        took = f"{trained['seconds'] / 60:.1f} min", f"{trained['megabytes'] / 1000:.1f} GB"
        row(name, f"{roadsentry.inspect(files)['records']:,}", *took)
