"""The names in PyTorch's profiles: which are its own, and those that its exporter breaks."""

import json
import re

from phasewatch import words
from phasewatch.model.warnings import CodedWarning, WarningCode

_OWN = re.compile(
    "|".join(
        (
            r"ProfilerStep(?:#\d+|\*)?$|Optimizer\.\w+#",
            r"enumerate\(Data(?:Loader|Pipe)\)#|\w+(?:Iter|Map)DataPipe\b",
            # Distributed training
            r"(?:Distributed|FullySharded)?DataParallel\.|FSDP::|torch\.distributed\.",
            r"(?:nccl|xccl|gloo|mpi|ucc):[a-z_]|(?:rpc_sync|rpc_async|remote)(?:_jit)?#",
            r"PP:\d|(?:Forward|Backward) \d+$",
            r"fused_(?:all_gather_(?:scaled_)?matmul|(?:scaled_)?matmul_reduce_scatter)$",
            # torch.compile
            r"## .* ##$|Torch-Compiled Region|TorchDynamo Cache Lookup|TORCHDYNAMO$",
            r".* \(dynamo_timed\)$|Compiled(?:Function(?:Backward)?|FxGraph)$|Pregraph bytecode",
            r"AOTDispatcher |(?:graph_\w+_)?inductor_wrapper_call$",
        )
    )
)
# The exporter writes an event's keys in this order, which shows where the name ends.
_NAME = re.compile(
    r'(?P<before>"cat":\s*"\w+",\s*"name":\s*)"(?P<name>(?:(?!"(?:cat|ph)":).){0,20000}?)"'
    r'(?=,\s*"pid":)',
    re.DOTALL,
)


def is_own(annotation: str) -> bool:
    """Whether PyTorch records this annotation by itself."""
    return bool(_OWN.match(annotation))


class Unescaped:
    """Mends the names that a trace holds with raw quotes, backslashes or line breaks."""

    def __init__(self) -> None:
        self._names: list[str] = []

    def mend(self, trace: str) -> str:
        return _NAME.sub(self._escaped, trace)

    def _escaped(self, found: re.Match[str]) -> str:
        try:
            json.loads(f'"{found["name"]}"')
        except ValueError:
            self._names.append(found["name"])
            return found["before"] + json.dumps(found["name"])
        return found[0]

    def warnings(self) -> list[CodedWarning]:
        message = (
            f"PyTorch wrote {words.some(self._names)} into the trace unescaped, which is no valid "
            "JSON. The names were mended, and no time is lost. A Python frame's name comes from "
            "with_stack=True, which phasewatch does not need."
        )
        return (
            [CodedWarning(code=WarningCode.UNESCAPED_NAME, message=message)] if self._names else []
        )
