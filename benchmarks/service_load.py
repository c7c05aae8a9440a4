"""The service beside `inspect`, with the callers on the same cores; then under ten times the load that it sustained."""

import argparse
import asyncio
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import uvloop

import flawlens

CALLERS, TURNS = 16, 3


class Callers:
    """Plain HTTP/1.1 on kept connections, since a client library would take more of the cores than the service."""

    def __init__(self, port: int, photos: list[Path]) -> None:
        heading = b"POST /inspect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        self.requests = itertools.cycle([heading % len(body) + body for body in map(Path.read_bytes, photos)])
        self.port, self.idle, self.answers = port, [], Counter()

    async def post(self) -> None:
        try:
            reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
            if reader.at_eof():  # it was idle for too long
                return await self.post()
            writer.write(next(self.requests))
            heading = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", heading)[1]))
            self.answers[heading.split()[1].decode()] += 1
            self.idle.append((reader, writer))
        except (OSError, EOFError):
            self.answers["unanswered"] += 1
        return None

    async def in_turn(self, count: int, callers: int) -> float:
        """Each caller posts again once it has its answer. Returns pictures a second."""

        async def caller() -> None:
            for _ in range(count // callers):
                await self.post()

        before, started = self.answers["200"], time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(callers)))
        return (self.answers["200"] - before) / (time.perf_counter() - started)

    async def at_rate(self, rate: float, seconds: float) -> float:
        """Whatever the answers. Returns the seconds until the last."""
        started, sent = time.perf_counter(), 0
        async with asyncio.TaskGroup() as posts:
            while sent < rate * seconds:
                for _ in range(min(100, int(rate * (time.perf_counter() - started)) - sent)):
                    posts.create_task(self.post())
                    sent += 1
                await asyncio.sleep(0.002)
        return time.perf_counter() - started


async def measure(photos: Path, model: str, service: psutil.Process, port: int, seconds: float) -> None:
    files = sorted(photos.glob("*.jpg"))
    callers, served, alone = Callers(port, files), [], []
    for _ in range(1 + TURNS):
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            flawlens.inspect(photos, model, out, report=False)
            alone.append(len(files) / (time.perf_counter() - started))
        served.append(await callers.in_turn(len(files), CALLERS))
    rate, own = statistics.median(served[1:]), statistics.median(alone[1:])
    print(f"inspect {own:.0f} a second, the service {rate:.0f}: {rate / own:.0%}; {dict(callers.answers)}")
    print(f"one caller: {1000 / await callers.in_turn(100, 1):.1f} ms; {service.memory_info().rss / 1e6:.0f} MB")
    for _ in range(TURNS):
        callers.answers.clear()
        taken = await callers.at_rate(10 * rate, seconds)
        memory, offered = service.memory_info().rss / 1e6, callers.answers.total() / taken
        print(f"{offered:.0f} a second for {taken:.1f} s: {dict(callers.answers)}, {memory:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=5, help="of each of the three turns of overload")
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "flawlens", "serve", "--model", arguments.model, "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            port = int(service.stdout.readline().rpartition(":")[2])
            uvloop.run(measure(arguments.photos, arguments.model, service, port, arguments.seconds))
        finally:
            service.terminate()


if __name__ == "__main__":
    main()
