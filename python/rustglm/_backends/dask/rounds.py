"""Several fits that share each trip through the scheduler."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

#: Fits that are under way at once; each has a thread, and a share of every answer.
_MOST_TOGETHER = 64

Ask = Callable[[Any], Any]
_Result = TypeVar("_Result")


def run_together(
    jobs: Sequence[Callable[[Ask], _Result]], answer: Callable[[list[Any]], list[Any]]
) -> list[_Result]:
    """Each job gets a function to ask with. Once all are waiting, this thread answers them at once.

    After an error here, such as Ctrl-C, they get None, which makes them stop.
    """
    if len(jobs) > _MOST_TOGETHER:
        first, rest = jobs[:_MOST_TOGETHER], jobs[_MOST_TOGETHER:]
        return run_together(first, answer) + run_together(rest, answer)
    # Each job sends its number with a request, and at last with its own future.
    messages: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    replies: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs]

    def start(pool: ThreadPoolExecutor, number: int) -> Future[_Result]:
        def ask(request: Any) -> Any:
            messages.put((number, request))
            return replies[number].get()

        future = pool.submit(jobs[number], ask)
        future.add_done_callback(lambda done: messages.put((number, done)))
        return future

    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            futures, live = [start(pool, number) for number in range(len(jobs))], len(jobs)
            while live:
                waiting = dict(sorted(messages.get() for _ in range(live)))
                for number, message in list(waiting.items()):
                    if isinstance(message, Future):
                        waiting.pop(number).result()
                if live := len(waiting):
                    for number, reply in zip(waiting, answer(list(waiting.values())), strict=True):
                        replies[number].put(reply)
        finally:
            for queue in replies:
                queue.put(None)
    return [future.result() for future in futures]
