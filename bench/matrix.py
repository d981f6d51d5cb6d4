"""What a turn costs on Matrix, against a real Synapse. `SYNAPSE_PYTHON` names its interpreter, as in the tests.

Synapse and the people's own clients take most of each wait, so the host's CPU is the figure to compare.
"""

import itertools
import logging
import statistics
import sys

import uvloop

from tests import synapse_server
from tests.matrix_users import MatrixUsers

from .stage import Stage, header, row

TURNS = 30


async def measure(synapse, rooms, encrypted):
    async with Stage(MatrixUsers(synapse, encrypted=encrypted)) as stage:
        await stage.start()
        people = [stage.new_chat() for _ in range(rooms)]
        first = [await stage.ask(person) for person in people]
        cpu = stage.exact_cpu_ms()
        later = [await stage.ask(person) for person in itertools.islice(itertools.cycle(people), TURNS)]
        cpu = (stage.exact_cpu_ms() - cpu) / TURNS
        return cpu, statistics.median(first) * 1000, statistics.median(later) * 1000, stage.memory_mb()


async def run(synapse):
    header("Rooms", "Encrypted", "CPU ms a turn", "Wait in a new room, ms", "Wait later, ms", "MB")
    for encrypted, rooms in itertools.product((False, True), (5, 50)):
        row(rooms, "yes" if encrypted else "no", *await measure(synapse, rooms, encrypted))


def main():
    if not synapse_server.PYTHON:
        sys.exit("Set SYNAPSE_PYTHON to the interpreter of an environment that holds Synapse.")
    logging.getLogger("nio").setLevel(logging.ERROR)  # the people's clients warn of each device that is new
    with synapse_server.Synapse() as synapse:
        uvloop.run(run(synapse))


if __name__ == "__main__":
    main()
