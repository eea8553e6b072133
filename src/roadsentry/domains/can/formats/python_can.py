"""python-can's own CSV. Its data is in base 64; the same columns in hex are a plain table.

timestamp,arbitration_id,extended,remote,error,dlc,data
1483389946.197,0x1a0,0,0,0,2,CQg=
"""

from roadsentry.domains.can.formats.columns import Table

FORMAT = Table(["arbitrationid", "data"], base64=True).format("python-can-csv")
