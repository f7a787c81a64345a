"""The shapes of what the launcher and the workers read and write. They mirror `src/workers/protocol.ts`.

Import this module only under `TYPE_CHECKING`: no session needs `typing` to run.
"""

from __future__ import annotations

from typing import Literal, TypedDict, Union

# A worker's descriptors for requests, replies and receipts.
Channel = tuple[int, int, int]
SuspectedLimit = Literal["memory", "disk", "device_full", "processes"]
FailureKind = Literal["abandoned", "no_fork", "crashed", "disk_full", "unreadable", "failed"]


class WorkerStart(TypedDict, total=False):
    """One of `module` and `command` is set. `descriptors.ts` explains the fields."""

    module: str
    startsFresh: bool
    programs: dict[str, list[str]]
    command: list[str]
    reservedBytes: int
    interruptedBy: Literal["launcher", "worker"]


class Config(TypedDict):
    """The launcher's first line."""

    workdir: str
    project: str | None
    rlimits: dict[str, int]
    memoryBytes: int | None
    workers: dict[str, WorkerStart]
    homeLinks: dict[str, str]
    ownVariables: list[str]  # In the environment for the launcher's interpreter, and not for code's programs.
    mark: int | None


class Numbered(TypedDict):
    id: int


class RunOptions(Numbered, total=False):
    stdin: str
    memoryBytes: int


class ViewLinks(TypedDict):
    writable: list[str]


class CellRequest(RunOptions):
    op: Literal["run"]
    language: str
    code: str
    cell: int
    isLast: bool
    canInstall: bool
    viewLinks: ViewLinks | None


class CompileStep(RunOptions, total=False):
    compile: list[str]


class ProgramRequest(CompileStep):
    op: Literal["runProgram"]
    files: dict[str, str]
    run: list[str]


class DescribeOptions(TypedDict, total=False):
    rowsOf: str


class DescribeRequest(Numbered, DescribeOptions):
    op: Literal["describe"]


class ImportedRequest(Numbered):
    op: Literal["imported"]
    modules: list[str]


class TransferRequest(Numbered):
    file: str
    skip: dict[str, str]
    stallSeconds: float


class LoadRequest(TransferRequest):
    op: Literal["load"]


class SaveRequest(TransferRequest):
    op: Literal["save"]
    earlier: str
    mostBytes: int
    inChild: bool
    thorough: bool


class Notice(TypedDict):
    op: Literal["interrupt", "insist", "nothing"]


class GrantNotice(TypedDict):
    op: Literal["grant"]
    variables: dict[str, str]
    hasNewMounts: bool


class Picture(TypedDict):
    mimeType: str
    data: str


class Forms(TypedDict):
    output: Literal["display", "result"]
    data: dict[str, str]


class DisplayOutput(Forms, total=False):
    metadata: str
    text: str
    picture: Picture
    displayId: str
    isUpdate: bool


class ErrorOutput(TypedDict):
    output: Literal["error"]
    name: str
    message: str
    traceback: str


class Exit(TypedDict):
    exitCode: int


class RunEffects(TypedDict, total=False):
    reads: list[str]
    binds: list[str]
    refers: list[str]
    changes: list[str]
    opens: list[str]
    writes: list[str]


class RunReply(Exit, total=False):
    effects: RunEffects
    limit: SuspectedLimit | None
    isCompileError: bool
    staleModules: list[str]
    unreached: str | None


class NameAndType(TypedDict):
    name: str
    type: str


class Variable(NameAndType, total=False):
    size: int
    shape: list[int]
    bytes: int
    value: str
    dtype: str
    columns: list[str]


class DescribeReply(TypedDict, total=False):
    """Empty when the variables could not be listed."""

    variables: list[Variable]
    total: int
    goesOn: bool
    rows: list[list[str]]


class ImportedReply(TypedDict):
    imported: list[str]


class Named(TypedDict):
    name: str
    reason: str


class Skipped(Named, total=False):
    cells: list[int]  # The runs that made the change.


class Transferred(TypedDict):
    variables: list[str]
    skipped: list[Skipped]


class Failure(TypedDict):
    failure: FailureKind


class TransferFailure(Failure, total=False):
    detail: str
    skip: dict[str, str]


class Progress(TypedDict):
    step: str


Request = Union[
    CellRequest,
    ProgramRequest,
    DescribeRequest,
    ImportedRequest,
    SaveRequest,
    LoadRequest,
    Notice,
    GrantNotice,
]
Output = Union[DisplayOutput, ErrorOutput]
TransferReply = Union[Transferred, TransferFailure]
Reply = Union[RunReply, DescribeReply, ImportedReply, TransferReply, Progress]
