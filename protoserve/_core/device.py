"""ONNX Runtime sessions, and the truth about where they run."""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from protoserve._core.arrays import Array
from protoserve._core.precision import has_half_convolutions
from protoserve.errors import ProtoserveError, UsageError, first_line

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def core_count() -> int:
    """The cores that this process may use, within any container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return min(cores, max(quota // period, 1))


@cache
def gpu_count() -> int:
    """Ask the driver. ONNX Runtime lists CUDA as available whether or not there is a GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def _no_cuda(cause: str) -> ProtoserveError:
    return ProtoserveError(
        f"device cuda: {cause}. Use the device cpu or auto, or install an NVIDIA driver and "
        "the `cuda` extra."
    )


def check_device(device: str) -> tuple[str, int]:
    """The kind of device, and the GPU's number."""
    kind, _, index = device.partition(":")
    if kind not in ("auto", "cpu", "cuda") or not (index or "0").isdecimal():
        raise UsageError(f"there is no device {device!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= gpu_count():
        raise _no_cuda(f"found {gpu_count()} NVIDIA GPUs")
    return kind, int(index or 0)


def cuda_options(graph: bytes, gpu: int) -> dict[str, Any]:
    return {
        "device_id": gpu,
        # TF32 rounds every float32 product, and so moves what export checked.
        "use_tf32": int(has_half_convolutions(graph)),
        # A search for the best convolution would run at every new batch size.
        "cudnn_conv_algo_search": "HEURISTIC",
        "arena_extend_strategy": "kSameAsRequested",  # and not twice as much each time
    }


class Session:
    """One graph on one device. `device` is what the session got, not what was asked for."""

    def __init__(
        self,
        graph: bytes,
        device: str = "cpu",
        threads: int | None = None,
        trial: dict[str, Array] | None = None,
    ) -> None:
        """A GPU must get through the feed `trial`: without cuDNN, only the first run fails."""
        import onnxruntime as ort

        if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
            ort.disable_telemetry_events()  # the program may have imported it before us
        kind, self._gpu = check_device(device)
        self._options = ort.SessionOptions()
        self._options.log_severity_level = 4
        self._options.intra_op_num_threads = threads or core_count()
        # Idle threads would spin on the cores that the other stages need.
        self._options.add_session_config_entry("session.force_spinning_stop", "1")
        cause = "ONNX Runtime could not load the CUDA libraries"
        if kind != "cpu" and gpu_count() and _CUDA in ort.get_available_providers():
            cuda = cuda_options(graph, self._gpu)
            try:
                with redirect_stdout(sys.stderr):  # results may be piped
                    ort.set_default_logger_severity(4)
                    ort.preload_dlls()
                    self._open(graph, [(_CUDA, cuda), _CPU])
                if self.device != "cpu":
                    if trial:
                        self.run(self.outputs[:1], trial)
                    return
            except Exception as error:
                cause = first_line(error)
        if kind == "cuda":
            raise _no_cuda(cause)
        self._open(graph, [_CPU])

    def _open(self, graph: bytes, providers: list[Any]) -> None:
        import onnxruntime as ort

        slower = ["SkipLayerNormFusion"] if providers == [_CPU] else []  # than its two parts
        self._session = ort.InferenceSession(
            graph, self._options, providers, enable_fallback=False, disabled_optimizers=slower
        )
        self.device = f"cuda:{self._gpu}" if _CUDA in self._session.get_providers() else "cpu"
        self.inputs: list[str] = [node.name for node in self._session.get_inputs()]
        self.outputs: list[str] = [node.name for node in self._session.get_outputs()]

    def run(self, outputs: Sequence[str], feed: dict[str, Array]) -> list[Array]:
        """Only the named outputs leave the device, so constant tables stay there."""
        if self.device == "cpu":
            return list(self._session.run(outputs, {name: feed[name] for name in self.inputs}))
        return self.run_bound(outputs, feed)

    def run_bound(self, outputs: Sequence[str], feed: dict[str, Array]) -> list[Array]:
        binding = self._session.io_binding()
        for name in self.inputs:
            binding.bind_cpu_input(name, feed[name])
        for name in outputs:
            binding.bind_output(name, self.device.partition(":")[0], self._gpu)
        self._session.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())
