"""The gate's processes are killed and stopped at random moments, under load.

`make survival` deals 200 blows in each mode. CALLGATE_BLOWS and CALLGATE_SEED choose others.
"""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from calls import good, wrong_type
from failure_rig import WAKER, Node, gaps, other_build, signal_all
from host import CALLGATE, PATIENCE_S, is_stopped, scaled, wait_for
from http_rig import GO, HttpServer
from http_sessions import Streamable
from rig import NATIVE, STRICT_GO

pytestmark = pytest.mark.gate

BLOWS = int(os.environ.get("CALLGATE_BLOWS", scaled(14, guest=7)))
SEED = int(os.environ.get("CALLGATE_SEED", 1))


class Load:
    """Each client sends a bad call and a good one, again and again."""

    def __init__(self, rig):
        self.rig = rig
        self.done = threading.Event()
        self.servers = []
        self.http_calls = []
        self.turned_away = []

    def pair(self, server):
        server.post(wrong_type(), good())
        server.answer(server.calls[-1].id)

    def steady(self, program):
        server = self.rig.server([program])
        self.servers.append(server)
        while not self.done.is_set():
            self.pair(server)
        server.hang_up()

    def churn(self):
        """Each new server makes a first contact."""
        while not self.done.wait(0.05):
            server = self.rig.server([NATIVE], waiting=[wrong_type()])
            self.servers.append(server)
            self.pair(server)
            server.hang_up()

    def over_http(self, server, session):
        while not self.done.is_set():
            with closing(server.connect()) as connection:
                for call in wrong_type(), good():
                    response = connection.exchange(session.request(call.message))
                    # Under `closed`, a new engine ends a connection that it meets in mid-request.
                    if response.status == 400 and not response.text:
                        self.turned_away.append(call)
                        break
                    self.http_calls.append(call)
                    session.answer(response, call.id)
            self.done.wait(0.002)


def blows(node, dice):
    """Each is dealt once before any is dealt again."""
    builds = [CALLGATE, other_build(node.rig)]

    def restart(blow):
        node.end(blow)
        time.sleep(dice.uniform(0, 0.05))
        node.start(builds[0])

    def upgrade():
        builds.reverse()
        restart("terminate")

    def stop(pids):
        signal_all(pids, signal.SIGSTOP)
        time.sleep(dice.uniform(0, 0.1))
        signal_all(pids, signal.SIGCONT)

    def kill_both():
        signal_all(node.engines(), signal.SIGKILL)
        restart("kill-supervisor")

    kinds = [
        lambda: signal_all(node.engines(), signal.SIGKILL),
        lambda: restart("kill-supervisor"),
        kill_both,
        lambda: stop(node.engines()),
        lambda: stop([node.supervisor.pid]),
        lambda: stop([node.supervisor.pid, *node.engines()]),
        upgrade,
    ]
    while True:
        yield from dice.sample(kinds, len(kinds))


@pytest.mark.parametrize("on_failure", ["open", "closed"])
def test_blows_at_random_moments(rig, on_failure):
    node = Node(rig, on_failure=on_failure, max_hold="60s")
    rig.torn_lines_allowed = BLOWS
    web = HttpServer(rig, GO, run=None)
    session = Streamable(web).handshake(web.connect())
    load, dice = Load(rig), random.Random(SEED)
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(load.steady, program) for program in (NATIVE, STRICT_GO)]
        clients += [pool.submit(load.churn), pool.submit(load.over_http, web, session)]
        try:
            for _, blow in zip(range(BLOWS), blows(node, dice), strict=False):
                time.sleep(dice.uniform(0, 0.15))
                blow()
                assert not any(client.done() and client.result() is None for client in clients)
        finally:
            load.done.set()
        for client in clients:
            client.result()

    assert [server.process.wait(PATIENCE_S) for server in load.servers] == [0] * len(load.servers)
    assert web.process.poll() is None
    wait_for(lambda: not any(map(is_stopped, rig.pids())), "no process to be stopped")
    wait_for(lambda: len(rig.pids(WAKER)) == 1, "the earlier wakers to end")

    calls = [*load.http_calls, *(call for server in load.servers for call in server.calls)]
    ran = [*web.effects(), *(tag for server in load.servers for tag in server.effects().elements())]
    bad = {call.tag for call in calls if call.rule}
    assert sorted(set(ran) - bad) == sorted(call.tag for call in calls if not call.rule)
    assert len(ran) == len(set(ran))
    unjudged = len(bad.intersection(ran))
    restarts = node.starts - 1
    wait_for(lambda: len(gaps(rig, "agent.down")) >= restarts // 2, "the gaps to be recorded")
    unanswered = sum(
        call.id not in server.answers for server in load.servers for call in server.calls
    )
    print(f"{BLOWS} blows, {len(calls)} calls: {unjudged} bad ones ran, {unanswered} unanswered")
    print(f"{len(load.turned_away)} of {len(load.http_calls)} over HTTP were turned away")
    assert (unjudged == 0) is (on_failure == "closed")
    assert len(load.turned_away) <= (BLOWS if on_failure == "closed" else 0)
    assert unanswered <= restarts * 3
