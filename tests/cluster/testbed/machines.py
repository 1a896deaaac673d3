"""What can happen to a node that is a container of the same name, as in the rig and in kind."""

import contextlib
import os
from collections.abc import Iterator

from tests.cluster.testbed.cluster import get, must

ARE_CONTAINERS = os.environ.get("NODES_ARE_CONTAINERS") == "true"
DROP_INCOMING = "PREROUTING --in-interface eth0 --jump DROP"
DROP_OUTGOING = "POSTROUTING --out-interface eth0 --jump DROP"
# The packets of connections that a node itself has opened to other machines.
OWN_CONNECTIONS = "POSTROUTING --out-interface eth0 --protocol tcp --match conntrack --ctdir ORIGINAL"


def address_of(node: str) -> str:
    addresses = get("node", node)["status"]["addresses"]
    return str(next(found["address"] for found in addresses if found["type"] == "InternalIP"))


def iptables_on(node: str) -> tuple[str, ...]:
    """For the node's own address family."""
    program = "ip6tables" if ":" in address_of(node) else "iptables"
    return ("docker", "exec", node, program, "--wait", "--table", "mangle")


@contextlib.contextmanager
def powered_off(*nodes: str) -> Iterator[None]:
    # A killed container would close its connections, which a machine without power does not. The rule dies with it.
    for iptables in [iptables_on(node) for node in nodes]:
        must(*iptables, "--insert", *DROP_OUTGOING.split())
    must("docker", "kill", *nodes)
    try:
        yield
    finally:
        must("docker", "start", *nodes)


@contextlib.contextmanager
def packet_rules(node: str, *rules: str) -> Iterator[None]:
    """Of the rules that match, the last decides."""
    iptables = iptables_on(node)
    with contextlib.ExitStack() as undo:
        for rule in rules:
            must(*iptables, "--insert", *rule.split())
            undo.callback(must, *iptables, "--delete", *rule.split())
        yield


def cut_off(node: str) -> contextlib.AbstractContextManager[None]:
    """Packets are dropped without a word, so every connection hangs."""
    return packet_rules(node, DROP_INCOMING, DROP_OUTGOING)


def reaching_only(node: str, *destinations: str) -> contextlib.AbstractContextManager[None]:
    """A firewall. Each destination is an option of iptables, such as `--dport 443`."""
    exceptions = [f"{OWN_CONNECTIONS} {destination} --jump ACCEPT" for destination in destinations]
    return packet_rules(node, f"{OWN_CONNECTIONS} --jump DROP", *exceptions)
