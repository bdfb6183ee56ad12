"""A recorded step as a CUDA graph, which one launch replays."""

from typing import Any

import torch

from moebench.engines.torch.recording import Recording, replay
from moebench.engines.torch.stand_ins import Unfit


class GraphSteps:
    def __init__(self, recording: Recording) -> None:
        if recording.draws:
            raise Unfit("it draws at random")
        # A capture that fails may leave CUDA unusable, so none is tried that is known to fail.
        if any("linalg" in name and "vector_norm" not in name for name, *_ in recording.program):
            raise Unfit("torch.linalg may wait for the host")
        self.arguments, self.graph = recording.arguments, torch.cuda.CUDAGraph()
        # Streams come from pools. This one is not that of a Triton engine, which may be waiting.
        side_stream = torch.cuda.Stream(priority=-1)
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):  # libraries prepare for a stream as they first use it
            replay(recording.program, *self.arguments)
        torch.cuda.current_stream().wait_stream(side_stream)
        recording.undo()
        options: dict[str, Any] = {"stream": side_stream, "capture_error_mode": "thread_local"}
        try:
            # A capture that fails would not hand the stream back itself.
            with torch.cuda.stream(side_stream), torch.cuda.graph(self.graph, **options):
                replay(recording.program, *self.arguments)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise Unfit(f"CUDA refuses it ({str(error).splitlines()[0]})") from error

    def __call__(self, count: int) -> None:
        for _ in range(count):
            self.graph.replay()
