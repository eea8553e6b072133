"""The IP packet inside a frame of any link.

NFStream's own decoder makes no flows of frames with an 802.1ad tag or of Linux's second cooked
header, and does not say which kinds of packet it ignores.
"""

from roadsentry.reading.packets import COOKED

ETHERNET = 1  # pcap's link type
IPV4, IPV6 = b"\x08\0", b"\x86\xdd"
HEADER_BYTES = 128  # the longest headers of IPv4 and TCP fit

_VLAN, _MPLS, _PPPOE = b"\x81\0", b"\x88\x47", b"\x88\x64"
_VLAN_TAGS = (_VLAN, b"\x88\xa8", b"\x91\0")
_PPP_IP_PROTOCOLS = (b"\0\x21", b"\0\x57")
_ETHER_TYPE_OF_VERSION = {4: IPV4, 6: IPV6}
# Where each link type has its EtherType, and where its payload starts.
_TYPED_LINKS = {ETHERNET: (12, 14), **COOKED}
# BSD's loopback and raw IP have no EtherType, so these give only the start.
_BARE_LINKS = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
_LONGEST_LLC = 1500  # up to here, the EtherType's field holds a length
_PROTOCOL_NAMES = {
    0x0806: "ARP", 0x88CC: "LLDP", 0x88F7: "PTP", 0x888E: "EAPOL", 0x88E5: "MACsec",
    0x88E1: "HomePlug", 0x22F0: "AVTP", 0x8947: "GeoNetworking", 0x88DC: "WSMP",
    0x8892: "PROFINET", 0x88A4: "EtherCAT", 0x88B8: "GOOSE", 0x0C: "CAN", 0x0D: "CAN",
}  # fmt: skip


class NoFlow(Exception):
    """A packet can make no flow. The message is its kind, as a warning counts it."""


def ip_packet(link: int, frame: bytes) -> tuple[bytes, bytes, bytes]:
    """The EtherType behind the innermost VLAN tag, the IP packet, and its addresses and ports."""
    if link == ETHERNET and frame[12:14] == IPV4:
        ether_type, packet = IPV4, frame[14 : 14 + HEADER_BYTES]
    else:
        ether_type, packet = _unwrap(link, frame)
    if len(packet) < 20:
        raise NoFlow("too short")
    if packet[0] >> 4 == 6:
        # NFStream drops an IPv6 packet that the snapshot length has cut, so it is padded again.
        payload_length = packet[4] << 8 | packet[5]
        return ether_type, packet.ljust(40 + payload_length, b"\0"), packet[8:44]
    if packet[6] & 0x1F or packet[7]:  # the fragment's offset
        raise NoFlow("later fragments")
    return ether_type, packet, packet[12:24]


def _unwrap(link: int, frame: bytes) -> tuple[bytes, bytes]:
    """Where a header does not tell the versions of IP apart, IPV4 stands for both until the end."""
    if link in _BARE_LINKS:
        ether_type, start = IPV4, _BARE_LINKS[link]
    elif link in _TYPED_LINKS:
        place, start = _TYPED_LINKS[link]
        ether_type = frame[place : place + 2]
    else:
        raise NoFlow(f"link type {link}")
    tag = b""
    while ether_type in _VLAN_TAGS:
        tag = _VLAN + frame[start : start + 2]
        ether_type, start = frame[start + 2 : start + 4], start + 4
    while ether_type == _MPLS and len(frame) > start + 4:
        is_last_label = frame[start + 2] & 1
        ether_type, start = IPV4 if is_last_label else _MPLS, start + 4
    if ether_type == _PPPOE and frame[start + 6 : start + 8] in _PPP_IP_PROTOCOLS:
        ether_type, start = IPV4, start + 8
    if len(frame) <= start:
        raise NoFlow("too short")
    if ether_type not in (IPV4, IPV6):
        raise NoFlow(_protocol_name(int.from_bytes(ether_type)))
    version = frame[start] >> 4
    if version not in _ETHER_TYPE_OF_VERSION:
        raise NoFlow("malformed")
    return tag + _ETHER_TYPE_OF_VERSION[version], frame[start:]


def _protocol_name(ether_type: int) -> str:
    if ether_type in _PROTOCOL_NAMES:
        return _PROTOCOL_NAMES[ether_type]
    return f"type 0x{ether_type:04X}" if ether_type > _LONGEST_LLC else "LLC"
