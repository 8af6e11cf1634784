"""Attaches unrolling hints to loops in LLVM assembly, since llvmlite cannot edit the metadata of parsed IR.

LLVM's default thresholds are too low to unroll a loop over coordinates, and its options apply to the whole process.
"""

import re
from collections.abc import Iterator


def _find_innermost_loops(successors: dict[str, list[str]]) -> Iterator[tuple[list[str], set[str]]]:
    """Yield the latches and all the blocks of each natural loop that contains no other. The entry block is first."""
    latches: dict[str, list[str]] = {}
    entry = next(iter(successors))
    visited, path = {entry}, {entry: iter(successors[entry])}
    while path:
        block = next(reversed(path))
        successor = next(path[block], None)
        if successor is None:
            del path[block]
        elif successor in path:
            latches.setdefault(successor, []).append(block)
        elif successor not in visited:
            visited.add(successor)
            path[successor] = iter(successors[successor])
    predecessors: dict[str, list[str]] = {block: [] for block in successors}
    for block, targets in successors.items():
        for target in targets:
            predecessors[target].append(block)
    for header, sources in latches.items():
        body, pending = {header}, list(sources)
        while pending:
            if (block := pending.pop()) not in body:
                body.add(block)
                pending += predecessors[block]
        if body & latches.keys() == {header}:
            yield sources, body


def remove_loop_hints(assembly: str) -> str:
    return re.sub(r", !llvm\.loop !\d+", "", assembly)


def add_unroll_hints(assembly: str, function_name: str, count: int | None) -> str:
    """Unroll a function's innermost loops that index an array: `count` times, or completely if it is None.

    Other loops, such as Newton iterations, would only enlarge the code.
    """
    hint = '!"llvm.loop.unroll.full"' if count is None else f'!"llvm.loop.unroll.count", i32 {count}'
    assembly = remove_loop_hints(assembly)
    function = re.search(rf"(?ms)^define [^\n]*@{function_name}\(.*?\{{\n(.*?)\n\}}$", assembly)
    assert function
    blocks = {block.partition(":")[0]: block for block in function[1].split("\n\n")}
    successors = {label: re.findall(r'label %("[^"]+"|[-\w$.]+)', block) for label, block in blocks.items()}
    first_node, metadata = len(re.findall(r"(?m)^!\d+ = ", assembly)), ""
    for node, (latches, body) in enumerate(_find_innermost_loops(successors), first_node):
        if any(re.search(r"getelementptr .*, i\d+ %", blocks[label]) for label in body):
            metadata += f"!{node} = distinct !{{!{node}, !{{{hint}}}}}\n"
            blocks |= {latch: f"{blocks[latch]}, !llvm.loop !{node}" for latch in latches}
    return assembly[: function.start(1)] + "\n\n".join(blocks.values()) + assembly[function.end(1) :] + metadata
