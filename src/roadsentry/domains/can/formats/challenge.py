"""HCRL's Car Hacking: Attack & Defense Challenge 2020. `SubClass` names the attack.

Timestamp,Arbitration_ID,DLC,Data,Class,SubClass
1597759320.125,366,3,31 EA 0A,Attack,Replay
"""

from roadsentry.domains.can.formats.columns import Table

FORMAT = Table(["arbitrationid", "dlc", "data", "class"]).format("hcrl-challenge")
