"""Tells when the other end of a loopback connection has read all that was sent to it."""

import fcntl
import socket
import struct

from host import wait_for

SIOCOUTQNSD = 0x894B
NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
ANY_STATE = NO_COOKIE = 0xFFFFFFFF
RECEIVE_QUEUE_OFFSET = 72


def unsent_bytes(sock):
    return struct.unpack("i", fcntl.ioctl(sock, SIOCOUTQNSD, bytes(4)))[0]


def unread_by_peer(sock):
    """Asks about one socket, since /proc/net/tcp takes milliseconds to list them all."""
    (peer, peer_port), (own, own_port) = sock.getpeername(), sock.getsockname()
    ends = struct.pack("!HH16s16s", peer_port, own_port, *map(socket.inet_aton, (peer, own)))
    kind = struct.pack("BBxxI", socket.AF_INET, socket.IPPROTO_TCP, ANY_STATE)
    query = kind + ends + struct.pack("III", 0, NO_COOKIE, NO_COOKIE)
    header = struct.pack("IHHII", 16 + len(query), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + query)
        reply = kernel.recv(4096)
    assert reply[4:6] == header[4:6], "the peer has closed, or the kernel lacks tcp_diag"
    return struct.unpack_from("I", reply, RECEIVE_QUEUE_OFFSET)[0]


def wait_until_read(sock):
    wait_for(lambda: not unsent_bytes(sock) and not unread_by_peer(sock), "the peer to read")
