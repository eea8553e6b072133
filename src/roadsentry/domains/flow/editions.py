"""The public tables that are known by their columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from roadsentry.reading.columns import plain_name

# As CICIDS2017's MachineLearningCVE files have it, stray spaces and the repeated column included.
CICIDS_HEADER = (
    " Destination Port, Flow Duration, Total Fwd Packets, Total Backward Packets,"
    "Total Length of Fwd Packets, Total Length of Bwd Packets, Fwd Packet Length Max,"
    " Fwd Packet Length Min, Fwd Packet Length Mean, Fwd Packet Length Std,Bwd Packet Length Max,"
    " Bwd Packet Length Min, Bwd Packet Length Mean, Bwd Packet Length Std,Flow Bytes/s,"
    " Flow Packets/s, Flow IAT Mean, Flow IAT Std, Flow IAT Max, Flow IAT Min,Fwd IAT Total,"
    " Fwd IAT Mean, Fwd IAT Std, Fwd IAT Max, Fwd IAT Min,Bwd IAT Total, Bwd IAT Mean,"
    " Bwd IAT Std, Bwd IAT Max, Bwd IAT Min,Fwd PSH Flags, Bwd PSH Flags, Fwd URG Flags,"
    " Bwd URG Flags, Fwd Header Length, Bwd Header Length,Fwd Packets/s, Bwd Packets/s,"
    " Min Packet Length, Max Packet Length, Packet Length Mean, Packet Length Std,"
    " Packet Length Variance,FIN Flag Count, SYN Flag Count, RST Flag Count, PSH Flag Count,"
    " ACK Flag Count, URG Flag Count, CWE Flag Count, ECE Flag Count, Down/Up Ratio,"
    " Average Packet Size, Avg Fwd Segment Size, Avg Bwd Segment Size, Fwd Header Length,"
    "Fwd Avg Bytes/Bulk, Fwd Avg Packets/Bulk, Fwd Avg Bulk Rate, Bwd Avg Bytes/Bulk,"
    " Bwd Avg Packets/Bulk,Bwd Avg Bulk Rate,Subflow Fwd Packets, Subflow Fwd Bytes,"
    " Subflow Bwd Packets, Subflow Bwd Bytes,Init_Win_bytes_forward, Init_Win_bytes_backward,"
    " act_data_pkt_fwd, min_seg_size_forward,Active Mean, Active Std, Active Max, Active Min,"
    "Idle Mean, Idle Std, Idle Max, Idle Min, Label"
)

NSL_KDD_HEADER = (
    "duration,protocol_type,service,flag,src_bytes,dst_bytes,land,wrong_fragment,urgent,hot,"
    "num_failed_logins,logged_in,num_compromised,root_shell,su_attempted,num_root,"
    "num_file_creations,num_shells,num_access_files,num_outbound_cmds,is_host_login,"
    "is_guest_login,count,srv_count,serror_rate,srv_serror_rate,rerror_rate,srv_rerror_rate,"
    "same_srv_rate,diff_srv_rate,srv_diff_host_rate,dst_host_count,dst_host_srv_count,"
    "dst_host_same_srv_rate,dst_host_diff_srv_rate,dst_host_same_src_port_rate,"
    "dst_host_srv_diff_host_rate,dst_host_serror_rate,dst_host_srv_serror_rate,"
    "dst_host_rerror_rate,dst_host_srv_rerror_rate,label,difficulty"
)

# The four large files of UNSW-NB15 have no header. Its list of features gives these names.
UNSW_HEADER = (
    "srcip,sport,dstip,dsport,proto,state,dur,sbytes,dbytes,sttl,dttl,sloss,dloss,service,sload,"
    "dload,spkts,dpkts,swin,dwin,stcpb,dtcpb,smeansz,dmeansz,trans_depth,res_bdy_len,sjit,djit,"
    "stime,ltime,sintpkt,dintpkt,tcprtt,synack,ackdat,is_sm_ips_ports,ct_state_ttl,"
    "ct_flw_http_mthd,is_ftp_login,ct_ftp_cmd,ct_srv_src,ct_srv_dst,ct_dst_ltm,ct_src_ltm,"
    "ct_src_dport_ltm,ct_dst_sport_ltm,ct_dst_src_ltm,attack_cat,label"
)

# The features of ToN-IoT that Zeek's conn.log also has.
CONN_TEXTS = ("proto", "service", "conn_state")
CONN_NUMBERS = (
    "dst_port", "duration", "src_bytes", "dst_bytes", "missed_bytes",
    "src_pkts", "src_ip_bytes", "dst_pkts", "dst_ip_bytes",
)  # fmt: skip


@dataclass(frozen=True)
class Edition:
    """A table is of an edition if it has most of the columns of its `signature`.

    The types of the columns that are neither `numbers` nor `texts` are inferred.
    """

    name: str
    signature: Collection[str] = ()
    numbers: Collection[str] = ()
    texts: Collection[str] = ()
    label: str | None = None  # the column to use where the table has two labels
    identifiers: Collection[str] = ()
    day_first: bool | None = None  # whether its dates start with the day, if a file does not show
    headers: Sequence[Sequence[str]] = ()  # for a file without one, the usual one first
    shape: str = ""  # of such a file's first row, with n for each number and w for each word

    def matches(self, names: Collection[str]) -> bool:
        return sum(column in names for column in self.signature) > len(self.signature) / 2


_NSL_KDD = NSL_KDD_HEADER.split(",")[:41]
_CICIDS = ["dst_port", *map(plain_name, CICIDS_HEADER.split(",")[1:-1])]

_METER = ["flow_id", "src_ip", "src_port", "dst_ip", "dst_port", "protocol", "timestamp"]
_METER += [*_CICIDS[1:], "label"]
_UNSW = UNSW_HEADER.split(",")

CICIDS = Edition(
    "cicids2017",
    signature=_CICIDS,
    numbers=_CICIDS,
    day_first=True,
    headers=[[*dict.fromkeys(_METER)], _METER],
    shape="w[nw]n[nw]nnwnnn",
)
NSL_KDD = Edition(
    "nsl-kdd",
    signature=_NSL_KDD,
    numbers=[_NSL_KDD[0], *_NSL_KDD[4:]],
    texts=_NSL_KDD[1:4],
    identifiers=["level", "score", "last_flag", "success_pred"],  # copies' names for the difficulty
    # The attack's name and the difficulty may each be absent.
    headers=[NSL_KDD_HEADER.split(",")[:width] for width in (43, 42, 41)],
    shape="nww(n*w){0,5}n*$",
)
_TON_NUMBERS = (
    "dns_qclass", "dns_qtype", "dns_rcode", "http_status_code",
    "http_request_body_len", "http_response_body_len",
)  # fmt: skip
_TON_TEXTS = (
    "dns_query", "dns_aa", "dns_rd", "dns_ra", "dns_rejected", "ssl_version", "ssl_cipher",
    "ssl_resumed", "ssl_established", "ssl_subject", "ssl_issuer", "http_trans_depth",
    "http_method", "http_uri", "http_version", "http_user_agent", "http_orig_mime_types",
    "http_resp_mime_types", "weird_name", "weird_addl", "weird_notice",
)  # fmt: skip
TON_IOT = Edition(
    "ton-iot",
    signature=(*CONN_NUMBERS, *CONN_TEXTS, *_TON_NUMBERS, *_TON_TEXTS),
    numbers=(*CONN_NUMBERS, *_TON_NUMBERS),
    texts=(*CONN_TEXTS, *_TON_TEXTS),
    label="type",
)
ZEEK = Edition(
    "zeek",
    signature=("conn_state", "missed_bytes", "src_ip_bytes"),
    numbers=CONN_NUMBERS,
    texts=(*CONN_TEXTS, "history", "local_orig", "local_resp"),
    label="type",
    identifiers=["tunnel_parents"],
)
UNSW = Edition(
    "unsw-nb15",
    signature=_UNSW[6:47],
    numbers=[_UNSW[3], *_UNSW[6:13], *_UNSW[14:47]],
    texts=("proto", "state", "service"),
    headers=[_UNSW],
    shape="[nw]{5}wn{7}wn{20}",
)
ARGUS = Edition("argus", signature=("totpkts", "totbytes", "srcbytes", "stos", "dtos"))
_COUNTS = ("pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient")
SURICATA = Edition("suricata", signature=_COUNTS, numbers=("dst_port", *_COUNTS, "age"))
TABLE = Edition("table")
EDITIONS = (CICIDS, NSL_KDD, TON_IOT, ZEEK, UNSW, ARGUS, SURICATA)


def find_edition(names: Collection[str]) -> Edition:
    return next((edition for edition in EDITIONS if edition.matches(names)), TABLE)
