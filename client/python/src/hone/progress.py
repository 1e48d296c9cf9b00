"""A job's progress bar."""

from tqdm.auto import tqdm

from hone.v1.hone_pb2 import TuneProgress


class Bar:
    def __init__(self, shown: bool | None, trials: int | None) -> None:
        """With `shown` None, it shows in a terminal or a notebook."""
        self._trials = trials
        self._bar = tqdm(
            total=1,
            disable=None if shown is None else not shown,
            bar_format="{desc}{percentage:3.0f}% |{bar}| {elapsed}{postfix}",
        )

    def show(self, progress: TuneProgress) -> None:
        done = progress.trials / self._trials if self._trials else 0
        if progress.HasField("remaining_seconds"):
            whole = progress.elapsed_seconds + progress.remaining_seconds
            done = max(done, progress.elapsed_seconds / whole)
        best = f", best {1e6 * progress.best_seconds:,.1f} µs" if progress.best_seconds else ""
        self._bar.n = min(done, 1)
        self._bar.set_postfix_str(f"{progress.trials} trials{best}", refresh=False)
        self._bar.set_description(progress.phase)

    def close(self, finished: bool) -> None:
        if finished:
            self._bar.n = 1
            self._bar.set_description("done", refresh=False)
        self._bar.close()
