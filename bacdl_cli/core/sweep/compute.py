"""Where a sweep's work is done: in this process, in ``--jobs`` processes, or on a Dask cluster."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bacdl_cli.core.sweep.inputs import Source
from bacdl_cli.core.sweep.outline import Outline
from bacdl_cli.core.sweep.plan import Plan
from bacdl_cli.core.sweep.tasks import Result, Task
from bacdl_cli.core.sweep.worker import Bench
from bacdl_cli.core.utils.daskclient import connect
from bacdl_cli.core.utils.progress import Progress

if TYPE_CHECKING:
    from bacdl_cli.core.sweep.remote import Remote


@dataclass(frozen=True)
class Compute:
    """What the user asked for."""

    cores: int
    jobs: int = 1
    """Processes that share the cores."""
    scheduler: str | None = None

    @contextmanager
    def workers(self, progress: Progress) -> Iterator["Workers"]:
        """The workers, for as long as the sweep lasts."""
        bench = Bench()
        with ExitStack() as stack:
            cluster = None
            if address := self.scheduler:
                from bacdl_cli.core.sweep.remote import Remote

                cluster = Remote(stack.enter_context(connect(address, progress)), bench)
            yield Workers(self, bench, cluster)


@dataclass(frozen=True)
class Workers:
    """Those who read the data and do the runs."""

    compute: Compute
    bench: Bench
    cluster: "Remote | None"

    def outline(self, source: Source, plan: Plan) -> Outline:
        """Read a data set and check the plan against it."""
        return (self.cluster or self.bench).outline(source, plan, self.compute.cores)

    def perform(self, tasks: Sequence[Task], scratch: Path) -> Generator[Result, None, None]:
        """Each run's result as it ends. Closing the generator stops the work."""
        if self.cluster:
            return self.cluster.perform(tasks)
        if (count := min(self.compute.jobs, sum(len(task.runs) for task in tasks))) > 1:
            from bacdl_cli.core.sweep.jobs import Jobs

            return Jobs(count, self.compute.cores, scratch.resolve()).perform(tasks, self.bench)
        return (result for task in tasks for result in self.bench.perform(task, self.compute.cores))
