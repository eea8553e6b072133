"""CICIoV2024, in its decimal or hexadecimal edition. It has no times.

ID,DATA_0,DATA_1,DATA_2,DATA_3,DATA_4,DATA_5,DATA_6,DATA_7,label,category,specific_class
513,0,0,0,0,0,0,0,125,ATTACK,SPOOFING,GAS
"""

from roadsentry.domains.can.formats.columns import Table

FORMAT = Table(["data0", "specificclass"], base=10).format("ciciov2024")
