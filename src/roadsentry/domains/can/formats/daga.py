"""DAGA's traces of a Volvo V40. The length is in bits, and the class is in the file's name.

timestamp,CAN_ID,DLC,PAYLOAD_HEX,PAYLOAD_BIN,ANOMALY
9e-06,1D0,16,0061,0000000001100001,False
"""

from roadsentry.domains.can.formats.columns import Table

FORMAT = Table(["canid", "payloadhex"], length_unit=8).format("daga")
