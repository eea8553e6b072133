"""SavvyCAN's own CSV (GVRET). Times are microseconds, and bytes may be padded past the length.

Time Stamp,ID,Extended,Dir,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8
166064000,0000021A,false,Rx,0,3,FE,36,12,00,00,00,00,00,
"""

from roadsentry.domains.can.formats.columns import Table

FORMAT = Table(["timestamp", "extended", "d1"], whole_time_power=-6).format("savvycan")
