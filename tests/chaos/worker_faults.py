"""What can befall three workers. A fault strikes only workers that are at work."""

import random
import shutil
import signal
import time

from tests.fleet.harness import until

SESSION_SECONDS = 5
_NAMES = "abc"
_ASSIGNED = "partitions taken up"


class WorkerFaults:
    """Runs the workers, as an orchestrator would, and strikes them. Only one thread calls its methods."""

    def __init__(self, fleet, seed):
        self.workers = {}
        self.failed_starts = 0
        self._fleet = fleet
        self._rng = random.Random(seed)

    def start(self, name):
        """Start a worker. Under a name that was used before, it has that transactional id and snapshot."""
        self.workers[name] = self._fleet.start(fleet__instance=name, snapshot__dir=self._fleet.folder / name)

    def wait_ready(self):
        until(lambda: len(self._ready()) == len(self.workers), "all workers to be ready")

    def scale_up(self):
        """Start workers that have no snapshot, until there are three."""
        for name in _NAMES:
            if name not in self.workers:
                shutil.rmtree(self._fleet.folder / name, ignore_errors=True)
                self.start(name)

    def scale_down(self):
        """Stop all workers but one."""
        self.wait_ready()
        for name in self._rng.sample(sorted(self.workers), len(self.workers) - 1):
            self._stop(name)

    def restart_worker(self):
        (name,) = self._at_work(1)
        self._stop(name)
        self.start(name)

    def kill_worker(self):
        (name,) = self._at_work(1)
        self.workers[name].kill()
        self.start(name)

    def kill_all_workers(self):
        self.wait_ready()
        for worker in self.workers.values():
            worker.kill()
        for name in self.workers:
            self.start(name)

    def stall_worker(self):
        """Freeze a worker for less than its session, wherever it is in a batch or a commit."""
        (name,) = self._at_work(1)
        self.workers[name].process.send_signal(signal.SIGSTOP)
        time.sleep(self._rng.uniform(0.5, 2))
        self.workers[name].process.send_signal(signal.SIGCONT)

    def make_zombie(self):
        """Freeze a worker until its session is over and another has its partitions, and then wake it."""
        zombie, heir = (self.workers[name] for name in self._at_work(2))
        assignments = len(heir.events(_ASSIGNED))
        zombie.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + 1)
        until(lambda: len(heir.events(_ASSIGNED)) > assignments, "the takeover")
        time.sleep(self._rng.uniform(0, 2))
        assignments = len(zombie.events(_ASSIGNED))
        zombie.process.send_signal(signal.SIGCONT)
        until(lambda: len(zombie.events(_ASSIGNED)) > assignments, "the zombie's return")

    def _stop(self, name):
        worker = self.workers.pop(name)
        assert worker.stop() == 0, worker.log

    def _ready(self):
        """Name the ready workers. One that found no broker as it started is started again."""
        for name, worker in self.workers.items():
            if worker.process.poll() is not None:
                assert not worker.events("started"), f"a worker exited by itself:\n{worker.log}"
                assert "Traceback" not in worker.log, worker.log
                self.failed_starts += 1
                self.start(name)
        joined = [name for name, worker in self.workers.items() if worker.events(_ASSIGNED)]
        return [name for name in joined if self.workers[name].get("/readyz")[0] == 200]

    def _at_work(self, count):
        """Choose among at least two, so that the fleet goes on while an earlier victim is still starting."""
        names = until(lambda: len(ready := self._ready()) >= 2 and ready, "two ready workers")
        return self._rng.sample(names, count)
