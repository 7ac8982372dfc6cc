"""Real workers that crash, freeze, lose their sends and read in fits, all from one seed."""

from collections import Counter, deque
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from types import SimpleNamespace

from streamclf.errors import RetriableError
from streamclf.monitoring import catalogue
from streamclf.runtime import Runtime
from streamclf.settings.load import load_settings
from streamclf.transport.batches import RecordBatch
from streamclf.transport.memory import MemoryTransport
from streamclf.transport.memory.clients import MemoryConsumer
from streamclf.worker.service import Service
from tests.worker.in_memory import at_once

STEPS = ["flush", "flushed", "commit", "offsets-sent", "committed"]
FAULTS = ["crash", "refuse", "lose-sends", "freeze", "go-offline"]


class Killed(BaseException):
    """Passes every `except` of the product, as `kill -9` does."""


class InProcess:
    """Makes a call where a worker would start a child process."""

    def __init__(self, _size_setting):
        pass

    def run(self, function, *arguments):
        return resolve_name(function)(*arguments)

    def kill(self):
        pass


class LateScorer:
    """Stands in for the scoring thread. It scores a batch at once, or only when the result is asked for."""

    def __init__(self, rng, _):
        self._rng = rng

    def submit(self, call, *arguments):
        if self._rng.random() < 0.5:
            return at_once(lambda: call(*arguments))
        return SimpleNamespace(result=cache(lambda: call(*arguments)))

    def shutdown(self, wait):
        pass


class _FitfulConsumer(MemoryConsumer):
    def __init__(self, pod, link):
        super().__init__(link)
        self._pod = pod

    def poll(self, limit, timeout):
        if self._pod.fitful:
            limit = min(limit, self._pod.rng.choice([0, 0, 1, 2, limit]))
        return super().poll(limit, 0) if limit else RecordBatch([])


class _Transport(MemoryTransport):
    """Never waits, since real time would make two runs differ."""

    def __init__(self, pod, cluster):
        super().__init__(cluster=cluster)
        self._pod = pod

    def fetcher(self):
        fetcher = super().fetcher()
        fetch = fetcher.fetch
        fetcher.fetch = lambda wanted, _, *limit: fetch(wanted, 0, *limit)
        return fetcher

    def _consumer(self, access):
        return _FitfulConsumer(self._pod, self.link)


class Pod:
    def __init__(self, world, name):
        self.name, self.rng = name, world.rng
        self.frozen = self.fitful = self.slow_jobs = self.jobs_held = False
        self._world = world
        self._chores = deque()
        self._trap = None
        transport = _Transport(self, world.transport.cluster)
        self.link = transport.link
        self.link.on_step = self._on_step
        flags = world.flags | {"fleet.instance": name, "snapshot.dir": world.folder / name}
        self.service = Service(
            load_settings(flags=flags), transport, Runtime(lambda: world.now, self._spawn, world.sleep)
        )

    @property
    def replica(self):
        return self.service.follower.replica

    @property
    def outcomes(self):
        return Counter(self.service.metrics.counts(catalogue.FEEDBACK))

    def step(self):
        if self.frozen:
            return
        with suppress(Killed):
            while self._chores and not self.jobs_held and (not self.slow_jobs or self.rng.random() < 0.2):
                self._chores.popleft()()
            self.service.step(0)

    def run_jobs(self):
        while self._chores:
            self._chores.popleft()()

    def stop(self):
        with suppress(Killed):
            self.service.drain()
            self.service.close()
            self._world.bury(self)

    def crash(self):
        self.link.crash()
        self._world.bury(self)

    def arm(self, fault, step, passes=0):
        """Bring about the fault at this step of a flush or commit, once it has gone well `passes` times."""
        self._trap = [fault, step, passes]

    def heal(self):
        self.frozen = self.fitful = self.slow_jobs = self.link.offline = self.link.hold_sends = False
        self._trap, self.jobs_held = None, False

    def _spawn(self, job):
        """A slow job begins late, and its result is stale by the time that it is seen."""
        if not (self.slow_jobs or self.jobs_held):
            return at_once(job)
        future = Future()

        def finish(done):
            if done.exception():
                future.set_exception(done.exception())
            else:
                future.set_result(done.result())

        def begin():
            done = at_once(job)
            self._chores.append(lambda: finish(done))

        self._chores.append(begin)
        return future

    def _on_step(self, step):
        if self._trap is None or self._trap[1] != step:
            return
        self._trap[2] -= 1
        if self._trap[2] >= 0:
            return
        fault, self._trap = self._trap[0], None
        if fault == "crash":
            self.crash()
            raise Killed
        if fault == "refuse":
            raise RetriableError("the answer was lost")
        if fault == "lose-sends":
            self.link.lose_sends()
        elif fault == "go-offline":
            self.link.offline = True
        else:
            # The others take over, and then it goes on with its commit as a zombie.
            self.frozen = True
            self.link.expire_sessions()
            self._world.run(self.rng.choice([1, 4, 12]))
            self.frozen = False
