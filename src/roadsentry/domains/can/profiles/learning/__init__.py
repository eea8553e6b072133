"""How a vehicle's profile is learned from normal frames, which may have holes anywhere.

`vehicle.py` lists the steps.
"""
